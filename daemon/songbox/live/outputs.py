"""Everything that a box's song goes to."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from prometheus_client import Histogram

from songbox.config import Config
from songbox.live.alerts.wrong_bird import IdentificationQueue
from songbox.live.baselines import BaselineFitter
from songbox.live.publisher import Publisher
from songbox.live.replay import ReplayServer
from songbox.live.sockets import Sockets
from songbox.store.database.replay import missed_events
from songbox.store.database.writer import DatabaseWriter
from songbox.store.song.writer import SongWriter
from songbox.web.monitoring import DaemonServer

SYLLABLE_BUCKETS_S = (0.02, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1, 0.12, 0.15, 0.25, 0.5, 1.0, 2.5)
PLAYBACK_BUCKETS_S = (0.002, 0.003, 0.004, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.1)


class LatencyHistograms:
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


class Outputs(NamedTuple):
    publisher: Publisher
    replay_server: ReplayServer
    http: DaemonServer
    database: DatabaseWriter
    song_writer: SongWriter
    identification: IdentificationQueue
    baseline_fitter: BaselineFitter
    latencies: LatencyHistograms
    background: ThreadPoolExecutor
    """For jobs that are too slow for the live loop, one at a time."""

    @property
    def are_running(self) -> bool:
        return all(
            each.thread.is_alive()
            for each in (self.replay_server, self.database, self.song_writer, self.identification)
        )


def record_lost_song(song_writer: SongWriter, database: DatabaseWriter) -> None:
    while song_writer.losses:
        database.save_loss(song_writer.losses.popleft())


@contextmanager
def open_outputs(config: Config) -> Iterator[Outputs]:
    with ExitStack() as stack:
        database = stack.enter_context(closing(DatabaseWriter(Path(config.state_dir))))
        sockets = stack.enter_context(closing(Sockets(config)))
        publisher = Publisher(sockets, config.publish, database.run)
        http = stack.enter_context(closing(DaemonServer(config.http)))
        replay_server = stack.enter_context(
            closing(ReplayServer(sockets, config, partial(missed_events, database)))
        )
        publisher.replay_port = replay_server.port
        song_writer = SongWriter(Path(config.state_dir), config.keep_song_days)
        stack.callback(record_lost_song, song_writer, database)  # after it has closed
        stack.callback(song_writer.close)
        identification, baseline_fitter = (
            stack.enter_context(closing(IdentificationQueue())),
            stack.enter_context(closing(BaselineFitter(database))),
        )
        background = stack.enter_context(ThreadPoolExecutor(1, "background"))
        yield Outputs(
            publisher,
            replay_server,
            http,
            database,
            song_writer,
            identification,
            baseline_fitter,
            LatencyHistograms(),
            background,
        )
