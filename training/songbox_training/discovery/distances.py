"""Measures the squared distance between every two sounds, in decibels squared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from songbox.recogniser.features import Floats
from songbox_training.discovery.sounds import CEPSTRA, Cepstrum

LEVEL_WEIGHT = 0.4
# The steadiest syllables of a finch vary by this much. Any closer sounds count as the same.
MIN_DISTANCE = 2.0
# Harmonics count only beyond what the drift of one syllable's pitch explains.
PITCH_DRIFT = 15.0


class Distances(NamedTuple):
    warped: Floats
    """The distance between every two sounds after time warping, without their mean spectra."""
    traits: Floats
    """For each sound: the mean spectrum's slope and detail, the log duration, and then the harmonics."""
    between_sounds: Floats
    """The whole distance between every two sounds."""


def compare(cepstra: Sequence[Cepstrum], lengths: NDArray[np.int64]) -> Distances:
    means = np.array([sound.frames.mean(axis=0) for sound in cepstra])
    frames = np.concatenate([sound.frames - mean for sound, mean in zip(cepstra, means, strict=True)])
    frames[:, 0] *= LEVEL_WEIGHT
    warped = _dtw(frames, np.cumsum([0, *(len(sound.frames) for sound in cepstra)]))
    traits = np.column_stack([means[:, 1:], np.log(lengths), [sound.harmonics for sound in cepstra]])
    between = warped + trait_distances(traits, slope=0.5, detail=0.5, duration=20.0, pitch=0.0)
    return Distances(warped, traits.astype(np.float32), between)


def trait_distances(traits: Floats, slope: float, detail: float, duration: float, pitch: float) -> Floats:
    weights = np.repeat([slope, detail, duration], [1, CEPSTRA - 2, 1])
    smooth = pdist(traits[:, :CEPSTRA] * np.sqrt(weights), "sqeuclidean")
    if pitch:
        smooth += pitch * (pdist(traits[:, CEPSTRA:], "sqeuclidean") - PITCH_DRIFT).clip(0)
    return np.asarray(squareform(smooth), np.float32)


@njit(cache=True, fastmath=True)
def _dtw(frames: Floats, edges: NDArray[np.int64]) -> Floats:
    """Dynamic time warping. Sound k has the frames from edges[k] to edges[k + 1]."""
    count, squares = len(edges) - 1, (frames * frames).sum(axis=1)
    distances = np.zeros((count, count), np.float32)
    far = np.float32(1e9)
    for one in range(count):
        start, length = edges[one], edges[one + 1] - edges[one]
        products = frames[start : start + length] @ frames[start:].T
        for other in range(one + 1, count):
            first, width = edges[other], edges[other + 1] - edges[other]
            row = np.full(width + 1, far)
            row[0] = 0
            for i in range(length):
                diagonal, row[0] = row[0], far
                for j in range(width):
                    cost = squares[start + i] + squares[first + j] - 2 * products[i, first - start + j]
                    above = row[j + 1]
                    row[j + 1] = min(diagonal + cost, above, row[j]) + cost
                    diagonal = above
            distances[one, other] = distances[other, one] = max(row[width], 0) / (length + width)
    return distances
