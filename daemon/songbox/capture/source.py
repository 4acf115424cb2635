"""The daemon's side of a capture process: reads its ring, and notices when it fails."""

import logging
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from songbox.capture.ring import RingBuffer
from songbox.events import State
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.processes import ChildProcess, Report

OPEN_TIMEOUT_S = 15.0
CARD_TIMEOUT_S = 2.0
RETRY_S = 1.5
GAP_WARNING_INTERVAL_S = 10.0
INVALID_GAP_SAMPLES = SAMPLE_RATE  # an input that stays broken has a gap a second, and not one a step

Fill = Callable[[RingBuffer, Report], None]

log = logging.getLogger(__name__)


class StateChange(NamedTuple):
    """A break in a box's audio. It comes after the audio of the same read."""

    box: str
    state: State
    sample: int
    lost_samples: int = 0
    detail: str = ""


class Source:
    """One card, or several files. `rows` has the ring's row for each box that is listening to it."""

    def __init__(self, name: str, ring: RingBuffer, fill: Fill, is_card: bool) -> None:
        self.name, self.ring, self.fill = name, ring, fill
        self.rows: dict[str, int] = {}
        self.state: State = "starting"
        self.fault = ""
        self.position = 0
        self.lag_s = 0.0
        self.is_quick = False
        self.is_held = False  # keeps files from starting
        self.is_card = is_card
        self._stretch_start = 0
        self._worker: ChildProcess | None = None
        self._deadline = 0.0  # for the next audio, or with no worker for the next attempt
        self._gap_warned = -math.inf
        self._invalid_blocks = self._invalid_due = 0
        self._invalid = [0] * ring.rows  # of the ring's counts, what is on record

    @property
    def is_over(self) -> bool:
        return not self.rows

    def time_of(self, sample: int) -> float:
        """The Unix time of a sample."""
        origin: float = self.ring.header.origin
        return _wall_clock_offset() + origin + sample / SAMPLE_RATE

    def wait_s(self, step_samples: int) -> float:
        """How long until another whole step can be read: zero if it can now, negative if it is late."""
        due = self.position + step_samples - (self.position - self._stretch_start) % step_samples
        present = self.ring.present_sample()
        return 0.0 if min(self.ring.header.end, present) >= due else (due - present - 0.5) / SAMPLE_RATE

    def read(self, audio: dict[str, Audio]) -> list[StateChange]:
        """Add each box's new samples to `audio`."""
        start, stop = self.position, min(self.ring.header.end, self.ring.present_sample())
        if self.is_over:
            return []
        if self._worker and 0 < self.ring.header.inputs <= max(self.rows.values()):
            return self._give_up("reopening the card with more inputs", retry_s=0)
        if self._worker and self.ring.header.inputs and self.is_quick and not self.ring.header.is_quick:
            return self._give_up("reopening the card with short blocks, for its first target", retry_s=0)
        if stop <= start or self._worker is None:
            return self._supervise()
        self._deadline = time.monotonic() + (CARD_TIMEOUT_S if self.is_card else OPEN_TIMEOUT_S)
        self.lag_s = (self.ring.present_sample() - start) / SAMPLE_RATE
        block = self.ring.read(list(self.rows.values()), start, stop)
        if block is None or self.state != "listening":
            fell_behind = block is None and self.ring.header.start <= start
            return self._resume(stop if fell_behind else max(start, self.ring.header.start), fell_behind)

        self.position = stop
        audio.update(zip(self.rows, block, strict=True))
        is_invalid = self.ring.header.invalid > self._invalid_blocks and stop >= self._invalid_due
        changes = self._invalid_gaps() if is_invalid else []
        if not self.is_card:
            ends = self.ring.ends[:]
            for box in [box for box, row in self.rows.items() if ends[row] <= stop]:
                end, fault = ends[self.rows[box]], self._worker.fault(self.rows.pop(box))
                audio[box] = audio[box][: max(0, end - start)]
                changes.append(StateChange(box, "lost" if fault else "ended", end, detail=fault))
                if fault:
                    log.error("%s", fault)
        return changes

    def close(self) -> None:
        if self._worker:
            self._worker.kill()

    def _resume(self, sample: int, fell_behind: bool) -> list[StateChange]:
        lost_samples = sample - self.position
        self.position = self._stretch_start = sample
        if self.state != "listening":
            log.info("%s: listening", self.name)
            self.state, self.fault = "listening", ""
            return self._change("listening", lost_samples)
        cause = "the recogniser fell behind" if fell_behind else "the card lost audio"
        self._warn_of_gap(self.name, lost_samples, cause)
        return self._change("gap", lost_samples, cause)

    def _invalid_gaps(self) -> list[StateChange]:
        """Only for the boxes whose own input had invalid samples, so that the others lose nothing."""
        self._invalid_blocks = self.ring.header.invalid
        before, self._invalid = self._invalid, self.ring.invalid[:]
        gaps = [
            StateChange(
                box, "gap", self.position, lost_samples, "the input had samples that are not valid numbers"
            )
            for box, row in self.rows.items()
            if (lost_samples := self._invalid[row] - before[row])
        ]
        if gaps:
            self._invalid_due = self.position + INVALID_GAP_SAMPLES
            self._warn_of_gap(f"box {gaps[0].box}", gaps[0].lost_samples, gaps[0].detail)
        return gaps

    def _warn_of_gap(self, where: str, lost_samples: int, cause: str) -> None:
        if time.monotonic() > self._gap_warned + GAP_WARNING_INTERVAL_S:
            self._gap_warned = time.monotonic()
            log.warning("%s: %.3f s not heard: %s", where, lost_samples / SAMPLE_RATE, cause)

    def _supervise(self) -> list[StateChange]:
        """With no audio to read: start the process if that is due, or give it up if it is dead or stuck."""
        now = time.monotonic()
        if self._worker is None:
            if now >= self._deadline and not self.is_held:
                self.ring.header.inputs = 0
                self._worker, self._deadline = ChildProcess(self.fill, self.ring), now + OPEN_TIMEOUT_S
            return []
        if self.ring.header.inputs:  # open, so audio is due
            self._deadline = min(self._deadline, now + CARD_TIMEOUT_S)
        alive = self._worker.is_alive()
        if now < self._deadline and (alive or self.position < self.ring.header.end):
            return []
        fault = self._worker.fault() or ("no audio is arriving" if alive else "the capture process died")
        return self._give_up(fault, RETRY_S)

    def _give_up(self, fault: str, retry_s: float) -> list[StateChange]:
        self.close()
        self._worker, self._deadline = None, time.monotonic() + retry_s
        if fault == self.fault:
            return []
        log.error("%s: %s", self.name, fault)
        self.state, self.fault = "lost", fault
        changes = self._change("lost", detail=fault)
        if not self.is_card:  # playing the files again would store their song twice
            self.rows.clear()
        return changes

    def _change(self, state: State, lost_samples: int = 0, detail: str = "") -> list[StateChange]:
        return [StateChange(box, state, self.position, lost_samples, detail) for box in self.rows]


def _wall_clock_offset() -> float:
    # Read again if this thread was held up between the two clocks.
    while True:
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        if after - before < 0.0005:
            return wall - after
