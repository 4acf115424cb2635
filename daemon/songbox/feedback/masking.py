"""Marks the syllables that a playback covered, so that nothing is counted from what the model made of them.

The target keeps the label that it had before the sound began, and ends there. Leaving it out would make it
look rarer in just the experiment that asks whether it gets rarer. The time under the sound is `?`,
so no transition is counted across a playback, and none ends a bout.
"""

from collections.abc import Iterable
from typing import NamedTuple

from songbox.recordings.masks import MAX_MASK_GAP_SAMPLES
from songbox.song import SAMPLE_RATE, UNKNOWN, EarlyLabel, Syllable

SAME_ONSET = 20 * SAMPLE_RATE // 1000


class Mask(NamedTuple):
    """The samples in which a playback may be heard, and the syllable that triggered it."""

    start: int
    end: int
    target: EarlyLabel

    def covers(self, onset: int, offset: int) -> bool:
        """Whether it covers any of these samples."""
        return onset < self.end and offset > self.start


class MaskedSyllable(NamedTuple):
    syllable: Syllable
    masked: bool = False
    heard_as: str | None = None


def is_same_syllable(early: EarlyLabel, syllable: Syllable) -> bool:
    """Whether the syllable covers the audio that the early label came from. Edges differ by a few ms."""
    middle = (early.onset_sample + early.decided_sample) // 2
    return syllable.onset_sample < early.decided_sample and syllable.offset_sample > middle


def apply_masks(syllables: Iterable[MaskedSyllable], masks: Iterable[Mask]) -> list[MaskedSyllable]:
    """The syllables must be all that touch these masks and their targets, in order."""
    rows = list(syllables)
    for mask in masks:
        rows = [_covered(row, mask) for row in _with_target(rows, mask)]
        rows = sorted(rows + _holes(rows, mask), key=lambda row: row.syllable.onset_sample)
    return rows


def _with_target(rows: list[MaskedSyllable], mask: Mask) -> list[MaskedSyllable]:
    """The target becomes one row that ends by the mask's start, whatever the model made of it later."""
    early = mask.target
    own = next((row for row in rows if is_same_syllable(early, row.syllable)), None)
    onset, offset, heard_as = early.onset_sample, early.decided_sample, None
    if own:
        offset, heard_as = min(own.syllable.offset_sample, mask.start), _label_heard(own)
        is_merged = own.syllable.onset_sample < onset - SAME_ONSET and own.syllable.label != early.label
        onset = onset if is_merged else own.syllable.onset_sample
    target = MaskedSyllable(Syllable(onset, offset, early.label, early.confidence), True, heard_as)
    before = [_cut(row, 0, onset) for row in rows if row.syllable.onset_sample < onset]
    after = [
        _cut(row, offset, row.syllable.offset_sample) for row in rows if row.syllable.offset_sample > offset
    ]
    return [*before, target, *after]


def _cut(row: MaskedSyllable, first: int, last: int) -> MaskedSyllable:
    onset, offset, label, confidence = row.syllable
    return row._replace(syllable=Syllable(max(onset, first), min(offset, last), label, confidence))


def _covered(row: MaskedSyllable, mask: Mask) -> MaskedSyllable:
    if not mask.covers(*row.syllable[:2]):
        return row
    return MaskedSyllable(row.syllable._replace(label=UNKNOWN, confidence=0.0), True, _label_heard(row))


def _label_heard(row: MaskedSyllable) -> str | None:
    return row.heard_as if row.masked else row.syllable.label


def _holes(rows: list[MaskedSyllable], mask: Mask) -> list[MaskedSyllable]:
    """A `?` for the sound itself, where the model passed over it."""
    edges = [edge for row in rows if mask.covers(*row.syllable[:2]) for edge in row.syllable[:2]]
    spans = zip([mask.start, *edges[1::2]], [*edges[::2], mask.end], strict=True)
    return [
        MaskedSyllable(Syllable(first, last, UNKNOWN, 0.0), True)
        for first, last in spans
        if last - first >= (MAX_MASK_GAP_SAMPLES if edges else 1)
    ]
