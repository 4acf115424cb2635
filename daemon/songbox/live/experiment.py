"""Runs a box's experiments by the clock: says which rule each target has now, and moves the thresholds.

This is in the daemon, so it outlasts a real-time process, and takes no time from a trigger.
"""

import logging
import math
import sqlite3
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from songbox.config import Box, Target
from songbox.config.schedule import Schedule
from songbox.events import ThresholdEvent, ThresholdReason
from songbox.feedback.targets import TargetRule, starting_threshold, without_rule
from songbox.feedback.threshold import MAX_AGE_S, MAX_PITCHES, MIN_PITCHES, RenditionPitch, ThresholdFollower
from songbox.feedback.trials import Trial
from songbox.store.database.counts import CountsKey
from songbox.store.database.renditions import KEPT_MOVES, RenditionRow, StoredExperiment, read_experiment

SHOWN_RENDITIONS = 100
"""The recent pitch and the share of triggers are those of so many renditions."""

log = logging.getLogger(__name__)


def read_experiments(
    database: sqlite3.Connection, box: Box, key: CountsKey, boxes: Sequence[Box]
) -> dict[str, StoredExperiment]:
    others = [each.name for each in boxes if each.bird == box.bird and each is not box] if box.target else []
    since = time.time() - MAX_AGE_S
    return {
        each.name: read_experiment(database, key, each, others, since, _kept(each)) for each in box.target
    }


class TargetExperiment:
    """`publish` publishes and stores a `threshold` event with these fields."""

    def __init__(
        self, target: Target, model: str, stored: StoredExperiment, publish: Callable[..., ThresholdEvent]
    ) -> None:
        self.target, self.schedule = target, Schedule.of(target)
        self._model, self._publish = model, publish
        self._events = deque(stored.thresholds, KEPT_MOVES)
        self._renditions = deque(stored.renditions, _kept(target))
        self._follower = ThresholdFollower(target, _pitches(self._renditions))

    @property
    def stored(self) -> StoredExperiment:
        """As the database will have it, for the next config to go on from."""
        return StoredExperiment(self._events, self._renditions)

    @property
    def threshold_hz(self) -> float | None:
        """The following threshold, unless it was set for another rule, or before this training began."""
        latest, target = self._latest, self.target
        if not (latest and self._is_of_this_training(latest)):
            return None
        was = (
            latest.trigger_share,
            latest.model,
            latest.pattern,
            latest.pitch_window_ms,
            latest.pitch_range_hz,
        )
        return latest.threshold_hz if was == (target.trigger_share, *self._measuring.values()) else None

    def rule(self, now: float) -> TargetRule:
        phase = self.schedule.phase_at(now)
        if not self.schedule.is_on(now):
            return TargetRule(phase, is_on=False)
        return TargetRule.of(self.target, self.threshold_hz)._replace(phase=phase)

    def update(self, now: float) -> None:
        """Set or move the threshold, if that is due."""
        if not (self.target.shift and self.schedule.is_on(now)):
            return
        latest, start_hz = self._latest, starting_threshold(self.target)
        # A starting threshold is used once. Days later it would be far behind the bird.
        if start_hz and not (latest and self._is_of_this_training(latest) and latest.start_hz == start_hz):
            self._set(now, "config", start_hz)
        elif estimate := self._follower.propose(self.threshold_hz, self._start_time):
            self._set(now, "follow" if self.threshold_hz else "first", *estimate)

    def add(self, trial: Trial, onset_time: float) -> None:
        if not is_measured_alike(trial.target, self.target):  # it was decided just before a reload
            return
        is_trigger = not trial.is_escape if trial.rule.is_on else None
        self._renditions.append(row := RenditionRow(onset_time, trial.pitch_hz, is_trigger))
        if self.target.shift:
            for pitch in _pitches([row]):
                self._follower.add(pitch)

    def forget_since(self, since: float, now: float) -> None:
        """The song from this time on was another bird's."""
        while self._renditions and self._renditions[-1].time >= since:
            self._renditions.pop()
        self._follower = ThresholdFollower(self.target, _pitches(self._renditions))
        before_hz = self.threshold_hz
        for event in reversed(self._events):
            if event.time < since or event.reason not in ("first", "follow"):
                break
            before_hz = event.previous_hz
        if self.threshold_hz and before_hz != self.threshold_hz:
            self._set(now, "wrong_bird", before_hz)

    def summary(self, now: float) -> dict[str, Any]:
        """For `status`, the room and the metrics. Other threads ask for it."""
        rows = list(self._renditions)[-SHOWN_RENDITIONS:]
        rule, coming = self.rule(now), self.schedule.next_phase(now)
        pitches = [row.pitch_hz for row in rows if row.pitch_hz]
        triggers = [row.is_trigger for row in rows if row.is_trigger is not None]
        share = statistics.fmean(triggers) if triggers and rule.is_on else None
        return {
            "name": self.target.name,
            "phase": rule.phase,
            "next_phase": coming and coming[0],
            "next_phase_time": coming and coming[1],
            "is_on": rule.is_on,
            "shift": self.target.shift,
            "threshold_hz": rule.above_hz or rule.below_hz,
            "pitch_hz": statistics.median(pitches) if pitches else None,
            "trigger_share": share,
            "wanted_trigger_share": self.target.trigger_share if self.target.shift else None,
            "message": self.describe(now, share),
        }

    def describe(self, now: float, share: float | None = None) -> str:
        """It is empty for a target that is always the same."""
        parts = [self.schedule.describe(now)]
        if self.target.shift and self.schedule.is_on(now):
            if threshold_hz := self.threshold_hz:
                side = "below" if self.target.shift == "up" else "above"
                lately = "" if share is None else f", lately on {share:.0%} of the renditions"
                parts.append(f"triggers {side} {threshold_hz:.0f} Hz{lately}")
            else:
                parts.append(f"no feedback until {MIN_PITCHES} renditions have given a first threshold")
        return "; ".join(filter(None, parts))

    @property
    def _latest(self) -> ThresholdEvent | None:
        return self._events[-1] if self._events else None

    @property
    def _start_time(self) -> float:
        """When the threshold was last set anew."""
        starts = (event.time for event in reversed(self._events) if event.reason in ("config", "first"))
        return next(starts, -math.inf)

    @property
    def _measuring(self) -> dict[str, Any]:
        return {
            "model": self._model,
            "pattern": self.target.pattern,
            "pitch_window_ms": list(self.target.pitch_window_ms or ()),
            "pitch_range_hz": list(self.target.pitch_range_hz),
        }

    def _is_of_this_training(self, event: ThresholdEvent) -> bool:
        start_time = self.schedule.starts.get("training", -math.inf)
        return event.shift == self.target.shift and event.time >= start_time

    def _set(self, now: float, reason: ThresholdReason, hz: float | None, renditions: int = 0) -> None:
        event = self._publish(
            target=self.target.name,
            time=now,
            reason=reason,
            shift=self.target.shift,
            trigger_share=self.target.trigger_share,
            threshold_hz=hz,
            previous_hz=self.threshold_hz,
            renditions=renditions,
            start_hz=starting_threshold(self.target),
            **self._measuring,
        )
        self._events.append(event)


