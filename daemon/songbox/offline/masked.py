"""Keeps what a playback masked in saved song out of every command's labels, as the daemon did."""

import bisect
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from songbox.feedback.masking import SAME_ONSET
from songbox.recordings.labels import to_segment
from songbox.recordings.masks import read_masks
from songbox.song import SAMPLE_RATE, UNKNOWN, EarlyLabel, Segment, Syllable

EDGE_SAMPLES = 4 * SAMPLE_RATE // 1000  # by this much, a boundary differs from one run to another


class SavedMasks:
    """A recording's masked spans. Each starts with the target, and other audio than saved song has none."""

    def __init__(self, audio: Path) -> None:
        self._spans = [(_sample(start_s), _sample(end_s)) for start_s, end_s in read_masks(audio)]
        self._ends = [end for _, end in self._spans]

    def over_syllables(self, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        """Each span becomes one `?` with confidence 0, which takes in the syllables that it covers."""
        if not self._spans:  # so that a night's file is still written as it is heard
            yield from syllables
            return
        clear, covered = [], list(self._spans)
        for syllable in syllables:
            onset, offset = syllable[:2]
            edge = min(EDGE_SAMPLES, (offset - onset) // 4)
            free_from, free_to = self._free_around(onset + edge)
            if offset - edge > free_to:
                covered.append((onset, offset))
            else:
                clear.append(Syllable(max(onset, free_from), min(offset, free_to), *syllable[2:]))
        unknown: list[Syllable] = []
        for start, end in sorted(covered):
            if unknown and start < unknown[-1].offset_sample:
                last = unknown.pop()
                start, end = last.onset_sample, max(end, last.offset_sample)
            unknown.append(Syllable(start, end, UNKNOWN, 0.0))
        yield from sorted(clear + unknown)

    def over_segments(self, segments: list[Segment]) -> list[Segment]:
        if not self._spans:
            return segments
        syllables = (
            Syllable(_sample(onset_s), _sample(offset_s), label, 1) for onset_s, offset_s, label in segments
        )
        return list(map(to_segment, self.over_syllables(syllables)))

    def over_early(self, named: Sequence[EarlyLabel]) -> Sequence[EarlyLabel]:
        """Those that the daemon could have acted on: the targets, but nothing under a sound."""
        if not self._spans:
            return named
        return [early._replace(before=self._before(early)) for early in named if not self._hides(early)]

    def _free_around(self, sample: int) -> tuple[int, int]:
        """The end of the last span that is over by this sample, and the start of the one after it."""
        place = bisect.bisect(self._ends, sample)
        start = self._spans[place][0] if place < len(self._spans) else sys.maxsize
        return self._ends[place - 1] if place else 0, start

    def _hides(self, early: EarlyLabel) -> bool:
        return self._free_around(early.onset_sample + EDGE_SAMPLES)[1] + SAME_ONSET < early.onset_sample

    def _before(self, early: EarlyLabel) -> tuple[Syllable, ...]:
        since = early.before[0].onset_sample if early.before else 0
        until = early.onset_sample + EDGE_SAMPLES
        rows = self.over_syllables(early.before)
        return tuple(
            row
            for row in rows
            if since < row.offset_sample and (row.confidence or row.offset_sample <= until)
        )


def _sample(time_s: float) -> int:
    return round(time_s * SAMPLE_RATE)
