"""Decides which syllables of one box trigger a target, and whether its sound may be played.

It knows samples and no clock, so the daemon and a rehearsal come to the same decisions.
"""

import bisect
import random
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from songbox.acoustics.pitch import measure_pitch, search_range, warm_up
from songbox.acoustics.timing import ONSET_REACH_SAMPLES, find_onset
from songbox.config import Target
from songbox.events import Outcome, TrialKind
from songbox.feedback.catch_bouts import BoutDraw
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.masking import Mask, MaskedSyllable, apply_masks
from songbox.feedback.pattern import MAX_LENGTH, bout_so_far
from songbox.feedback.targets import LoadedTarget, TargetRule, gives_feedback, starting_threshold, to_samples
from songbox.song import SAMPLE_RATE, Audio, EarlyLabel

QUIET_AFTER_GAP_SAMPLES = to_samples(300)
KEPT_AUDIO_SAMPLES = SAMPLE_RATE


@dataclass(eq=False)
class Trial:
    """A syllable that fits a target's pattern."""

    target: Target
    early: EarlyLabel
    decided_sample: int
    catch_draw: float
    """A random number from 0 to 1. A syllable's targets share it, so they have the same catch trials."""
    pitch_hz: float | None = None
    outcome: Outcome | None = None
    is_escape: bool = False
    """Its pitch does not meet the rule, so it is no trigger."""
    played_sample: int | None = None
    mask: Mask | None = None
    is_in_catch_bout: bool = False
    rule: TargetRule = field(default_factory=TargetRule)
    """The rule that was in force when it was decided."""
    exact_onset: int | None = None
    """The sample from which its pitch window counts. The early label's onset is too rough for that."""

    @property
    def is_due(self) -> bool:
        """Whether its sound is to be played now, or is still playing."""
        return not (self.outcome or self.is_escape)

    @property
    def kind(self) -> TrialKind | None:
        """None if the target only measures, or if its feedback was dropped or interrupted."""
        if not gives_feedback(self.target):
            return None
        return (
            "feedback"
            if self.outcome in ("played", "silent")
            else "catch"
            if self.outcome == "catch"
            else None
        )


