"""Publishes and stores a box's `early` and `syllable` events, and those of its targets."""

from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import asdict, replace

from songbox.config import Box
from songbox.events import (
    EarlyEvent,
    EscapeEvent,
    InterruptionEvent,
    Outcome,
    SyllableEvent,
    ThresholdEvent,
    TriggerEvent,
)
from songbox.feedback.pending import MAX_EARLY_LABELS, FinalSyllable, MaskedEarlyLabel
from songbox.feedback.trials import Trial
from songbox.live.experiment import BoxExperiments
from songbox.live.outputs import Outputs
from songbox.song import SAMPLE_RATE, EarlyLabel

RULE_FIELDS = ("pattern", "pitch_above_hz", "pitch_below_hz", "pitch_window_ms", "pitch_range_hz")


class BoxEvents:
    """Links each event to the `early` event of its syllable. The counts are for the metrics."""

    def __init__(self, config: Box, model: str, time_of: Callable[[int], float], outputs: Outputs) -> None:
        self.is_wrong_bird = False
        self.early_count = 0
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.escapes: Counter[str] = Counter()
        self.experiments = BoxExperiments(config.name, model, self._publish_threshold)
        self._publish = partial(outputs.publisher.publish, box=config, model=model)
        self._database, self._latencies, self._time_of = outputs.database, outputs.latencies, time_of
        self._early_seqs: deque[tuple[EarlyLabel, int]] = deque(maxlen=MAX_EARLY_LABELS)
        self._sounding: dict[tuple[str, int], TriggerEvent] = {}  # by target and deciding sample

    def on_early(self, result: MaskedEarlyLabel) -> None:
        early, masked = result
        event = self._publish(EarlyEvent, **self._early_fields(early, early.decided_sample), masked=masked)
        self._early_seqs.appendleft((early, event.seq))
        self.early_count += 1

    def on_trial(self, trial: Trial) -> None:
        """A trigger is published at once, but is stored only when it is known whether its sound was whole."""
        if trial.is_escape:
            self._database.save(self._publish(EscapeEvent, **self._rendition_fields(trial)))
            self.escapes[trial.target.name] += 1
            self._add_to_experiment(trial)
            return
        key = trial.target.name, trial.decided_sample
        trigger = self._sounding.pop(key, None) or self._publish_trigger(trial)
        if trial.outcome:
            self._store_trigger(trigger, trial.outcome)
        else:
            self._sounding[key] = trigger
            self._database.hold(trigger)

    def on_break(self) -> None:
        """A real-time process that has failed never says how its sounds ended."""
        while self._sounding:
            self._store_trigger(self._sounding.popitem()[1], "interrupted")

    def on_syllable(self, final: FinalSyllable) -> SyllableEvent:
        onset, offset, label, confidence = final.syllable
        onset_time = self._time_of(onset)
        event: SyllableEvent = self._publish(
            SyllableEvent,
            label=label,
            confidence=confidence,
            onset_sample=onset,
            offset_sample=offset,
            onset_time=onset_time,
            offset_time=onset_time + (offset - onset) / SAMPLE_RATE,
            early_seq=final.early and self._seq_of(final.early),
            trial=final.trial,
            masked=final.masked,
            heard_as=final.heard_as,
            wrong_bird=self.is_wrong_bird,
        )
        self._database.save(event)
        return event

    def _publish_trigger(self, trial: Trial) -> TriggerEvent:
        if trial.played_sample is not None:
            self._latencies.playback.observe((trial.played_sample - trial.decided_sample) / SAMPLE_RATE)
        trigger: TriggerEvent = self._publish(
            TriggerEvent,
            **self._rendition_fields(trial),
            catch=trial.outcome in ("catch", "withheld"),
            outcome=trial.outcome if trial.played_sample is None else "played",
            played_sample=trial.played_sample,
        )
        self._add_to_experiment(trial)
        return trigger

    def _add_to_experiment(self, trial: Trial) -> None:
        if not self.is_wrong_bird:
            self.experiments.on_trial(trial, self._time_of(trial.early.onset_sample))

    def _publish_threshold(self, **fields: Any) -> ThresholdEvent:
        event: ThresholdEvent = self._publish(ThresholdEvent, **fields)
        self._database.save(event)
        return event

    def _store_trigger(self, trigger: TriggerEvent, outcome: Outcome) -> None:
        self._database.save_held(replace(trigger, outcome=outcome, wrong_bird=self.is_wrong_bird))
        self.outcomes[trigger.target, outcome] += 1
        if outcome == "interrupted":
            self._publish(
                InterruptionEvent,
                target=trigger.target,
                trigger_seq=trigger.seq,
                decided_time=trigger.decided_time,
            )

    def _rendition_fields(self, trial: Trial) -> dict[str, Any]:
        settings = asdict(self.experiments.present_form_of(trial.target))
        name, rule = settings.pop("name"), {key: settings.pop(key) for key in RULE_FIELDS}
        return (
            self._early_fields(trial.early, trial.decided_sample)
            | rule
            | {
                "target": name,
                "pitch_above_hz": trial.rule.above_hz,
                "pitch_below_hz": trial.rule.below_hz,
                "phase": trial.rule.phase,
                "settings": settings,
                "pitch_hz": trial.pitch_hz,
                "early_seq": self._seq_of(trial.early),
                "wrong_bird": self.is_wrong_bird,
            }
        )

    def _seq_of(self, early: EarlyLabel) -> int | None:
        for published, seq in self._early_seqs:
            if published == early:
                return seq
        return None

    def _early_fields(self, early: EarlyLabel, decided_sample: int) -> dict[str, Any]:
        onset_time = self._time_of(early.onset_sample)
        return {
            "label": early.label,
            "confidence": early.confidence,
            "onset_sample": early.onset_sample,
            "decided_sample": decided_sample,
            "onset_time": onset_time,
            "decided_time": onset_time + (decided_sample - early.onset_sample) / SAMPLE_RATE,
        }
