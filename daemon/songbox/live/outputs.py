"""Everything that a box's song goes to."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from prometheus_client import Histogram

from songbox.config import Config
from songbox.live.baselines import BaselineFitter
from songbox.live.measuring_queue import MeasuringQueue
from songbox.live.publisher import Publisher
from songbox.live.replay import ReplayServer
from songbox.live.series import ModelSeries
from songbox.live.sockets import Sockets
from songbox.store.database.replay import missed_events
from songbox.store.database.writer import DatabaseWriter
from songbox.store.song.recorder import Excerpt
from songbox.store.song.unfinished import FULL_SCALE
from songbox.store.song.writer import SongWriter
from songbox.web.monitoring import DaemonServer

if TYPE_CHECKING:
    from songbox.live.alerts.identifier import BirdIdentifier

IDENTIFICATION_PAUSE_S = 0.25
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


class Outputs:
    """They close in the reverse order of their opening, so the database takes the others' last records."""

    identifier: "BirdIdentifier"  # given with each config

    def __init__(self, config: Config) -> None:
        state_dir, self.latencies = Path(config.state_dir), LatencyHistograms()
        self.series: dict[str, ModelSeries] = {}  # by the model's hash
        with ExitStack() as stack:
            self.database = stack.enter_context(closing(DatabaseWriter(state_dir)))
            sockets = stack.enter_context(closing(Sockets(config)))
            self.publisher = Publisher(sockets, config.publish, self.database.run)
            self.http = stack.enter_context(closing(DaemonServer(config.http)))
            self.replay_server = ReplayServer(sockets, config, partial(missed_events, self.database))
            stack.callback(self.replay_server.thread.close)
            self.publisher.replay_port = self.replay_server.port
            self.song_writer = SongWriter(state_dir, config.keep_song_days)
            stack.callback(self.record_lost_song)
            stack.callback(self.song_writer.close)
            self.measuring = MeasuringQueue()
            stack.callback(self.measuring.run_all)
            self.baseline_fitter = stack.enter_context(closing(BaselineFitter(self.database)))
            self.background, self._identifying = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
            self.stimulus_reader = ThreadPoolExecutor(1)
            for executor in (self.background, self._identifying, self.stimulus_reader):
                stack.callback(executor.shutdown, cancel_futures=True)
            self.close = stack.pop_all().close

    @property
    def are_running(self) -> bool:
        return all(each.thread.is_alive() for each in (self.replay_server, self.database, self.song_writer))

    def identify(self, bird: str, excerpt: Excerpt) -> Future[str | None]:
        def sounds_like() -> str | None:
            time.sleep(IDENTIFICATION_PAUSE_S)  # so that a roomful of swapped birds does not starve the tick
            return self.identifier.sounds_like(bird, (excerpt.pcm / FULL_SCALE).astype(np.float32))

        return self._identifying.submit(sounds_like)

    def record_lost_song(self) -> None:
        while self.song_writer.losses:
            self.database.save_loss(self.song_writer.losses.popleft())
