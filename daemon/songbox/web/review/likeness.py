"""How much each syllable sounds like its class, and like the others. It needs no model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.song import SAMPLE_RATE, Audio
from songbox.web.review.marks import NOISE, Mark, Marks, is_class
from songbox.web.sound import ROWS, spectrogram

Floats = NDArray[np.float32]

_MOMENTS = 8
_FRAMES_PER_MOMENT = 2
_BAND_EDGES = np.unique(np.geomspace(8, ROWS * 0.85, 25).astype(int))  # 0.5 to 10 kHz
_SIZE = _MOMENTS * (len(_BAND_EDGES) - 1) + 1
_RANGE_DB = 45.0
_DURATION_WEIGHT = 120.0  # a length 10% off counts as much as about 1 dB in every cell
_SAMPLE = 200  # members that stand for a class
_EXAMPLES = 3
_FEWEST = 3  # members that a class needs before others are compared with it
_CLEARLY = 0.85
_TWINS = 0.8
_BLOCK = 4096


def fingerprints(audio: Audio, start_s: float, marks: Sequence[Mark]) -> Floats:
    """A coarse spectrogram of each mark, stretched to one length and one loudness, and its duration."""
    onsets = np.array([mark.onset_s for mark in marks])
    durations = np.array([mark.offset_s for mark in marks]) - onsets
    frames = _MOMENTS * _FRAMES_PER_MOMENT
    times_s = (onsets - start_s)[:, None] + durations[:, None] * (np.arange(frames) + 0.5) / frames
    power = np.exp(spectrogram(audio, (times_s.ravel() * SAMPLE_RATE).astype(np.int64)) / 4.343)
    bands = np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1]
    levels = 10 * np.log10(bands.reshape(len(marks), _MOMENTS, _FRAMES_PER_MOMENT, -1).sum(axis=2))
    levels = levels.reshape(len(marks), -1)
    levels = np.maximum(levels, levels.max(axis=1, keepdims=True) - _RANGE_DB)
    levels -= levels.mean(axis=1, keepdims=True)
    return np.column_stack([levels, _DURATION_WEIGHT * np.log(durations / 0.1)]).astype(np.float32)


class Profile(NamedTuple):
    """A class as it usually sounds. Medians, so that its wrong members hardly move it."""

    centre: Floats | None
    spread: float
    examples: list[Mark]


class Verdicts(NamedTuple):
    oddness: Floats
    """Higher is less like its class; NaN until the mark has been heard."""
    like: list[str | None]
    """Another class that it is clearly nearer to."""


class Likeness:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self._prints = np.full((0, _SIZE), np.nan, np.float16)  # by id
        self._profiles: dict[str, Profile] = {}

    def learn(self, marks: Sequence[Mark], prints: Floats) -> None:
        ids = [mark.id for mark in marks]
        self._reserve(max(ids, default=0))
        self._prints[ids] = prints

    def forget(self, labels: Iterable[str] | None = None) -> None:
        """These classes have changed, or else all."""
        for label in list(self._profiles) if labels is None else labels:
            self._profiles.pop(label, None)

    def profile(self, label: str) -> Profile:
        if label not in self._profiles:
            self._profiles[label] = self._describe(self._marks.by_label[label])
        return self._profiles[label]

    def twins(self) -> dict[str, str]:
        """For a class that lies within another's usual scatter, the nearest such class."""
        labels, centres = self._centres()
        if len(labels) < 2:
            return {}
        spreads = np.array([self.profile(label).spread for label in labels])
        apart = _distances(centres, centres) / (np.add.outer(spreads, spreads) / 2 + 1)
        np.fill_diagonal(apart, np.inf)
        return {
            own: labels[row.argmin()] for own, row in zip(labels, apart, strict=True) if row.min() < _TWINS
        }

    def hints(self, marks: Sequence[Mark]) -> dict[Mark, str | None]:
        """`Verdicts.like`, for marks of any classes. A confirmed label is not questioned."""
        hints: dict[Mark, str | None] = dict.fromkeys(marks)
        for label in {mark.label for mark in marks}:
            own = [mark for mark in marks if mark.label == label and not mark.confirmed]
            hints.update(zip(own, self.judge(label, own).like, strict=True))
        return hints

    def judge(self, label: str, marks: Sequence[Mark]) -> Verdicts:
        """Of these members of one class."""
        oddness = np.full(len(marks), np.nan, np.float32)
        like: list[str | None] = [None] * len(marks)
        if not marks or (own := self.profile(label)).centre is None:
            return Verdicts(oddness, like)
        rivals, centres = self._centres(but=label)
        for start in range(0, len(marks), _BLOCK):
            block = slice(start, start + _BLOCK)
            prints = self._of([mark.id for mark in marks[block]])
            to_own = _distances(prints, own.centre[None])[:, 0]
            oddness[block] = to_own / (own.spread + 1)
            if rivals:
                to_rivals = _distances(prints, centres)
                nearest, to_nearest = to_rivals.argmin(axis=1), to_rivals.min(axis=1)
                oddness[block] *= to_own / (to_nearest + 1)
                # Noise is nearer to some class too, but still far outside it.
                fits = to_nearest < 2 * np.array([self.profile(rival).spread for rival in rivals])[nearest]
                clear = fits & ((to_nearest < _CLEARLY * to_own) | (not is_class(label)))
                like[block] = [rivals[n] if sure else None for n, sure in zip(nearest, clear, strict=True)]
        return Verdicts(oddness, like)

    def _describe(self, members: dict[int, Mark]) -> Profile:
        ids = np.fromiter(members, np.int64)
        # Chosen by a hash, so that the sample outlasts small edits.
        ids = ids[np.argsort(ids * 2654435761 % 2**32)[:_SAMPLE]]
        prints = self._of(ids.tolist())
        heard = ~np.isnan(prints[:, 0])
        if not heard.any():
            return Profile(None, 0.0, [members[id] for id in ids[:_EXAMPLES]])
        centre = np.median(prints[heard], axis=0)
        away = _distances(prints[heard], centre[None])[:, 0]
        typical = ids[heard][np.argsort(away)[:_EXAMPLES]]
        return Profile(centre, float(np.median(away)), [members[id] for id in typical])

    def _centres(self, but: str = NOISE) -> tuple[list[str], Floats]:
        centres = {
            label: centre
            for label, members in self._marks.by_label.items()
            if is_class(label) and label != but and len(members) >= _FEWEST
            if (centre := self.profile(label).centre) is not None
        }
        return list(centres), np.array(list(centres.values()), np.float32)

    def _of(self, ids: list[int]) -> Floats:
        self._reserve(max(ids))
        return self._prints[ids].astype(np.float32)

    def _reserve(self, id: int) -> None:
        if id >= len(self._prints):
            more = max(id + 1, len(self._marks.by_id)) + _BLOCK - len(self._prints)
            self._prints = np.pad(self._prints, ((0, more), (0, 0)), constant_values=np.nan)


def _distances(rows: Floats, columns: Floats) -> Floats:
    squares = (rows**2).sum(axis=1)[:, None] + (columns**2).sum(axis=1) - 2 * rows @ columns.T
    return np.asarray(np.sqrt(np.maximum(squares, 0)), np.float32)
