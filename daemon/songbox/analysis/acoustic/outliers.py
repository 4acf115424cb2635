"""Finds the values that are errors of measurement or of labelling, as one of these can double an SD."""

import numpy as np

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers

BLOCK, MIN_VALUES = 25, 10
DEVIATIONS = 5
SDS_PER_MAD = 1.4826
MIN_RELATIVE_SD = 0.01  # Values that were rounded may have no median deviation at all.
MAX_SHARE = 0.05  # If more values than this lie far out, they are a second way of singing the class.
MIN_HARMONIC_STEP = 0.18  # The pitch of a wrong harmonic is at least this far off, as 4 is from 5.


def is_outlier(values: Floats, is_pitch: bool = False) -> Flags:
    """`values` are in order of time, and NaN where unknown."""
    is_error = _is_octave_error(values) if is_pitch else np.zeros(len(values), bool)
    rows = np.flatnonzero(np.isfinite(values) & ~is_error)
    if len(rows) >= MIN_VALUES:
        far, relative_distances = _far_from_neighbours(values[rows])
        if len(far) > 1 + MAX_SHARE * len(rows):
            far = far[is_pitch & (relative_distances > MIN_HARMONIC_STEP)]
        is_error[rows[far]] = True
    return is_error


def _is_octave_error(pitches_hz: Floats) -> Flags:
    """Whether a pitch is over half an octave from the median. No bird learns so large a shift."""
    known = pitches_hz[pitches_hz > 0]
    middle = np.median(known) if len(known) else np.nan
    return np.asarray((pitches_hz > middle * 2**0.5) | (pitches_hz < middle / 2**0.5))


def _far_from_neighbours(values: Floats) -> tuple[Integers, Floats]:
    """The places of the values far from their own block and from both beside it, and how far they are.

    Each block has its own median and spread, so a shift or a rise in variability that lasts is kept.
    """
    length = min(BLOCK, len(values))
    starts = np.minimum(np.arange(0, len(values), length), len(values) - length)
    blocks = values[starts[:, None] + np.arange(length)]
    middles = _medians(blocks)
    sds = SDS_PER_MAD * _medians(np.abs(blocks - middles[:, None]))
    margins = DEVIATIONS * np.maximum(np.maximum(sds, np.median(sds)), MIN_RELATIVE_SD * np.abs(middles))
    distances = np.abs(values - np.repeat(middles, length)[: len(values)])
    places = np.flatnonzero(distances > np.repeat(margins, length)[: len(values)])
    around = np.clip(places // length + np.array([[-1], [0], [1]]), 0, len(starts) - 1)
    distances = np.abs(values[places] - middles[around])
    is_far = (distances > margins[around]).all(0)
    with np.errstate(all="ignore"):
        return places[is_far], (distances / np.abs(middles[around])).min(0)[is_far]


def _medians(blocks: Floats) -> Floats:
    """For rows this short, sorting is several times as fast as `np.median`."""
    return np.sort(blocks)[:, blocks.shape[1] // 2]
