"""Keeps what a playlist plays out of the bird's syllables. The model cannot, as it may be the bird's song."""

from collections import deque
from collections.abc import Iterator

from songbox.feedback.pending import FinalSyllable
from songbox.grammar.bouts import SILENCE_SAMPLES, is_bout_gap
from songbox.recordings.masks import SampleSpan
from songbox.song import UNKNOWN, Syllable

KEPT_MASKS = 64  # more than can lie between a syllable and its publication


class PresentationMasks:
    """The latest spans of a box's samples in which a presentation may be heard.

    Syllables in them are dropped. Where the bird's own song runs into or out of one, a masked `?` stands at
    that edge, so that neither the end nor the start of a bout is counted there.
    """

    def __init__(self, kept: int | None = KEPT_MASKS) -> None:
        self.spans: deque[SampleSpan] = deque(maxlen=kept)
        self._clear_offset: int | None = None  # of the latest syllable, if it was in no mask
        self._dropped: FinalSyllable | None = None  # the latest syllable, if it was dropped

    def set(self, start: int, end: int) -> None:
        """Adds a mask, or moves the end of the latest."""
        if self.spans and start <= self.spans[-1][1]:
            start = self.spans.pop()[0]
        self.spans.append((start, end))

    def covers(self, onset: int, offset: int) -> bool:
        """Whether a mask covers any of these samples."""
        for start, end in reversed(self.spans):
            if start < offset:
                return onset < end
        return False

    def uncovered(self, first: int, last: int) -> Iterator[SampleSpan]:
        """The parts of this span that no mask covers."""
        for start, end in (*self.spans, (last, last)):
            if first < min(start, last):
                yield first, min(start, last)
            first = max(first, end)

    def apply(self, final: FinalSyllable) -> list[FinalSyllable]:
        """Takes each of the box's syllables in turn, and returns those to publish."""
        onset, offset = final.syllable[:2]
        dropped, clear_offset = self._dropped, self._clear_offset
        if not self.covers(onset, offset):
            self._dropped, self._clear_offset = None, offset
            if dropped and not is_bout_gap(end := dropped.syllable.offset_sample, onset):
                return [
                    _unknown(dropped, max(dropped.syllable.onset_sample, end - SILENCE_SAMPLES), end),
                    final,
                ]
            return [final]
        self._dropped = self._clear_offset = None
        if final.trial:  # its target triggered before the mask began
            return [final._replace(masked=True, heard_as=final.heard_as or final.syllable.label)]
        if clear_offset is None or is_bout_gap(clear_offset, onset):
            self._dropped = final
            return []
        if (cut := onset + SILENCE_SAMPLES) < offset:
            self._dropped = _unknown(final, cut, offset)
        return [_unknown(final, onset, min(cut, offset))]

    def on_break(self) -> None:
        self._dropped = self._clear_offset = None


def _unknown(final: FinalSyllable, onset: int, offset: int) -> FinalSyllable:
    syllable = Syllable(onset, offset, UNKNOWN, 0.0)
    return final._replace(syllable=syllable, masked=True, heard_as=None, early=None)
