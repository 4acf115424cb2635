"""The daemon's side of a card's or the files' process: reads its ring buffer, and notices when it fails."""

import logging
import math
import sys
import time
from abc import ABC, abstractmethod
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from songbox.capture.files import FileInput, play_files
from songbox.capture.ring import RingBuffer
from songbox.events import State
from songbox.song import SAMPLE_RATE, Audio
from songbox.support import windows
from songbox.support.processes import ChildProcess
from songbox.support.supervisor import Supervisor

OPEN_TIMEOUT_S = 15.0
GAP_WARNING_INTERVAL_S = 10.0
INVALID_GAP_SAMPLES = SAMPLE_RATE  # an input that stays broken has a gap a second, and not one a step

ExtraAudio = dict[int, Audio]
"""The samples of a box's other inputs, by the channel's number in the config."""

log = logging.getLogger(__name__)


class StateChange(NamedTuple):
    """A break in a box's audio. It comes after the audio of the same read."""

    box: str
    state: State
    sample: int
    lost_samples: int = 0
    detail: str = ""


class Source(ABC):
    """`rows` has the ring's row for each box that is listening to it.

    `extra_rows` has the rows of those boxes' other inputs, by box and channel. After each `read`,
    `extra_audio` has the same samples of them as the box got of its microphone.
    """

    if_dead = "the capture process died"

    def __init__(self, name: str, ring: RingBuffer, timeout_s: float) -> None:
        self.name, self.ring, self.supervisor = name, ring, Supervisor(name, self._start, OPEN_TIMEOUT_S)
        self.rows: dict[str, int] = {}
        self.extra_rows: dict[str, dict[int, int]] = {}
        self.extra_audio: dict[str, ExtraAudio] = {}
        self.state: State = "starting"
        self.position, self.lag_s = 0, 0.0
        self.is_held = False  # keeps it from starting
        self._timeout_s, self._stretch_start, self._gap_warned = timeout_s, 0, -math.inf
        self._stale_until = 0  # the end of what an earlier process left unread
        self._invalid_blocks = self._invalid_due = 0
        self._invalid = [0] * ring.rows  # of the ring's counts, what is on record

    @property
    def has_started(self) -> bool:
        return self.state != "starting" or self.supervisor.process is not None

    @property
    def is_behind(self) -> bool:
        """Whether over a second of audio is waiting for the next `read`."""
        unread_from = max(self.position + SAMPLE_RATE, self._stale_until)
        return bool(self.rows and self.supervisor.process) and self.ring.readable_until() > unread_from

    def time_of(self, sample: int) -> float:
        """The Unix time of a sample."""
        return _wall_clock_offset() + self.ring.monotonic_time(sample)

    def change_for(self, box: str) -> StateChange:
        """The source's present state, for a box that joins it."""
        state = self.state if box in self.rows else "ended"
        return StateChange(box, state, self.position, detail=self.supervisor.fault)

    def wait_s(self, step_samples: int) -> float:
        """How long until another whole step can be read: zero if it can now, negative if it is late."""
        due = self.position + step_samples - (self.position - self._stretch_start) % step_samples
        present = self.ring.present_sample()
        return 0.0 if min(self.ring.header.end, present) >= due else (due - present - 0.5) / SAMPLE_RATE

    def read(self, audio: dict[str, Audio]) -> list[StateChange]:
        """Add each box's new samples to `audio`."""
        start, stop = self.position, self.ring.readable_until()
        if stop <= max(start, self._stale_until) or not self.supervisor.process:
            return self._supervise()
        self.supervisor.expect_progress(self._timeout_s)
        self.lag_s = (self.ring.present_sample() - start) / SAMPLE_RATE
        wanted = list(self.rows.values())
        for rows in self.extra_rows.values():
            wanted += rows.values()
        block = self.ring.read(wanted, start, stop)
        if block is None or self.state != "listening":
            fell_behind = block is None and self.ring.header.start <= start
            return self._resume(stop if fell_behind else max(start, self.ring.header.start), fell_behind)
        self.position = stop
        audio.update(zip(self.rows, block, strict=False))
        if self.extra_rows:
            rest = iter(block[len(self.rows) :])
            self.extra_audio = {
                box: dict(zip(own, rest, strict=False)) for box, own in self.extra_rows.items()
            }
        is_invalid = self.ring.header.invalid > self._invalid_blocks and stop >= self._invalid_due
        return self._invalid_gaps() if is_invalid else []

    def close(self) -> None:
        self.supervisor.stop()

    @abstractmethod
    def _start(self) -> ChildProcess: ...

    def _supervise(self) -> list[StateChange]:
        # Files are written ahead of time, so their process can end before all of its audio has been read.
        has_audio = max(self.position, self._stale_until) < self.ring.header.end
        if self.is_held or (self.supervisor.process and has_audio):
            return []
        return self._lose() if self.supervisor.check("no audio is arriving", self.if_dead) else []

    def _lose(self) -> list[StateChange]:
        self.state = "lost"
        return self._changes("lost", detail=self.supervisor.fault)

    def _resume(self, sample: int, fell_behind: bool) -> list[StateChange]:
        lost_samples = sample - self.position
        self.position = self._stretch_start = sample
        if self.state != "listening":
            log.info("%s: listening", self.name)
            self.state, self.supervisor.fault = "listening", ""
            return self._changes("listening", lost_samples)
        cause = "the recogniser fell behind" if fell_behind else "the card lost audio"
        self._warn_of_gap(self.name, lost_samples, cause)
        return self._changes("gap", lost_samples, cause)

    def _invalid_gaps(self) -> list[StateChange]:
        """Only for the boxes whose own input had invalid samples, so that the others lose nothing."""
        self._invalid_blocks = self.ring.header.invalid
        before, self._invalid = self._invalid, self.ring.invalid[:]
        cause = "the input had samples that are not valid numbers"
        gaps = [
            StateChange(box, "gap", self.position, lost_samples, cause)
            for box, row in self.rows.items()
            if (lost_samples := self._invalid[row] - before[row])
        ]
        if gaps:
            self._invalid_due = self.position + INVALID_GAP_SAMPLES
            self._warn_of_gap(f"box {gaps[0].box}", gaps[0].lost_samples, cause)
        return gaps

    def _warn_of_gap(self, where: str, lost_samples: int, cause: str) -> None:
        if time.perf_counter() > self._gap_warned + GAP_WARNING_INTERVAL_S:
            self._gap_warned = time.perf_counter()
            log.warning("%s: %.3f s not heard: %s", where, lost_samples / SAMPLE_RATE, cause)

    def _changes(self, state: State, lost_samples: int = 0, detail: str = "") -> list[StateChange]:
        return [StateChange(box, state, self.position, lost_samples, detail) for box in self.rows]


