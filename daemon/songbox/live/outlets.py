"""Everything that a box's song goes to."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prometheus_client import Histogram

from songbox.config import Config
from songbox.health.singer import Judge
from songbox.keeping.archive import Archive
from songbox.live.settling import Settler
from songbox.outputs.http import HttpServer
from songbox.outputs.publisher import Publisher
from songbox.outputs.replayer import Replayer
from songbox.outputs.sockets import Sockets
from songbox.store.losses import Loss
from songbox.store.replay import missed_events
from songbox.store.writer import Store

SYLLABLE_BUCKETS_S = (0.02, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15, 0.25, 0.5, 1.0, 2.5)
PLAYBACK_BUCKETS_S = (0.002, 0.003, 0.004, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.1)


class Delays:
    def __init__(self) -> None:
        self.syllable = Histogram(
            "songbox_latency_seconds",
            "From the end of a syllable to its publication.",
            buckets=SYLLABLE_BUCKETS_S,
            registry=None,
        )
        self.playback = Histogram(
            "songbox_playback_delay_seconds",
            "From the arrival of a trigger's deciding sample to its sound, by the card's stated latency.",
            buckets=PLAYBACK_BUCKETS_S,
            registry=None,
        )


class Outlets(NamedTuple):
    publisher: Publisher
    replayer: Replayer
    http: HttpServer
    store: Store
    archive: Archive
    judge: Judge
    settler: Settler
    delays: Delays

    @property
    def are_running(self) -> bool:
        return all(each.chore.is_alive() for each in (self.replayer, self.store, self.archive, self.judge))


def record_lost_song(archive: Archive, store: Store) -> None:
    while archive.losses:
        lost = archive.losses.popleft()
        store.save_loss(Loss(lost.box, lost.bird, "song", lost.start_time, lost.end_time, lost.cause))


@contextmanager
def open_outlets(config: Config) -> Iterator[Outlets]:
    with ExitStack() as stack:
        store = stack.enter_context(closing(Store(Path(config.state_dir))))
        sockets = stack.enter_context(closing(Sockets(config)))
        publisher = Publisher(sockets, config.publish, store.run)
        http = stack.enter_context(closing(HttpServer(config.http)))
        replayer = stack.enter_context(closing(Replayer(sockets, config, partial(missed_events, store))))
        publisher.replay_port = replayer.port
        archive = Archive(Path(config.state_dir), config.keep_song_days)
        stack.callback(record_lost_song, archive, store)  # after it has closed
        stack.callback(archive.close)
        judge, settler = stack.enter_context(closing(Judge())), stack.enter_context(closing(Settler(store)))
        yield Outlets(publisher, replayer, http, store, archive, judge, settler, Delays())
