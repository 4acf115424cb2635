"""Makes rows of a model's new syllables, with the times, trials, masks and flags of the live ones."""

from bisect import bisect, bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from operator import attrgetter

from msgspec.structs import replace

from songbox.events import VERSION, SyllableEvent
from songbox.feedback.masking import SAME_ONSET
from songbox.grammar.bouts import is_bout_gap
from songbox.model import Model
from songbox.offline.masked import EDGE_SAMPLES
from songbox.offline.relabel.recordings import SavedPassage
from songbox.recordings.masks import MAX_MASK_GAP_SAMPLES
from songbox.song import SAMPLE_RATE, UNKNOWN, Syllable

_ONSET, _OFFSET = attrgetter("onset_sample"), attrgetter("offset_sample")


def make_rows(
    saved: SavedPassage,
    syllables: Iterable[Syllable],
    live: Sequence[SyllableEvent],
    wrong_bird_spans: Sequence[tuple[float, float]],
    model: Model,
) -> list[SyllableEvent]:
    """`syllables` count from the start of the box's stream, and `live` are those that the daemon gave."""
    passage, start, _ = saved

    def row_of(syllable: Syllable, masked: bool = False) -> SyllableEvent:
        onset, offset, label, confidence = syllable
        # The nearest live syllable has the card's clock as it was at that moment.
        near = live[max(bisect(live, onset + SAME_ONSET, key=_ONSET) - 1, 0)] if live else None
        sample, time = (near.onset_sample, near.onset_time) if near else (start.sample, start.time)
        time += (onset - sample) / SAMPLE_RATE
        edges = onset, offset, time, time + (offset - onset) / SAMPLE_RATE
        own = VERSION, passage.box, passage.bird, passage.run, 0, 0
        masked |= not confidence  # as the recording's own masks have none
        return SyllableEvent(*own, label, confidence, *edges, model.hash, masked=masked)

    new = [
        row_of(each)
        for each in syllables
        if passage.start_sample <= each.onset_sample and each.offset_sample <= passage.end_sample
    ]
    kept_labels = set(model.manifest.classes) if _has_same_names(live, new) else set()
    # Masked rows keep their edges, and so does a trial that has no new syllable to itself.
    marked = [old for old in live if old.masked or old.trial]
    sources = {
        row.onset_sample: old
        for old, row in same_syllables(live, new)
        if not old.masked and all(each is old for each in _overlapping(marked, _ONSET(row), _OFFSET(row)))
    }
    linked = {old.serial for old in sources.values()}
    fixed = [_keep(old, new, model.hash, kept_labels) for old in marked if old.serial not in linked]
    rows = list(fixed)
    for row in new:
        if old := sources.get(row.onset_sample):
            rows.append(replace(row, trial=old.trial, early_seq=old.early_seq))
        else:
            rows += starmap(row_of, _parts_outside(row, fixed))
    return list(_flagged(sorted(rows, key=_ONSET), live, wrong_bird_spans))


def same_syllables(
    old: Sequence[SyllableEvent], new: Sequence[SyllableEvent]
) -> Iterator[tuple[SyllableEvent, SyllableEvent]]:
    """Pairs each old syllable with the new one that covers its middle. Both lists are in order."""
    for row in old:
        middle = (row.onset_sample + row.offset_sample) // 2
        yield from ((row, other) for other in _overlapping(new, middle, middle + 1))


def _overlapping(rows: Sequence[SyllableEvent], onset: int, offset: int) -> Sequence[SyllableEvent]:
    return rows[bisect(rows, onset, key=_OFFSET) : bisect_left(rows, offset, key=_ONSET)]


def _has_same_names(live: Sequence[SyllableEvent], new: Sequence[SyllableEvent]) -> bool:
    """Two models can give the same letters to different classes."""
    pairs = [(old.label, row.label) for old, row in same_syllables(live, new) if not old.masked]
    same = [old == label for old, label in pairs if UNKNOWN not in (old, label)]
    return 2 * sum(same) > len(same)


def _keep(row: SyllableEvent, new: Sequence[SyllableEvent], model: str, labels: set[str]) -> SyllableEvent:
    """The live row under the new model. A target that this model does not name keeps any of these labels.

    A `?` in its place would make the target look rarer, in just the experiment that asks about that.
    """
    label, confidence = (row.label, row.confidence) if row.label in labels else (UNKNOWN, 0.0)
    for _, other in same_syllables([row], new):
        if UNKNOWN not in (row.label, other.label):
            label, confidence = other.label, other.confidence
    return replace(row, label=label, confidence=confidence, model=model, heard_as=None)


def _parts_outside(row: SyllableEvent, fixed: Sequence[SyllableEvent]) -> Iterator[tuple[Syllable, bool]]:
    """Yields what the fixed rows leave of a syllable, and whether a playback covered some of it."""
    onset, offset = row.onset_sample, row.offset_sample
    covering = _overlapping(fixed, onset, offset)
    covered = [
        each for each in covering if min(offset, _OFFSET(each)) - max(onset, _ONSET(each)) > EDGE_SAMPLES
    ]
    is_masked = row.masked or any(each.masked for each in covered)
    label, confidence = (UNKNOWN, 0.0) if is_masked else (row.label, row.confidence)
    edges = [onset, *(edge for each in covering for edge in (each.onset_sample, each.offset_sample)), offset]
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        # A sliver is only a difference between two models' edges, and a short pause under a mask has no row.
        sliver = MAX_MASK_GAP_SAMPLES if is_masked and onset < first and last < offset else SAME_ONSET
        if last - first > (sliver if covered else 0):
            yield Syllable(first, last, label, confidence), is_masked


def _flagged(
    rows: Sequence[SyllableEvent], live: Sequence[SyllableEvent], spans: Sequence[tuple[float, float]]
) -> Iterator[SyllableEvent]:
    """A run of syllables is flagged whole. The alert's times decide where the live model heard nothing."""
    runs: list[list[SyllableEvent]] = []
    for row in rows:
        if not runs or is_bout_gap(runs[-1][-1].offset_sample, row.onset_sample):
            runs.append([])
        runs[-1].append(row)
    for run in runs:
        flags = [old.wrong_bird for old in _overlapping(live, run[0].onset_sample, run[-1].offset_sample)]
        is_wrong = any(
            flags or (since < run[-1].offset_time and run[0].onset_time < until for since, until in spans)
        )
        yield from (row if row.wrong_bird == is_wrong else replace(row, wrong_bird=is_wrong) for row in run)
