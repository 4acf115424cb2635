"""Publishes a box's `early`, `trigger`, `escape` and `syllable` events, each linked to those before it."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import asdict

from songbox.config import Box, Target
from songbox.events import EarlyEvent, EscapeEvent, SyllableEvent, TriggerEvent
from songbox.feedback.trials import Trial
from songbox.live.outputs import Outputs
from songbox.live.pairing import Joined, Pairing
from songbox.song import SAMPLE_RATE, EarlyLabel


class BoxEvents:
    """Samples count from the start of the box's stream. The counts, by target, are for the metrics."""

    def __init__(self, config: Box, model: str, time_of: Callable[[int], float], outputs: Outputs) -> None:
        self.pairing = Pairing()
        self.is_wrong_bird = False
        self.early_count = 0
        self.outcomes: Counter[tuple[str, str]] = Counter()
        self.escapes: Counter[str] = Counter()
        self._publish = partial(outputs.publisher.publish, box=config, model=model)
        self._store, self._delays, self._time_of = outputs.store, outputs.delays, time_of

    def early(self, early: EarlyLabel) -> None:
        if not self.pairing.find(early):
            fields = self._fields(early, early.decided_sample)
            event = self._publish(EarlyEvent, **fields, masked=self.pairing.is_masked(early))
            self.pairing.add_early(early, event.seq)
            self.early_count += 1

    def trial(self, trial: Trial, target: Target) -> None:
        named = self.pairing.find(trial.early)
        fields: dict[str, Any] = self._fields(trial.early, trial.decided_sample) | {
            "target": target.name,
            "pitch_hz": trial.pitch_hz,
            "early_seq": named and named.seq,
            "pattern": target.pattern,
            "pitch_above_hz": target.pitch_above_hz,
            "pitch_below_hz": target.pitch_below_hz,
            "pitch_window_ms": target.pitch_window_ms and list(target.pitch_window_ms),
            "pitch_range_hz": list(target.pitch_range_hz),
            "wrong_bird": self.is_wrong_bird,
        }
        fields["settings"] = {
            key: value for key, value in asdict(target).items() if key not in {*fields, "name"}
        }
        if not trial.outcome:
            self._store.save(self._publish(EscapeEvent, **fields))
            self.escapes[target.name] += 1
            return
        is_catch = trial.outcome == "catch"
        fields |= {"catch": is_catch, "outcome": trial.outcome, "played_sample": trial.played_sample}
        self._store.save(self._publish(TriggerEvent, **fields))
        self.outcomes[target.name, trial.outcome] += 1
        if trial.played_sample is not None:
            self._delays.playback.observe((trial.played_sample - trial.decided_sample) / SAMPLE_RATE)
        if trial.mask:
            self.pairing.add_mask(trial.mask)
        if named and (target.play or target.external_feedback):
            if trial.outcome in ("played", "silent"):  # which outweighs another target's catch
                named.trial = "feedback"
            elif is_catch:
                named.trial = named.trial or "catch"

    def syllable(self, joined: Joined) -> SyllableEvent:
        ((onset, offset, label, confidence), masked, heard_as), named = joined
        onset_time = self._time_of(onset)
        event: SyllableEvent = self._publish(
            SyllableEvent,
            label=label,
            confidence=confidence,
            onset_sample=onset,
            offset_sample=offset,
            onset_time=onset_time,
            offset_time=onset_time + (offset - onset) / SAMPLE_RATE,
            early_seq=named and named.seq,
            trial=named and named.trial,
            masked=masked,
            heard_as=heard_as,
            wrong_bird=self.is_wrong_bird,
        )
        self._store.save(event)
        return event

    def _fields(self, early: EarlyLabel, decided_sample: int) -> dict[str, Any]:
        onset_time = self._time_of(early.onset_sample)
        return {
            "label": early.label,
            "confidence": early.confidence,
            "onset_sample": early.onset_sample,
            "decided_sample": decided_sample,
            "onset_time": onset_time,
            "decided_time": onset_time + (decided_sample - early.onset_sample) / SAMPLE_RATE,
        }