class FileSource(Source):
    """Files that are played in real time. `inputs` has each box's file, and its microphone's channel."""

    def __init__(self, inputs: dict[str, tuple[FileInput, int]]) -> None:
        files = list(dict.fromkeys(file for file, _ in inputs.values()))
        *first_rows, rows = accumulate((file.channels for file in files), initial=0)
        super().__init__("files", RingBuffer(rows), OPEN_TIMEOUT_S)
        self.inputs, self._first_rows = inputs, dict(zip(files, first_rows, strict=True))
        self.rows = {box: self._first_rows[file] + channel - 1 for box, (file, channel) in inputs.items()}

    def read(self, audio: dict[str, Audio]) -> list[StateChange]:
        start, process = self.position, self.supervisor.process
        changes = super().read(audio) if self.rows else []
        ends = self.ring.ends[:]
        for box in [box for box, row in self.rows.items() if ends[row] <= self.position and box in audio]:
            row = self.rows.pop(box)
            length, fault = max(0, ends[row] - start), process.fault(row) if process else ""
            audio[box] = audio[box][:length]
            if extra := self.extra_audio.get(box):
                self.extra_audio[box] = {channel: samples[:length] for channel, samples in extra.items()}
            changes.append(StateChange(box, "lost" if fault else "ended", ends[row], detail=fault))
            if fault:
                log.error("%s", fault)
        return changes

    def _start(self) -> ChildProcess:
        return ChildProcess(partial(play_files, self._first_rows, self.ring))

    def _lose(self) -> list[StateChange]:
        changes, self.rows = super()._lose(), {}  # playing the files again would store their song twice
        return changes


def _wall_clock_offset() -> float:
    if sys.platform == "win32":
        wall_clock = windows.precise_time
    else:
        wall_clock = time.time
    # Read again if this thread was held up between the two clocks.
    while True:
        before, wall, after = time.perf_counter(), wall_clock(), time.perf_counter()
        if after - before < 0.0005:
            return wall - after
