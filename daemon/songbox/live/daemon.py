"""The live loop."""

import gc
import logging
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from songbox.capture.inputs import Inputs
from songbox.capture.source import Change
from songbox.config import Config
from songbox.errors import SongboxError
from songbox.live.box import LiveBox
from songbox.live.metrics import Metrics
from songbox.live.preflight import Prepared, prepare
from songbox.outputs.http import HttpServer
from songbox.outputs.publisher import Publisher
from songbox.outputs.store import Store

REPORT_INTERVAL_S = 5.0
STUCK_S = 5.0

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: Config, prepared: Prepared, publisher: Publisher, store: Store) -> None:
        self.inputs, self.recogniser, self.store = Inputs(config), prepared.recogniser, store
        self.boxes = [
            LiveBox(
                box, model.hash, model.manifest.labels, self.inputs.source_of[index].time_of, publisher, store
            )
            for index, (box, model) in enumerate(zip(config.box, prepared.models, strict=True))
        ]
        self.metrics = Metrics(self.boxes, self.inputs.sources, store, self.recogniser.provider)
        self._last_tick = self._report_due = time.monotonic()
        self._next_to_report = 0
        self._heard: set[int] = set()  # boxes with audio since their last break

    def tick(self) -> None:
        """Take the new audio of all boxes through the recogniser and out to the subscribers."""
        audio, changes = self.inputs.read()
        self._heard.update(audio)
        for index, syllable in self.recogniser.hear(audio):
            event = self.boxes[index].sang(syllable)
            self.metrics.latency.observe(time.time() - event.offset_time)
        for change in changes:
            self._break_stream(change)
        for box, sample in zip(self.boxes, self.recogniser.settled_samples().tolist(), strict=True):
            box.settled(sample)
        self._report_in_turn()

    def run(self, stop: threading.Event) -> None:
        """Tick until told to stop or until there is nothing more to hear, then flush."""
        try:
            while not (stop.is_set() or self.inputs.are_over):
                self.inputs.wait()
                self.tick()
        finally:
            for change in self.inputs.close():
                self._break_stream(change)
            for box in self.boxes:
                box.report(time.time())
        if not stop.is_set() and (problems := self.problems()):
            raise SongboxError("; ".join(problems))

    def problems(self) -> list[str]:
        """Why the daemon is not healthy."""
        problems = [
            f"box {box.config.name}: {box.detail or box.state}"
            for box in self.boxes
            if box.state in ("starting", "lost")
        ]
        if self.store.fault:
            problems.append(f"cannot write to {self.store.path}: {self.store.fault}")
        if not self.inputs.are_over and time.monotonic() > self._last_tick + STUCK_S:
            problems.append("the recogniser is stuck")
        return problems

    def _break_stream(self, change: Change) -> None:
        box = self.boxes[change.box]
        # A flush takes time. Flushing boxes that have heard nothing could itself cause the next gap.
        if change.box in self._heard:
            self._heard.remove(change.box)
            for syllable in self.recogniser.finish(change.box):
                box.sang(syllable)
        box.changed(change)

    def _report_in_turn(self) -> None:
        # Spread out, as all boxes reporting in one tick would delay its syllables.
        now = self._last_tick = time.monotonic()
        self._report_due = max(self._report_due, now - REPORT_INTERVAL_S)
        while self._report_due < now:
            self.boxes[self._next_to_report].report(time.time())
            self._next_to_report = (self._next_to_report + 1) % len(self.boxes)
            self._report_due += REPORT_INTERVAL_S / len(self.boxes)


def serve(config: Config) -> None:
    """Run the daemon until SIGTERM or Ctrl-C, or until all its boxes are files that have ended."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        # Bound first: a second daemon fails at once, and waiting subscribers connect while the models load.
        publisher = stack.enter_context(closing(Publisher(config.publish)))
        http = stack.enter_context(closing(HttpServer(config.http)))
        prepared = prepare(config)
        store = stack.enter_context(closing(Store(Path(config.state_dir))))
        daemon = Daemon(config, prepared, publisher, store)
        http.registry, http.problems = daemon.metrics.registry, daemon.problems

        for advice in prepared.advice:
            log.warning("%s", advice)
        log.info(
            "boxes: %d; provider: %s; run: %s", len(config.box), daemon.recogniser.provider, publisher.run
        )
        log.info("events: %s; metrics: http://%s/metrics; store: %s", config.publish, config.http, store.path)
        # Neither a collection of the libraries' objects nor a scrape on another thread may hold up a tick.
        gc.freeze()
        sys.setswitchinterval(0.0005)
        daemon.run(stop)
    log.info("stopped")
