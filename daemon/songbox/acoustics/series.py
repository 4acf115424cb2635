"""Learns which harmonic series each class has.

A single frame may be read an octave off, but most of a class's renditions agree on what its pitch is.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.pitch import FRAME_SAMPLES, FULL_RANGE_HZ, Floats, frame_pitches, syllable_frames
from songbox.acoustics.timing import find_onset
from songbox.model.series import CONTOUR_STEP_MS, MAX_CONTOUR_STEPS, HarmonicSeries
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio

MIN_RENDITIONS = 5
TRUSTED_RENDITIONS = 30
"""From this many on, more renditions seldom change which series is found."""
ENOUGH_RENDITIONS = 200

STEP_SAMPLES = CONTOUR_STEP_MS * SAMPLE_RATE // 1000
# Distances between pitches are natural logs of their ratio.
GRID: Floats = np.arange(np.log(FULL_RANGE_HZ[0]), np.log(FULL_RANGE_HZ[1]), 0.04)
NEAR = 0.2  # Renditions this close sing the same harmonic.
LEAP = 0.3  # A step this large is to another note or harmonic.
LEAP_COST = 0.6  # in frames on which all renditions agree
MIN_AGREEMENT, MIN_AGREEMENT_WITH_JUMPS = 0.5, 0.7
MIN_FRAMES = 3

FAINT_CLARITY = 0.6
MAX_FAINT_SCATTER = 0.07

CLEAR = 0.7
MIXED_SHARE, MIXED_SHARE_IF_UNEVEN = 0.2, 0.04  # of the renditions
STRAY_SHARE = 0.15  # of the clear frames
UNEVEN_LENGTHS = 0.3  # the standard deviation of their logs


class _Rendition(NamedTuple):
    """Pitches that were sought in the full range, with 0 where there is none."""

    frames_hz: Floats
    clarities: Floats
    contour_hz: Floats
    samples: int


class SeriesLearner:
    """Takes a bird's syllables as they come, and keeps only their pitches. `known` classes are not learnt."""

    def __init__(
        self,
        known: Mapping[str, HarmonicSeries] | None = None,
        enough: int = ENOUGH_RENDITIONS,
        with_contours: bool = True,
    ) -> None:
        """Only a target's window needs the contours, and they take half of the time."""
        self._with_contours = with_contours
        self._known, self._enough = dict(known or {}), enough
        self._renditions: defaultdict[str, list[_Rendition]] = defaultdict(list)

    def wants(self, label: str) -> bool:
        is_settled = label == UNKNOWN or label in self._known
        return not is_settled and len(self._renditions.get(label, ())) < self._enough

    def add(self, label: str, audio: Audio, onset: int, offset: int) -> None:
        if self.wants(label):
            contour_hz = _contour(audio, onset, offset) if self._with_contours else np.zeros(0)
            frames_hz, clarities = syllable_frames(audio, onset, offset)
            self._renditions[label].append(
                _Rendition(frames_hz, clarities, contour_hz, max(offset - onset, 1))
            )

    def series(self, least: int = MIN_RENDITIONS) -> dict[str, HarmonicSeries]:
        """A class is left out if it has fewer renditions than this, or many different pitches."""
        learnt = {label: _learn(own) for label, own in sorted(self._renditions.items()) if len(own) >= least}
        return {label: series for label, series in learnt.items() if series} | self._known


