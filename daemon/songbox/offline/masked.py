"""Keep what a playback masked in saved song out of every command's labels, as the daemon did."""

import bisect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from songbox.feedback.masking import SAME_ONSET
from songbox.recordings.labels import to_segment
from songbox.recordings.masks import read_masks
from songbox.song import SAMPLE_RATE, UNKNOWN, EarlyLabel, Segment, Syllable

EDGE_SAMPLES = 4 * SAMPLE_RATE // 1000  # A boundary can differ by this much from one run to another.


class SavedMasks:
    """A recording's masked spans. Each starts with the target. Only saved song has any."""

    def __init__(self, audio: Path) -> None:
        self._spans = [to_syllable(Segment(*span, UNKNOWN))[:2] for span in read_masks(audio)]
        self._ends = [end for _, end in self._spans]

    def over_syllables(self, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        """Each span becomes one `?` with confidence 0, which takes in the syllables that it covers."""
        if not self._spans:  # A night's file is then written while it is read.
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
        return list(map(to_segment, self.over_syllables(map(to_syllable, segments))))

    def over_early(self, labels: Iterable[EarlyLabel]) -> Iterable[EarlyLabel]:
        """Keep those that the daemon could have acted on: the targets, but nothing under a playback."""
        if not self._spans:
            return labels
        return [
            early._replace(before=self._before(early))
            for early in labels
            if early.onset_sample <= self._free_around(early.onset_sample + EDGE_SAMPLES)[1] + SAME_ONSET
        ]

    def _free_around(self, sample: int) -> tuple[int, int]:
        """The end of the last span that is over by this sample, and the start of the one after it."""
        index = bisect.bisect(self._ends, sample)
        start = self._spans[index][0] if index < len(self._spans) else sys.maxsize
        return self._ends[index - 1] if index else 0, start

    def _before(self, early: EarlyLabel) -> tuple[Syllable, ...]:
        since = early.before[0].onset_sample if early.before else 0
        until = early.onset_sample + EDGE_SAMPLES
        rows = self.over_syllables(early.before)
        return tuple(
            r for r in rows if since < r.offset_sample and (r.confidence or r.offset_sample <= until)
        )


def to_syllable(segment: Segment) -> Syllable:
    onset_s, offset_s, label = segment
    return Syllable(round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE), label, 1.0)