class BoxExperiments:
    def __init__(self, box: str, model: str, publish: Callable[..., ThresholdEvent]) -> None:
        self.targets: dict[str, TargetExperiment] = {}
        self._box, self._model, self._publish = box, model, publish
        self._rules: dict[str, TargetRule] = {}
        self._rules_second: int | None = None
        self._logged: dict[str, str] = {}

    def configure(
        self,
        targets: Sequence[Target],
        stored: Mapping[str, StoredExperiment],
        before: "BoxExperiments | None",
    ) -> None:
        """`before` had this bird until now. What it has in memory is newer than `stored`."""
        experiments = {}
        for target in targets:
            history = stored.get(target.name, StoredExperiment())
            old = before.targets.get(target.name) if before else None
            if old and before is self and old.target == target:
                experiments[target.name] = old
                continue
            if before and old:
                is_alike = before._model == self._model and is_measured_alike(old.target, target)
                has_all = is_alike and _kept(old.target) >= _kept(target)
                history = old.stored if has_all else history._replace(thresholds=old.stored.thresholds)
            experiments[target.name] = TargetExperiment(target, self._model, history, self._publish)
        self.targets, self._rules_second = experiments, None

    def rules(self) -> dict[str, TargetRule]:
        """This is asked at every tick. Phases and hours begin on whole seconds."""
        if (second := int(now := time.time())) != self._rules_second:
            for name, experiment in self.targets.items():
                experiment.update(now)
                if (text := experiment.describe(now)) != self._logged.get(name, ""):
                    self._logged[name] = text
                    log.info("box %s: target %s: %s", self._box, name, text or "always on")
            self._rules = {name: experiment.rule(now) for name, experiment in self.targets.items()}
            self._rules_second = second
        return self._rules

    def summaries(self) -> list[dict[str, Any]]:
        return [experiment.summary(time.time()) for experiment in self.targets.values()]

    def present_form_of(self, target: Target) -> Target:
        """A real-time process keeps its targets through a reload that changes only their rules."""
        experiment = self.targets.get(target.name)
        is_same = experiment and without_rule(experiment.target) == without_rule(target)
        return experiment.target if experiment and is_same else target

    def on_trial(self, trial: Trial, onset_time: float) -> None:
        if experiment := self.targets.get(trial.target.name):
            experiment.add(trial, onset_time)
            self._rules_second = None

    def forget_since(self, since: float) -> None:
        for experiment in self.targets.values():
            experiment.forget_since(since, time.time())
        self._rules_second = None


def is_measured_alike(one: Target, other: Target) -> bool:
    return all(
        getattr(one, key) == getattr(other, key) for key in ("pattern", "pitch_window_ms", "pitch_range_hz")
    )


def _kept(target: Target) -> int:
    return MAX_PITCHES if target.shift else SHOWN_RENDITIONS


def _pitches(rows: Iterable[RenditionRow]) -> list[RenditionPitch]:
    return [RenditionPitch(row.time, row.pitch_hz, row.is_trigger) for row in rows if row.pitch_hz]
