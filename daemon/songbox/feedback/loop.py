"""The process that follows one card's boxes with targets, a hop at a time.

It reads the card's ring beside the daemon and has a recogniser of its own, so neither waits for the other.
"""

import ctypes
import time
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, NamedTuple

from songbox.capture.ring import RingBuffer
from songbox.capture.streams import use_real_time_priority
from songbox.events import Outcome
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.shared import Cue, Parcel, Vitals
from songbox.feedback.targets import LoadedTarget
from songbox.feedback.trials import TargetMatcher, Trial
from songbox.song import SAMPLE_RATE
from songbox.support.processes import Report

if TYPE_CHECKING:
    from songbox.model import Model

STEP_MS = 4
POLL_S = 0.0002
IDLE_POLL_S = 0.004
CARD_IDLE_S = 0.05
MAX_BEHIND = 2 * SAMPLE_RATE
ANSWER_TIMEOUT_S = 0.25
DAEMON_TIMEOUT_S = 2.0


class Watched(NamedTuple):
    """A box with targets, and its row in the ring."""

    row: int
    model: "Model"
    aims: list[LoadedTarget]


class Line(NamedTuple):
    """Leads to the cue of one target."""

    cues: "ctypes.Array[Cue]"
    number: int
    speaker: Vitals


class Wiring(NamedTuple):
    """`lines` is by box and target. `reached` has each box's sample before which all has been sent."""

    boxes: Parcel[list[Watched]]
    ring: RingBuffer
    lines: dict[tuple[int, int], Line]
    reached: "ctypes.Array[ctypes.c_int64]"
    vitals: Vitals


def close_loop(
    news: Connection, ledgers: Parcel[list[PlaybackLimits]], wiring: Wiring, report: Report
) -> None:
    """Sends (box, Early or Trial) pairs down `news`, until it is told to stop."""
    loop, vitals = _Loop(wiring, ledgers.open(), news), wiring.vitals
    use_real_time_priority()
    while not vitals.is_stopping:
        vitals.beat = time.monotonic()
        loop.wait()
        loop.step()
    loop.step()
    while loop.asked:  # so that no sound goes unrecorded
        time.sleep(POLL_S)
        loop.collect_answers()


class _Loop:
    def __init__(self, wiring: Wiring, ledgers: list[PlaybackLimits], news: Connection) -> None:
        from songbox.recogniser import Recogniser

        self._boxes, self._ring, self._wiring, self._news = wiring.boxes.open(), wiring.ring, wiring, news
        self._rows = [box.row for box in self._boxes]
        self._hop = min(box.model.manifest.features.hop_samples for box in self._boxes)
        # A GPU's round trip would take longer than so small a step.
        self._recogniser = Recogniser([box.model for box in self._boxes], "cpu", STEP_MS)
        self._trials = [
            TargetMatcher(box.aims, ledger=own) for box, own in zip(self._boxes, ledgers, strict=True)
        ]
        self.asked: list[tuple[int, Trial]] = []  # of a speaker, which has yet to answer
        self._decided: list[tuple[int, Trial]] = []
        self._position = self._start = 0
        self._restart(self._newest())

    def wait(self) -> None:
        """Until the next hop is whole, or for a moment if the card has stopped."""
        due = self._position + self._hop - (self._position - self._start) % self._hop
        while self._newest() < due:
            left_s = self._time_of(due) - time.monotonic()
            if left_s < -CARD_IDLE_S:
                time.sleep(IDLE_POLL_S)
                return
            # A card's blocks come late by a little that varies.
            time.sleep(min(max(left_s, POLL_S), IDLE_POLL_S))
            self.collect_answers()

    def step(self) -> None:
        if (stop := self._newest()) > self._position:
            block = self._ring.read(self._rows, self._position, stop)
            if block is None or stop - self._position > MAX_BEHIND:
                self._restart(stop)
            else:
                self._position = stop
                self._recogniser.hear(dict(enumerate(block)))
                named = self._recogniser.early
                for box, trials in enumerate(self._trials):
                    own = [early for slot, early in named if slot == box]
                    trials.hear(block[box], own, partial(self._act, box))
                for box, early in named:  # only now, as the sound comes first
                    self._news.send((box, early._replace(before=())))
        self.collect_answers()
        self._send_decided()

    def collect_answers(self) -> None:
        for box, trial in list(self.asked):
            cue = self._cue(box, trial)
            if cue.answered == cue.asked:
                played = round((cue.start - self._time_of(0)) * SAMPLE_RATE) if cue.start else None
                self._settle(
                    box,
                    trial,
                    "played" if cue.start else "late",
                    played and max(played, trial.decided_sample),
                )
            elif time.monotonic() > cue.deadline + ANSWER_TIMEOUT_S:
                self._settle(box, trial, "failed")
            else:
                continue
            self.asked.remove((box, trial))
            self._send_decided()

    def _act(self, box: int, trial: Trial) -> None:
        if not trial.is_due:
            self._decided.append((box, trial))
            return
        now, cue = time.monotonic(), self._cue(box, trial)
        deadline = (
            self._time_of(trial.decided_sample) + self._boxes[box].aims[trial.aim].target.max_delay_ms / 1000
        )
        is_waiting = any((slot, other.aim) == (box, trial.aim) for slot, other in self.asked)
        if now > self._wiring.vitals.daemon_beat + DAEMON_TIMEOUT_S:  # nothing is being recorded
            self._settle(box, trial, "gap")
        elif is_waiting or not self._wiring.lines[box, trial.aim].speaker.beat:
            self._settle(box, trial, "failed")
        elif now > deadline:
            self._settle(box, trial, "late")
        else:
            cue.deadline = deadline
            cue.asked += 1
            self.asked.append((box, trial))

    def _settle(self, box: int, trial: Trial, outcome: Outcome, played_sample: int | None = None) -> None:
        self._trials[box].settle(trial, outcome, played_sample)
        self._decided.append((box, trial))

    def _send_decided(self) -> None:
        for message in self._decided:
            self._news.send(message)
        self._decided.clear()
        for box, trials in enumerate(self._trials):
            unanswered = [trial.early.onset_sample for slot, trial in self.asked if slot == box]
            self._wiring.reached[box] = min([trials.undecided_from, *unanswered])

    def _restart(self, sample: int) -> None:
        self._position = self._start = sample
        self._recogniser.finish_together(dict.fromkeys(range(len(self._boxes)), sample))
        for trials in self._trials:
            trials.restart(sample)

    def _cue(self, box: int, trial: Trial) -> Cue:
        cues, number, _ = self._wiring.lines[box, trial.aim]
        cue: Cue = cues[number]
        return cue

    def _newest(self) -> int:
        return min(int(self._ring.header.end), self._ring.present_sample())

    def _time_of(self, sample: int) -> float:
        return float(self._ring.header.origin) + sample / SAMPLE_RATE