class TargetMatcher:
    """Whoever is given a trial whose sound is due must try to play it, and then call `set_outcome`."""

    def __init__(self, targets: Sequence[LoadedTarget], draw: Callable[[], float] | None = None) -> None:
        self.targets = {each.target.name: each for each in targets}
        self.limits = PlaybackLimits()
        self.rules = {each.name: TargetRule.of(each, starting_threshold(each)) for each, *_ in targets}
        self.presentation_mask = 0, 0  # the samples in which the box's playlists were last heard
        self._draw = draw
        self.restart(0)
        for window_ms in {each.target.pitch_window_ms for each in targets if each.target.pitch_window_ms}:
            warm_up(to_samples(window_ms[1] - window_ms[0]))

    def restart(self, sample: int) -> None:
        """The audio broke off, and goes on at this sample."""
        self._start = self._end = sample
        self._audio: deque[tuple[int, Audio]] = deque()
        self._waiting: list[Trial] = []  # for their exact onset, and then the end of their pitch window
        self.bout = BoutDraw(self.draw())

    def continue_from(self, old: "TargetMatcher | None", sample: int) -> None:
        """Take over a stream at this sample. A waiting trial is dropped if its target has changed."""
        self.restart(sample)
        if old:
            configs = [each.target for each in self.targets.values()]
            self._start, self._audio, self.bout = old._start, old._audio, old.bout
            self._waiting = [trial for trial in old._waiting if trial.target in configs]

    @property
    def undecided_from(self) -> int:
        """No syllable that has ended by this sample can still trigger."""
        return min([self._end, *(trial.early.onset_sample for trial in self._waiting)])

    @property
    def bout_trial(self) -> TrialKind | None:
        """The kind of the present bout. One target's feedback outweighs another's catch bout."""
        shares = [
            each.target.catch_bout_share
            for name, each in self.targets.items()
            if self.rules[name].is_on and gives_feedback(each.target)
        ]
        return None if not shares else "catch" if self.bout.value < min(shares) else "feedback"

    def draw(self) -> float:
        return (self._draw or random.random)()

    def process(
        self, audio: Audio, early_labels: Iterable[EarlyLabel], on_trial: Callable[[Trial], None]
    ) -> None:
        """Take new audio and the early labels that it gave, and hand on each trial in turn."""
        while self._audio and self._audio[0][0] + len(self._audio[0][1]) < self._end - KEPT_AUDIO_SAMPLES:
            self._audio.popleft()
        self._audio.append((self._end, audio))
        self._end += len(audio)
        for early in early_labels:
            self._decide_until(early.decided_sample, on_trial)
            self._match(early)
        self._decide_until(self._end, on_trial)

    def set_outcome(self, trial: Trial, outcome: Outcome | None, played_sample: int | None = None) -> None:
        trial.outcome, trial.played_sample = outcome, played_sample
        # Until it is known when a sound began, the limits and the mask allow for its latest start.
        latest = trial.decided_sample + to_samples(trial.target.max_delay_ms)
        start = latest if trial.is_due and played_sample is None else played_sample
        trial.mask = self.limits.add(
            self.targets[trial.target.name], trial.early, trial.decided_sample, start
        )

    def _match(self, early: EarlyLabel) -> None:
        if not (fitting := [each for each in self.targets.values() if early.label in each.pattern.labels]):
            return
        past, catch_draw = self._bout_before(early), self.draw()
        self.bout.on_sound(early.decided_sample)
        for target, pattern, _ in fitting:
            if pattern.matches(past, early.label):
                trial = Trial(target, early._replace(before=()), early.decided_sample, catch_draw)
                trial.is_in_catch_bout = self.bout.value < target.catch_bout_share
                self._wait(trial, early.onset_sample + (ONSET_REACH_SAMPLES if target.pitch_window_ms else 0))

    def _wait(self, trial: Trial, until: int) -> None:
        trial.decided_sample = max(trial.decided_sample, until)
        bisect.insort(self._waiting, trial, key=lambda each: each.decided_sample)

    def _bout_before(self, early: EarlyLabel) -> list[str]:
        """The labels that the bout has so far, as its events will have them."""
        is_all = len(early.before) < MAX_LENGTH
        since = self._start if is_all else early.before[0].onset_sample
        masks = [mask for mask in self.limits.masks if mask.covers(since, early.onset_sample)]
        syllables = [row.syllable for row in apply_masks(map(MaskedSyllable, early.before), masks)]
        if self._is_presented(since, early.onset_sample):
            since = self.presentation_mask[1]
            syllables = [each for each in syllables if each.onset_sample >= since]
        return bout_so_far(syllables, early.onset_sample, since)

    def _is_presented(self, start: int, stop: int) -> bool:
        return start < self.presentation_mask[1] and stop > self.presentation_mask[0]

    def _decide_until(self, sample: int, on_trial: Callable[[Trial], None]) -> None:
        while self._waiting and self._waiting[0].decided_sample <= sample:
            trial = self._waiting.pop(0)
            onset, now = trial.early.onset_sample, trial.decided_sample
            if (window_ms := trial.target.pitch_window_ms) and trial.exact_onset is None:
                start = onset - ONSET_REACH_SAMPLES
                audio = self._read(start, onset + ONSET_REACH_SAMPLES)
                trial.exact_onset = start + find_onset(audio, ONSET_REACH_SAMPLES)
                self._wait(trial, trial.exact_onset + to_samples(window_ms[1]))
                continue
            # Nothing that was heard under a playback counts, so a playback cannot trigger the next.
            is_masked = any(mask.covers(onset, now) for mask in self.limits.masks)
            if is_masked or self._is_presented(onset, now) or self.limits.is_refractory(trial.target, now):
                continue
            self._measure(trial)
            if not trial.is_escape:
                self.set_outcome(trial, self._reason_for_silence(trial))
            on_trial(trial)

    def _read(self, start: int, stop: int) -> Audio:
        """What came before the stream is silence."""
        parts = []
        for at, audio in reversed(self._audio):
            if at + len(audio) <= start:
                break
            parts.append(audio[max(start - at, 0) : max(stop - at, 0)])
        missing = np.zeros(stop - start - sum(map(len, parts)), np.float32)
        return np.concatenate([missing, *reversed(parts)])

    def _measure(self, trial: Trial) -> None:
        target = trial.target
        trial.rule = rule = self.rules[target.name]
        if (window_ms := target.pitch_window_ms) and trial.exact_onset is not None:
            stop = trial.exact_onset + to_samples(window_ms[1])
            window = self._read(stop - to_samples(window_ms[1] - window_ms[0]), stop)
            series = rule.series.get(trial.early.label) if rule.series else None
            trial.pitch_hz = measure_pitch(window, *search_range(series, window_ms, target.pitch_range_hz))
        if rule.above_hz or rule.below_hz:
            low, high = rule.above_hz or 0, rule.below_hz or np.inf
            trial.is_escape = not (trial.pitch_hz and low < trial.pitch_hz < high)

    def _reason_for_silence(self, trial: Trial) -> Outcome | None:
        if not trial.rule.is_on:
            return "withheld"
        if trial.is_in_catch_bout or trial.catch_draw < trial.target.catch_share:
            return "catch"
        if not trial.target.play:
            return "silent"
        if trial.early.onset_sample < self._start + QUIET_AFTER_GAP_SAMPLES:
            return "gap"
        return (
            "capped" if self.limits.is_capped(self.targets[trial.target.name], trial.decided_sample) else None
        )
