"""Holds a box's syllables until it is known what its targets did to them."""

import math
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from songbox.feedback.masking import Mask, MaskedSyllable, apply_masks, is_same_syllable
from songbox.song import EarlyLabel, Syllable

if TYPE_CHECKING:
    from songbox.events import TrialKind
    from songbox.feedback.trials import Trial

MAX_EARLY_LABELS = 256


class MaskedEarlyLabel(NamedTuple):
    """An early label, and whether it was heard under a playback."""

    early: EarlyLabel
    masked: bool


class FinalSyllable(NamedTuple):
    """A syllable as it is published. `heard_as` is the model's label for a masked one."""

    syllable: Syllable
    masked: bool
    heard_as: str | None
    early: EarlyLabel | None
    trial: "TrialKind | None"
    bout_trial: "TrialKind | None" = None


class PendingSyllables:
    """A syllable waits only while a playback covers it, or while its trial is undecided."""

    def __init__(self) -> None:
        self._early_labels: deque[EarlyLabel] = deque(maxlen=MAX_EARLY_LABELS)
        self._trial_kinds: dict[int, TrialKind] = {}  # by the deciding sample of the early label
        self._syllables: list[MaskedSyllable] = []
        self._masks: list[Mask] = []
        self._released_until = 0

    @property
    def is_empty(self) -> bool:
        return not (self._syllables or self._masks)

    def first_sample(self, at_most: int) -> int:
        """The onset of the first syllable that waits here."""
        onsets = [row.syllable.onset_sample for row in self._syllables[:1]]
        return min([at_most, *onsets, *(mask.target.onset_sample for mask in self._masks)])

    def add_early(self, early: EarlyLabel) -> MaskedEarlyLabel:
        self._early_labels.append(early := early._replace(before=()))
        is_masked = any(mask.covers(early.onset_sample, early.decided_sample) for mask in self._masks)
        return MaskedEarlyLabel(early, is_masked)

    def add_mask(self, mask: Mask) -> None:
        self._masks.append(mask)

    def add_trial(self, trial: "Trial") -> None:
        # One target's feedback outweighs another's catch trial.
        if trial.kind and self._trial_kinds.get(trial.early.decided_sample) != "feedback":
            self._trial_kinds[trial.early.decided_sample] = trial.kind

    def add_syllable(self, syllable: Syllable) -> None:
        self._syllables.append(MaskedSyllable(syllable))

    def release(self, settled: int, undecided_from: int | None) -> list[FinalSyllable]:
        """No syllable is to come before `settled`. Those that end by `undecided_from` have their trials."""
        while self._masks and self._masks[0].end <= settled:
            self._syllables = apply_masks(self._syllables, [self._masks.pop(0)])
        limit = math.inf if undecided_from is None else undecided_from
        until = min([limit, *(mask.target.onset_sample for mask in self._masks)])
        ready = [row for row in self._syllables if row.syllable.offset_sample <= until]
        del self._syllables[: len(ready)]
        return self._finish(ready)

    def flush(self) -> list[FinalSyllable]:
        """The audio has broken off. A mask, and so its `?`, can reach past the end of the audio."""
        last = self._finish(apply_masks(self._syllables, self._masks))
        self._syllables, self._masks, self._trial_kinds, self._released_until = [], [], {}, 0
        self._early_labels.clear()
        return last

    def _finish(self, rows: list[MaskedSyllable]) -> list[FinalSyllable]:
        final = []
        for syllable, masked, heard_as in rows:
            # A target's early onset can lie a little before the end of the syllable that preceded it.
            if syllable.onset_sample < self._released_until:
                syllable = syllable._replace(onset_sample=self._released_until)
            if syllable.onset_sample < syllable.offset_sample:
                self._released_until = syllable.offset_sample
                final.append(FinalSyllable(syllable, masked, heard_as, *self._take_early(syllable)))
        return final

    def _take_early(self, syllable: Syllable) -> "tuple[EarlyLabel | None, TrialKind | None]":
        while self._early_labels:
            early = self._early_labels[0]
            is_own = is_same_syllable(early, syllable)
            if not is_own and early.decided_sample > syllable.onset_sample:
                break
            self._early_labels.popleft()  # if it is not this syllable's, it was no syllable after all
            kind = self._trial_kinds.pop(early.decided_sample, None)
            if is_own:
                return early, kind
        return None, None
