"""Everything that a box's song goes to."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from songbox.config import Config
from songbox.health.singer import Judge
from songbox.keeping.archive import Archive
from songbox.outputs.http import HttpServer
from songbox.outputs.publisher import Publisher
from songbox.outputs.replayer import Replayer
from songbox.outputs.sockets import Sockets
from songbox.store.replay import missed_events
from songbox.store.writer import Store


class Outlets(NamedTuple):
    publisher: Publisher
    replayer: Replayer
    http: HttpServer
    store: Store
    archive: Archive
    judge: Judge
    settler: ThreadPoolExecutor

    @property
    def are_running(self) -> bool:
        return all(each.chore.is_alive() for each in (self.replayer, self.store, self.archive, self.judge))


@contextmanager
def open_outlets(config: Config) -> Iterator[Outlets]:
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(Path(config.state_dir))))
        sockets = stack.enter_context(closing(Sockets(config)))
        publisher = Publisher(sockets, config.publish, store.run)
        http = stack.enter_context(closing(HttpServer(config.http)))
        replayer = stack.enter_context(closing(Replayer(sockets, config, partial(missed_events, store))))
        publisher.replay_port = replayer.port
        archive = stack.enter_context(closing(Archive(Path(config.state_dir), config.keep_song_days)))
        judge, settler = stack.enter_context(closing(Judge())), ThreadPoolExecutor(1, "baselines")
        stack.callback(settler.shutdown, cancel_futures=True)
        yield Outlets(publisher, replayer, http, store, archive, judge, settler)
