"""Score predicted syllables against reference labels.

A reference `?` is a sound that nobody labelled: its time is left out, and so are the predictions that
lie mostly inside it. A predicted `?` is no prediction.
"""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator

import msgspec
from rapidfuzz.distance import Levenshtein

from songbox.song import UNKNOWN, Segment

LabelPair = tuple[str | None, str | None]


class Confusion(msgspec.Struct, frozen=True):
    """How often one label stood where the reference has another, or the same."""

    reference: str | None
    """This is None for an extra prediction."""
    predicted: str | None
    """This is None for a missed syllable."""
    count: int


class ClassScore(msgspec.Struct, frozen=True):
    label: str
    count: int
    """Syllables of this class in the reference."""
    recall: float | None
    precision: float | None


class Score(msgspec.Struct, frozen=True):
    """The figures of all the recordings together. Each is None if nothing can be counted for it."""

    syllables: int
    edits: int
    """Levenshtein distance between the label sequences."""
    syllable_error: float | None
    matching_error: float
    """The share of time that is neither rightly silent nor inside a matched pair of syllables."""
    onset_ms: float | None
    """Median absolute error of the matched pairs, as is `offset_ms`."""
    offset_ms: float | None
    classes: list[ClassScore]
    confusions: list[Confusion]
    """Syllables paired by time, the commonest first."""


def score(items: Iterable[tuple[list[Segment], list[Segment], float]]) -> Score:
    """Each item is one recording: its reference, its predictions and its length in seconds."""
    syllables = edits = 0
    wrong_s = total_s = 0.0
    onset_errors_s: list[float] = []
    offset_errors_s: list[float] = []
    confusions: Counter[LabelPair] = Counter()
    for rows, all_predicted, seconds in items:
        reference = sorted(row for row in rows if row.label != UNKNOWN)
        unlabelled = sorted(row for row in rows if row.label == UNKNOWN)
        outside = _outside(sorted(all_predicted), unlabelled)
        predicted = [row for row in outside if row.label != UNKNOWN]

        syllables += len(reference)
        edits += _edits(reference, predicted)
        unlabelled_s = _covered_s(unlabelled)
        total_s += seconds - unlabelled_s
        wrong_s += _covered_s(rows + predicted) - unlabelled_s
        for truth, guess, overlap_s in _matches(reference, predicted):
            wrong_s -= overlap_s
            onset_errors_s.append(abs(truth.onset_s - guess.onset_s))
            offset_errors_s.append(abs(truth.offset_s - guess.offset_s))
        confusions.update(_label_pairs(reference, outside))

    return Score(
        syllables=syllables,
        edits=edits,
        syllable_error=_share(edits, syllables),
        matching_error=_share(max(0.0, wrong_s), total_s) or 0.0,
        onset_ms=_median_ms(onset_errors_s),
        offset_ms=_median_ms(offset_errors_s),
        classes=_classes(confusions),
        confusions=[Confusion(*pair, count) for pair, count in confusions.most_common()],
    )


def _overlaps(these: list[Segment], those: list[Segment]) -> Iterator[tuple[int, int, float]]:
    """The indices and shared seconds of each overlapping pair, in one sweep over two sorted lists."""
    first = 0
    for i, (onset_s, offset_s, _) in enumerate(these):
        while first < len(those) and those[first].offset_s <= onset_s:
            first += 1
        j = first
        while j < len(those) and those[j].onset_s < offset_s:
            overlap_s = min(offset_s, those[j].offset_s) - max(onset_s, those[j].onset_s)
            if overlap_s > 0:
                yield i, j, overlap_s
            j += 1


def _outside(predicted: list[Segment], unlabelled: list[Segment]) -> list[Segment]:
    inside_s = [0.0] * len(predicted)
    for i, _, overlap_s in _overlaps(predicted, unlabelled):
        inside_s[i] += overlap_s
    return [p for p, s in zip(predicted, inside_s, strict=True) if s <= (p.offset_s - p.onset_s) / 2]


def _edits(reference: list[Segment], predicted: list[Segment]) -> int:
    codes: dict[str, int] = {}
    these, those = ([codes.setdefault(s.label, len(codes)) for s in side] for side in (reference, predicted))
    # The hint starts with a narrow band, so that long sequences cost length x edits, not length squared.
    return Levenshtein.distance(these, those, score_hint=32)


def _covered_s(segments: list[Segment]) -> float:
    total_s = end_s = 0.0
    for onset_s, offset_s, _ in sorted(segments):
        if offset_s > end_s:
            total_s += offset_s - max(onset_s, end_s)
            end_s = offset_s
    return total_s


def _matches(reference: list[Segment], predicted: list[Segment]) -> list[tuple[Segment, Segment, float]]:
    """Match each syllable to the prediction of its label that overlaps it most, using none twice."""
    best: dict[int, tuple[int, float]] = {}
    for i, j, overlap_s in _overlaps(reference, predicted):
        if reference[i].label == predicted[j].label and (i not in best or overlap_s > best[i][1]):
            best[i] = j, overlap_s
    matches: dict[int, tuple[Segment, Segment, float]] = {}
    for i, (j, overlap_s) in best.items():
        if j not in matches or overlap_s > matches[j][2]:
            matches[j] = reference[i], predicted[j], overlap_s
    return list(matches.values())


def _label_pairs(reference: list[Segment], predicted: list[Segment]) -> Iterator[LabelPair]:
    """Pair syllables one to one whatever their labels, the longest overlap first."""
    missed, extra = dict(enumerate(reference)), dict(enumerate(predicted))
    for i, j, _ in sorted(_overlaps(reference, predicted), key=lambda overlap: -overlap[2]):
        if i in missed and j in extra:
            yield missed.pop(i).label, extra.pop(j).label
    yield from ((truth.label, None) for truth in missed.values())
    yield from ((None, guess.label) for guess in extra.values() if guess.label != UNKNOWN)


def _classes(confusions: Counter[LabelPair]) -> list[ClassScore]:
    in_reference: Counter[str | None] = Counter()
    in_predicted: Counter[str | None] = Counter()
    for (truth, guess), count in confusions.items():
        in_reference[truth] += count
        in_predicted[guess] += count
    return [
        ClassScore(
            label,
            in_reference[label],
            recall=_share(confusions[label, label], in_reference[label]),
            precision=_share(confusions[label, label], in_predicted[label]),
        )
        for label in sorted(label for label in in_reference | in_predicted if label and label != UNKNOWN)
    ]


def _share(part: float, whole: float) -> float | None:
    return round(part / whole, 5) if whole > 0 else None


def _median_ms(errors_s: list[float]) -> float | None:
    return round(1e3 * statistics.median(errors_s), 2) if errors_s else None
