"""The daemon's side of a capture process: reads its ring, and notices when it fails."""

import logging
import math
import time
from typing import NamedTuple

import numpy as np

from songbox.capture.ring import Ring
from songbox.capture.worker import Fill, Worker
from songbox.events import State
from songbox.song import SAMPLE_RATE, Audio

OPEN_TIMEOUT_S = 15.0
CARD_TIMEOUT_S = 2.0
RETRY_S = 2.0
GAP_WARNING_INTERVAL_S = 10.0

log = logging.getLogger(__name__)


class Change(NamedTuple):
    """A break in a box's audio. It comes after the audio of the same read."""

    box: int
    state: State
    sample: int
    lost_samples: int = 0
    detail: str = ""


class Source:
    """One card, or all the files. `boxes` has the index of the box for each row of the ring."""

    def __init__(self, name: str, boxes: list[int], fill: Fill, is_card: bool) -> None:
        self.name, self.boxes = name, boxes
        self.ring = Ring(len(boxes))
        self.state: State = "starting"
        self.position = 0
        self.lag_s = 0.0
        self._fill, self._is_card = fill, is_card
        self._open_rows = dict(enumerate(boxes))
        self._stretch_start = 0
        self._fault = ""
        self._worker: Worker | None = None
        self._deadline = 0.0  # for the next audio, or with no worker for the next attempt
        self._gap_warned = -math.inf

    @property
    def is_over(self) -> bool:
        return not self._open_rows

    def time_of(self, sample: int) -> float:
        """The Unix time of a sample."""
        origin: float = self.ring.header.origin
        return time.time() - time.monotonic() + origin + sample / SAMPLE_RATE

    def wait_s(self, step_samples: int) -> float:
        """How long until another whole step can be read: zero if it can now, negative if it is late."""
        due = self.position + step_samples - (self.position - self._stretch_start) % step_samples
        present = self.ring.present_sample()
        return 0.0 if min(self.ring.header.end, present) >= due else (due - present - 0.5) / SAMPLE_RATE

    def read(self, audio: dict[int, Audio]) -> list[Change]:
        """Add each box's new samples to `audio`."""
        start, stop = self.position, min(self.ring.header.end, self.ring.present_sample())
        if self.is_over:
            return []
        if stop <= start or self._worker is None:
            return self._supervise()
        self._deadline = time.monotonic() + (CARD_TIMEOUT_S if self._is_card else OPEN_TIMEOUT_S)
        self.lag_s = (self.ring.present_sample() - start) / SAMPLE_RATE
        block = self.ring.read(start, stop)
        if block is None or self.state != "listening":
            fell_behind = block is None and self.ring.header.start <= start
            return self._resume(stop if fell_behind else max(start, self.ring.header.start), fell_behind)

        self.position = stop
        audio.update((box, block[row]) for row, box in self._open_rows.items())
        changes = []
        for row in np.flatnonzero(np.asarray(self.ring.ends) <= stop).tolist():
            if (box := self._open_rows.pop(row, None)) is not None:
                end, fault = self.ring.ends[row], self._worker.fault(row)
                audio[box] = block[row, : max(0, end - start)]
                changes.append(Change(box, "lost" if fault else "ended", end, detail=fault))
                if fault:
                    log.error("%s", fault)
        return changes

    def close(self) -> list[Change]:
        if self._worker:
            self._worker.kill()
        return self._change("stopped")

    def _resume(self, sample: int, fell_behind: bool) -> list[Change]:
        lost_samples = sample - self.position
        self.position = self._stretch_start = sample
        if self.state != "listening":
            log.info("%s: listening", self.name)
            self.state, self._fault = "listening", ""
            return self._change("listening", lost_samples)
        cause = "the recogniser fell behind" if fell_behind else "the card lost audio"
        if time.monotonic() > self._gap_warned + GAP_WARNING_INTERVAL_S:
            self._gap_warned = time.monotonic()
            log.warning("%s: %.3f s not heard: %s", self.name, lost_samples / SAMPLE_RATE, cause)
        return self._change("gap", lost_samples, cause)

    def _supervise(self) -> list[Change]:
        """With no audio to read: start the process if that is due, or give it up if it is dead or stuck."""
        now = time.monotonic()
        if self._worker is None:
            if now >= self._deadline:
                self._worker, self._deadline = Worker(self._fill, self.ring), now + OPEN_TIMEOUT_S
            return []
        alive = self._worker.is_alive()
        if now < self._deadline and (alive or self.position < self.ring.header.end):
            return []
        fault = self._worker.fault() or ("no audio is arriving" if alive else "the capture process died")
        self._worker.kill()
        self._worker, self._deadline = None, now + RETRY_S
        if fault == self._fault:
            return []
        log.error("%s: %s", self.name, fault)
        self.state, self._fault = "lost", fault
        changes = self._change("lost", detail=fault)
        if not self._is_card:  # playing the files again would store their song twice
            self._open_rows.clear()
        return changes

    def _change(self, state: State, lost_samples: int = 0, detail: str = "") -> list[Change]:
        return [Change(box, state, self.position, lost_samples, detail) for box in self._open_rows.values()]
