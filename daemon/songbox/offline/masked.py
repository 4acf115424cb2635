"""Keep what a playback masked in saved song out of every command's labels, as the daemon did."""

import bisect
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from songbox.feedback.masking import SAME_ONSET
from songbox.feedback.pending import FinalSyllable, MaskedEarlyLabel
from songbox.feedback.playlist_masks import PresentationMasks
from songbox.recordings.labels import to_segment
from songbox.recordings.masks import SavedMask, read_masks
from songbox.song import SAMPLE_RATE, UNKNOWN, EarlyLabel, Segment, Syllable

EDGE_SAMPLES = 4 * SAMPLE_RATE // 1000  # A boundary can differ by this much from one run to another.


class SavedMasks:
    """A recording's masked spans. Each is a presentation, or starts with a target."""

    def __init__(self, audio: Path) -> None:
        self._masks, self._model = read_masks(audio)
        self._ends = [mask.offset for mask in self._masks]

    def __bool__(self) -> bool:
        return bool(self._masks)

    def needs_early_labels(self, model: str) -> bool:
        """Whether this model must name the targets itself, as the daemon's may have had other classes."""
        return bool(self._masks) and model != self._model

    def with_targets(self, results: Iterable[object], model: str) -> Iterator[Syllable]:
        """The pipeline's syllables, where each target keeps its part before the playback."""
        if self._masks:
            results = list(results)
        rows = self.over_syllables(each.syllable for each in results if isinstance(each, FinalSyllable))
        masks = self._masks
        if self.needs_early_labels(model):
            early_labels = [each.early for each in results if isinstance(each, MaskedEarlyLabel)]
            masks = [_relabelled(mask, early_labels) for mask in masks]
        targets = deque(
            Syllable(onset, target_offset, label, confidence)
            for onset, _, target_offset, label, confidence, _ in masks
            if label != UNKNOWN and target_offset and onset < target_offset
        )
        for row in rows:
            while targets and targets[0].onset_sample < row.offset_sample:
                target = targets.popleft()
                starts_masked = self._free_around(row.onset_sample)[1] < target.onset_sample
                if starts_masked or target.onset_sample - row.onset_sample > EDGE_SAMPLES:
                    yield row._replace(offset_sample=target.onset_sample)
                yield target
                row = row._replace(onset_sample=target.offset_sample)
            if row.onset_sample < row.offset_sample:
                yield row

    def over_syllables(self, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        """Each span becomes one `?` with confidence 0, which takes in the syllables that it covers."""
        if not self._masks:  # A night's file is then written while it is read.
            yield from syllables
            return
        clear, covered = [], [mask[:2] for mask in self._masks]
        for syllable in syllables:
            onset, offset = syllable[:2]
            if self.cover(syllable):
                covered.append((onset, offset))
            else:
                free_from, free_to = self._free_around((onset + offset) // 2)
                clear.append(Syllable(max(onset, free_from), min(offset, free_to), *syllable[2:]))
        unknown: list[Syllable] = []
        for start, end in sorted(covered):
            if unknown and start < unknown[-1].offset_sample:
                last = unknown.pop()
                start, end = last.onset_sample, max(end, last.offset_sample)
            unknown.append(Syllable(start, end, UNKNOWN, 0.0))
        yield from sorted(clear + unknown)

    def without_presentations(self, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        """Drops their `?` rows, as the daemon does from what it stores."""
        masks = PresentationMasks(kept=None)
        masks.spans.extend(mask[:2] for mask in self._masks if mask.is_presentation)
        for syllable in syllables:
            yield from (
                each.syllable for each in masks.apply(FinalSyllable(syllable, False, None, None, None))
            )

    def over_segments(self, segments: list[Segment]) -> list[Segment]:
        if not self._masks:
            return segments
        return list(map(to_segment, self.over_syllables(map(to_syllable, segments))))

    def over_early(self, labels: Iterable[EarlyLabel]) -> Iterable[EarlyLabel]:
        """Keep those that the daemon could have acted on: the targets, but nothing under a playback."""
        if not self._masks:
            return labels
        return [
            early._replace(before=self._before(early))
            for early in labels
            if early.onset_sample <= self._free_around(early.onset_sample + EDGE_SAMPLES)[1] + SAME_ONSET
        ]

    def cover(self, syllable: Syllable) -> bool:
        """Whether more than its very edge lies in a masked span."""
        onset, offset = syllable[:2]
        edge = min(EDGE_SAMPLES, (offset - onset) // 4)
        return offset - edge > self._free_around(onset + edge)[1]

    def _free_around(self, sample: int) -> tuple[int, int]:
        """The end of the last span that is over by this sample, and the start of the one after it."""
        index = bisect.bisect(self._ends, sample)
        start = self._masks[index].onset if index < len(self._masks) else sys.maxsize
        return self._ends[index - 1] if index else 0, start

    def _before(self, early: EarlyLabel) -> tuple[Syllable, ...]:
        since = early.before[0].onset_sample if early.before else 0
        until = early.onset_sample + EDGE_SAMPLES
        rows = self.over_syllables(early.before)
        return tuple(
            r for r in rows if since < r.offset_sample and (r.confidence or r.offset_sample <= until)
        )


def _relabelled(mask: SavedMask, early_labels: list[EarlyLabel]) -> SavedMask:
    """The mask with this model's early label for its target, if the label came before the playback."""
    index = bisect.bisect(early_labels, mask.onset - SAME_ONSET, key=lambda early: early.onset_sample)
    for onset, decided, label, confidence, _ in early_labels[index : index + 1]:
        end = min(decided, mask.offset) if mask.target_offset is None else mask.target_offset
        if onset <= mask.onset + SAME_ONSET and decided <= end + 2 * EDGE_SAMPLES:
            return SavedMask(mask.onset, mask.offset, end, label, confidence)
    return mask._replace(label=UNKNOWN)


def to_syllable(segment: Segment) -> Syllable:
    onset_s, offset_s, label = segment
    return Syllable(round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE), label, 1.0)
