"""Finds trills, whose syllables can be as short as a click, or have no silence between them."""

from itertools import pairwise

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

from songbox.recogniser.features import Floats
from songbox.song import SAMPLE_RATE

MIN_REPEATS = 8
MIN_SYLLABLE_SAMPLES = 18 * SAMPLE_RATE // 1000
PERIOD_RATIO = 1.4
LENGTH_RATIO = 1.7
MIN_PEAK_DB = 6.0
TRILL_SHARE = 0.8


def are_in_trill(spans: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each span is one of a run with a steady length and pace, which cage noises lack."""
    if len(spans) < MIN_REPEATS:
        return np.zeros(len(spans), bool)
    same_length = _are_steady(spans[:, 1] - spans[:, 0], LENGTH_RATIO)
    # Each entry stands for three spans in a row.
    steady = _are_steady(np.diff(spans.sum(axis=1)), PERIOD_RATIO) & same_length[:-1] & same_length[1:]
    runs = scipy.ndimage.binary_opening(steady, np.ones(MIN_REPEATS - 2))
    # A run goes on past one stray sound, which upsets up to four entries.
    runs = scipy.ndimage.binary_propagation(
        runs, mask=steady | scipy.ndimage.binary_closing(steady, np.ones(5))
    )
    return np.convolve(runs & steady, np.ones(3)) > 0


def cut_trill(decibels: Floats) -> NDArray[np.int64]:
    """Return the steps at which each syllable of an unbroken trill starts and ends, or else the whole."""
    peaks, _ = scipy.signal.find_peaks(decibels, prominence=MIN_PEAK_DB)
    if len(peaks) >= MIN_REPEATS:
        troughs = [one + decibels[one:other].argmin() for one, other in pairwise(peaks)]
        parts = np.column_stack([[0, *troughs], [*troughs, len(decibels)]])
        if are_in_trill(parts).mean() >= TRILL_SHARE:
            # A syllable is the upper two thirds of its peak, so that the troughs become gaps.
            for part, peak in zip(parts, peaks, strict=True):
                own = decibels[part[0] : part[1]]
                loud = np.flatnonzero(own > (decibels[peak] + 2 * max(own[0], own[-1])) / 3)
                part[:] = part[0] + loud[0], part[0] + loud[-1] + 1
            return parts
    return np.array([[0, len(decibels)]])


def widen(spans: NDArray[np.int64], end: int) -> NDArray[np.int64]:
    """Lengthen the shortest syllables into the gaps beside them, or the decoder would pass over them."""
    gaps = np.r_[spans[:, 0], end] - np.r_[0, spans[:, 1]]
    lacking = (MIN_SYLLABLE_SAMPLES - (spans[:, 1] - spans[:, 0])).clip(0) // 2
    before, after = np.minimum(lacking, gaps[:-1] // 3), np.minimum(lacking, gaps[1:] // 3)
    return np.asarray(spans + np.column_stack([-before, after]))


def _are_steady(values: NDArray[np.int64], ratio: float) -> NDArray[np.bool_]:
    return np.asarray(np.abs(np.diff(np.log(values))) < np.log(ratio))
