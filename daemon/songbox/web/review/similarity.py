"""Measures how much each syllable sounds like its own class, and like the others. It needs no model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from songbox.web.review.recording import FEATURE_COUNT, Floats
from songbox.web.review.syllables import NOISE, ReviewItem, SyllableIndex, is_class

_PROFILE_SAMPLE = 200
_EXAMPLES = 3
_MIN_CLASS_SIZE = 3  # Nothing is compared with a smaller class.
_HINT_RATIO = 0.85
_SIMILAR_CLASS_RATIO = 0.8
_HIGH_CONFIDENCE = 0.95  # A model gives most syllables more, even outliers, so above this the sound decides.
_BLOCK = 4096


class ClassProfile(NamedTuple):
    """How a class usually sounds. It uses medians, so that mislabelled members hardly move it."""

    centre: Floats | None
    spread: float
    examples: list[ReviewItem]


class Similarity:
    def __init__(self, index: SyllableIndex) -> None:
        self._index = index
        self._features = np.full((0, FEATURE_COUNT), np.nan, np.float16)  # The row is the syllable's id.
        self._profiles: dict[str, ClassProfile] = {}

    def store_features(self, syllables: list[ReviewItem], features: Floats) -> None:
        """Skips a syllable that has been moved since it was measured."""
        ids = np.array([each.id for each in syllables])
        unmoved = [self._index.by_id.get(each.id, each).span == each.span for each in syllables]
        self._reserve(ids.max())
        self._features[ids[unmoved]] = features[unmoved]

    def invalidate(self, labels: Iterable[str] | None = None) -> None:
        """Drops the profiles of these classes, or of all."""
        for label in list(self._profiles) if labels is None else labels:
            self._profiles.pop(label, None)

    def profile(self, label: str) -> ClassProfile:
        if label not in self._profiles:
            self._profiles[label] = self._fit_profile(self._index.by_label[label])
        return self._profiles[label]

    def similar_classes(self) -> dict[str, str]:
        """Maps each class that lies within the spread of other classes to the nearest of them."""
        labels, centres, spreads = self._classes()
        if len(labels) < 2:
            return {}
        ratios = pairwise_distances(centres, centres) / (np.add.outer(spreads, spreads) / 2 + 1)
        np.fill_diagonal(ratios, np.inf)
        rows = zip(labels, ratios, strict=True)
        return {label: labels[row.argmin()] for label, row in rows if row.min() < _SIMILAR_CLASS_RATIO}

    def hints(self, syllables: list[ReviewItem]) -> dict[ReviewItem, str | None]:
        """Maps each syllable to another class that it is clearly nearer to, unless it is confirmed."""
        hints: dict[ReviewItem, str | None] = dict.fromkeys(syllables)
        for label in {each.label for each in syllables}:
            members = [each for each in syllables if each.label == label and not each.confirmed]
            hints.update(zip(members, self._compare(members)[1], strict=True))
        return hints

    def rank(self, classes: list[list[ReviewItem]], by_confidence: bool) -> list[ReviewItem]:
        """Sorts the members of some classes, with the most doubtful first and the confirmed last."""
        syllables = [each for members in classes for each in members]
        keys = [-np.concatenate([[], *(self._compare(members)[0] for members in classes)])]
        if by_confidence:
            confidences = [1 if each.confidence is None else each.confidence for each in syllables]
            keys.append(np.minimum(confidences, _HIGH_CONFIDENCE))
        order = np.lexsort([*keys, np.array([each.confirmed for each in syllables])])
        return [syllables[n] for n in order.tolist()]

    def _compare(self, members: list[ReviewItem]) -> tuple[Floats, list[str | None]]:
        """Returns an outlier score, NaN until it is measured, and a hint for some members of one class."""
        scores = np.full(len(members), np.nan, np.float32)
        hints: list[str | None] = [None] * len(members)
        if not members or (own := self.profile(label := members[0].label)).centre is None:
            return scores, hints
        others, centres, spreads = self._classes(without=label)
        for start in range(0, len(members), _BLOCK):
            block = slice(start, start + _BLOCK)
            features = self._features_of([each.id for each in members[block]])
            to_own = pairwise_distances(features, own.centre[None])[:, 0]
            scores[block] = to_own / (own.spread + 1)
            if others:
                to_others = pairwise_distances(features, centres)
                nearest, to_nearest = to_others.argmin(axis=1), to_others.min(axis=1)
                scores[block] *= to_own / (to_nearest + 1)
                # Noise also has a nearest class, but lies far outside it.
                fits = to_nearest < 2 * spreads[nearest]
                clear = fits & ((to_nearest < _HINT_RATIO * to_own) | (not is_class(label)))
                hints[block] = [others[n] if sure else None for n, sure in zip(nearest, clear, strict=True)]
        return scores, hints

    def _fit_profile(self, members: dict[int, ReviewItem]) -> ClassProfile:
        ids = np.fromiter(members, np.int64)
        # A hash chooses the sample, so that small edits hardly change it.
        ids = ids[np.argsort(ids * 2654435761 % 2**32)[:_PROFILE_SAMPLE]]
        features = self._features_of(ids.tolist())
        measured = ~np.isnan(features[:, 0])
        if not measured.any():
            return ClassProfile(None, 0.0, [members[id] for id in ids[:_EXAMPLES]])
        centre = np.median(features[measured], axis=0)
        distances = pairwise_distances(features[measured], centre[None])[:, 0]
        typical = ids[measured][np.argsort(distances)[:_EXAMPLES]]
        return ClassProfile(centre, float(np.median(distances)), [members[id] for id in typical])

    def _classes(self, without: str = NOISE) -> tuple[list[str], Floats, Floats]:
        """Returns the labels, centres and spreads of the classes to compare with."""
        labels = [
            label
            for label, members in self._index.by_label.items()
            if is_class(label) and label != without and len(members) >= _MIN_CLASS_SIZE
            if self.profile(label).centre is not None
        ]
        centres = np.array([self.profile(label).centre for label in labels])
        return labels, centres, np.array([self.profile(label).spread for label in labels])

    def _features_of(self, ids: list[int]) -> Floats:
        self._reserve(max(ids))
        return self._features[ids].astype(np.float32)

    def _reserve(self, id: int) -> None:
        if id >= len(self._features):
            more = max(id + 1, len(self._index.by_id)) + _BLOCK - len(self._features)
            self._features = np.pad(self._features, ((0, more), (0, 0)), constant_values=np.nan)


def pairwise_distances(rows: Floats, columns: Floats) -> Floats:
    squares = (rows**2).sum(axis=1)[:, None] + (columns**2).sum(axis=1) - 2 * rows @ columns.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)), np.float32)
