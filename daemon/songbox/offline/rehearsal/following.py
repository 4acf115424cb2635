"""Moves a rehearsal's threshold as the daemon would, if all the recordings were under training."""

from msgspec import Struct
from msgspec.structs import replace

from songbox.config import Target
from songbox.feedback.targets import TargetRule, starting_threshold
from songbox.feedback.threshold import RenditionPitch, ThresholdFollower
from songbox.feedback.trials import Trial


class ThresholdSummary(Struct):
    """`thresholds_hz` has each threshold in turn. The counts are of the renditions that had one."""

    thresholds_hz: list[float]
    renditions: int = 0
    triggers: int = 0


class RehearsedThreshold:
    def __init__(self, target: Target) -> None:
        self._target, self._follower = target, ThresholdFollower(replace(target, hours=None))
        self._threshold_hz = starting_threshold(target)
        self.figures = ThresholdSummary([self._threshold_hz] if self._threshold_hz else [])

    @property
    def rule(self) -> TargetRule:
        return TargetRule.of(self._target, self._threshold_hz)

    def add(self, trial: Trial, onset_time: float) -> None:
        if trial.rule.is_on:
            self.figures.renditions += 1
            self.figures.triggers += not trial.is_escape
        if trial.pitch_hz:
            self._follower.add(
                RenditionPitch(onset_time, trial.pitch_hz, not trial.is_escape if trial.rule.is_on else None)
            )
        if estimate := self._follower.propose(self._threshold_hz):
            self._threshold_hz = estimate.threshold_hz
            self.figures.thresholds_hz.append(estimate.threshold_hz)
