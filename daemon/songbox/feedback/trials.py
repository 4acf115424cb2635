"""Decides which syllables of one box trigger a target, and whether its sound may be played.

It knows samples and no clock, so the daemon and a rehearsal come to the same decisions.
"""

import bisect
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from songbox.events import Outcome
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.masking import Marked, Mask, mark
from songbox.feedback.pattern import MAX_LENGTH, bout_so_far
from songbox.feedback.pitch import measure_pitch
from songbox.feedback.targets import LoadedTarget, to_samples
from songbox.song import SAMPLE_RATE, Audio, EarlyLabel

AFTER_GAP = 300 * SAMPLE_RATE // 1000
KEPT_AUDIO = SAMPLE_RATE


@dataclass(eq=False)
class Trial:
    """A syllable that fits a target's pattern."""

    aim: int
    early: EarlyLabel
    decided_sample: int
    lot: float
    """From 0 to 1, and one for all of a syllable's targets, so that they have the same catch trials."""
    pitch_hz: float | None = None
    outcome: Outcome | None = None
    is_escape: bool = False
    """Its pitch does not meet the rule, so it is no trigger."""
    played_sample: int | None = None
    mask: Mask | None = None

    @property
    def is_due(self) -> bool:
        """Whether its sound is to be played now."""
        return not (self.outcome or self.is_escape)

    def enter(self, ledger: PlaybackLimits, aim: LoadedTarget) -> Mask | None:
        """Until it is known when its sound began, this allows for the latest start."""
        if self.is_escape:
            return None
        latest_start = self.decided_sample + to_samples(aim.target.max_delay_ms)
        return ledger.note(
            aim, self.early, self.decided_sample, latest_start if self.is_due else self.played_sample
        )


class TargetMatcher:
    """Whoever is given a trial whose sound is due must play it or not, and then `settle` it."""

    def __init__(
        self,
        aims: Sequence[LoadedTarget],
        draw: Callable[[], float] = random.random,
        ledger: PlaybackLimits | None = None,
    ) -> None:
        self._aims, self._draw, self._ledger = aims, draw, ledger or PlaybackLimits()
        self.restart(0)

    def restart(self, sample: int) -> None:
        """The audio broke off, and goes on at this sample."""
        self._start = self._end = sample
        self._audio: deque[tuple[int, Audio]] = deque()
        self._waiting: list[Trial] = []  # for the end of their pitch window

    @property
    def undecided_from(self) -> int:
        """No syllable that has ended by this sample can still trigger."""
        return min([self._end, *(trial.early.onset_sample for trial in self._waiting)])

    def hear(self, audio: Audio, named: Iterable[EarlyLabel], decided: Callable[[Trial], None]) -> None:
        """Take new audio and the early labels that it gave, and hand on each trial in turn."""
        while self._audio and self._audio[0][0] + len(self._audio[0][1]) < self._end - KEPT_AUDIO:
            self._audio.popleft()
        self._audio.append((self._end, audio))
        self._end += len(audio)
        for early in named:
            self._decide_until(early.decided_sample, decided)
            self._match(early)
        self._decide_until(self._end, decided)

    def settle(self, trial: Trial, outcome: Outcome, played_sample: int | None = None) -> None:
        trial.outcome, trial.played_sample = outcome, played_sample
        trial.mask = trial.enter(self._ledger, self._aims[trial.aim])

    def _match(self, early: EarlyLabel) -> None:
        fitting = [number for number, aim in enumerate(self._aims) if early.label in aim.pattern.labels]
        if not fitting:
            return
        past, lot = self._bout_before(early), self._draw()
        for number in fitting:
            target, pattern, _ = self._aims[number]
            if pattern.matches(past, early.label):
                window_end = early.onset_sample + to_samples((target.pitch_window_ms or (0, 0))[1])
                trial = Trial(number, early._replace(before=()), max(early.decided_sample, window_end), lot)
                bisect.insort(self._waiting, trial, key=lambda each: each.decided_sample)

    def _bout_before(self, early: EarlyLabel) -> list[str]:
        """The labels that the bout has so far, as its events will have them."""
        is_all = len(early.before) < MAX_LENGTH
        since = self._start if is_all else early.before[0].onset_sample
        masks = [mask for mask in self._ledger.masks if mask.covers(since, early.onset_sample)]
        sung = [row.syllable for row in mark(map(Marked, early.before), masks)]
        return bout_so_far(sung, early.onset_sample, since)

    def _decide_until(self, sample: int, decided: Callable[[Trial], None]) -> None:
        while self._waiting and self._waiting[0].decided_sample <= sample:
            trial = self._waiting.pop(0)
            onset, now, aim = trial.early.onset_sample, trial.decided_sample, self._aims[trial.aim]
            # Nothing that was heard under a playback counts, so a playback cannot trigger the next.
            is_masked = any(mask.covers(onset, now) for mask in self._ledger.masks)
            if is_masked or self._ledger.is_refractory(aim, now):
                continue
            self._measure(trial)
            if not trial.is_escape:
                trial.outcome = self._reason_for_silence(trial)
                trial.mask = trial.enter(self._ledger, aim)
            decided(trial)

    def _measure(self, trial: Trial) -> None:
        target = self._aims[trial.aim].target
        if target.pitch_window_ms:
            start_ms, end_ms = target.pitch_window_ms
            stop = trial.early.onset_sample + to_samples(end_ms)
            start = stop - to_samples(end_ms - start_ms)
            parts = [
                audio[max(start - at, 0) : max(stop - at, 0)]
                for at, audio in self._audio
                if at + len(audio) > start
            ]
            if len(window := np.concatenate(parts)) == stop - start:
                trial.pitch_hz = measure_pitch(window, *target.pitch_range_hz)
        if target.pitch_above_hz or target.pitch_below_hz:
            low, high = target.pitch_above_hz or 0, target.pitch_below_hz or np.inf
            trial.is_escape = not (trial.pitch_hz and low < trial.pitch_hz < high)

    def _reason_for_silence(self, trial: Trial) -> Outcome | None:
        aim = self._aims[trial.aim]
        if trial.lot < aim.target.catch_share:
            return "catch"
        if not aim.target.play:
            return "silent"
        if trial.early.onset_sample < self._start + AFTER_GAP:
            return "gap"
        return "capped" if self._ledger.is_capped(aim, trial.decided_sample) else None