def _contour(audio: Audio, onset: int, offset: int) -> Floats:
    steps = min(max(offset - onset, 0) // STEP_SAMPLES + 1, MAX_CONTOUR_STEPS)
    starts = find_onset(audio, onset) - FRAME_SAMPLES // 2 + STEP_SAMPLES * np.arange(steps)
    return np.asarray(frame_pitches(audio, starts, FRAME_SAMPLES)[0])


def _learn(renditions: list[_Rendition]) -> HarmonicSeries | None:
    frames = _log(np.array([each.frames_hz for each in renditions]))
    path = _likeliest_path(frames)
    part = _pitched_part(frames, path)
    ratios, clarities = frames - path, np.array([each.clarities for each in renditions])
    if _is_mixed(ratios, clarities, np.array([each.samples for each in renditions]), bool(part.any())):
        return None
    if part.any() and _is_noise(ratios[:, part], clarities[:, part]):
        part[:] = False
    steps = round(np.percentile([len(each.contour_hz) for each in renditions], 75))
    contours = np.zeros((len(renditions), steps))
    for row, each in zip(contours, renditions, strict=True):
        row[: len(each.contour_hz)] = each.contour_hz[:steps]
    contours = _log(contours)
    contour = () if np.isnan(contours).all() else _hertz(_likeliest_path(contours))
    return HarmonicSeries(_hertz(np.where(part, path, -np.inf)), contour)


def _log(pitches_hz: Floats) -> Floats:
    return np.log(np.where(pitches_hz > 0, pitches_hz, np.nan))


def _hertz(path: Floats) -> tuple[int, ...]:
    return tuple(round(hz) for hz in np.exp(path))


def _likeliest_path(pitches: Floats) -> Floats:
    """The pitch of each frame that most renditions are near, with few leaps. `pitches` has a row for each."""
    votes = np.fmax(1 - ((pitches[..., None] - GRID) / NEAR) ** 2, 0).mean(axis=0)
    costs = LEAP_COST * np.minimum((GRID[:, None] - GRID) ** 2 / (2 * LEAP) ** 2, 1)
    scores = [votes[0]]
    for frame_votes in votes[1:]:
        scores.append(frame_votes + (scores[-1] - costs).max(axis=1))
    places = [scores[-1].argmax()]
    for score in scores[-2::-1]:
        places.append((score - costs[places[-1]]).argmax())
    return GRID[places[::-1]]


def _pitched_part(frames: Floats, path: Floats) -> NDArray[np.bool_]:
    """Marks the longest run of frames that have a pitch and no leap. Two notes have no one pitch."""
    agreement = (np.abs(frames - path) < NEAR).mean(axis=0)
    with_jumps = agreement + _is_harmonic(frames - path).mean(axis=0)
    is_pitched = (agreement >= MIN_AGREEMENT) | (with_jumps >= MIN_AGREEMENT_WITH_JUMPS)
    runs = np.cumsum(~is_pitched | (np.abs(np.diff(path, prepend=path[0])) > LEAP))
    part: NDArray[np.bool_] = is_pitched & (runs == np.bincount(runs, agreement * is_pitched).argmax())
    return part if part.sum() >= MIN_FRAMES else np.zeros_like(part)


def _is_noise(ratios: Floats, clarities: Floats) -> bool:
    """A narrow band of noise passes for a faint pitch, but that is another one in each rendition."""
    is_near = np.abs(ratios) < LEAP
    means = np.nanmean(np.where(is_near, ratios, np.nan)[is_near.any(axis=1)], axis=1)
    return bool(np.median(clarities[is_near]) < FAINT_CLARITY and means.std() > MAX_FAINT_SCATTER)


def _is_mixed(ratios: Floats, clarities: Floats, lengths: Floats, has_part: bool) -> bool:
    """Whether the class holds several kinds of syllable, as when every sound is labelled x."""
    is_clear = (np.abs(np.diff(ratios)) < NEAR / 2) & (clarities[:, 1:] > CLEAR)
    has_pitch = is_clear.sum(axis=1) >= MIN_FRAMES
    is_near, is_harmonic = np.abs(ratios[:, 1:]) < LEAP, _is_harmonic(ratios[:, 1:])
    if not has_part:  # That is either for want of a pitch, or because the renditions disagree.
        return bool(
            has_pitch.mean() > MIXED_SHARE and (is_clear & ~is_near).sum() > STRAY_SHARE * is_clear.sum()
        )
    misfits = has_pitch & ((is_clear & (is_near | is_harmonic)).sum(axis=1) < is_clear.sum(axis=1) / 2)
    is_uneven = np.log(lengths).std() > UNEVEN_LENGTHS
    return bool(misfits.mean() > (MIXED_SHARE_IF_UNEVEN if is_uneven else MIXED_SHARE))


def _is_harmonic(ratios: Floats) -> NDArray[np.bool_]:
    """Marks the pitches that were read at twice or three times the usual one, or at a half or a third."""
    return np.asarray(np.abs(np.abs(ratios)[..., None] - np.log([2, 3])).min(axis=-1) < NEAR / 2)
