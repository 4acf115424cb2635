"""How unlike every two sounds are. Distances are squared, in decibels squared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from songbox.recogniser.features import Floats
from songbox_training.discovery.sounds import CEPSTRA, Shape

LEVEL_WEIGHT = 0.4
# The steadiest syllables of a finch vary by this much. What is closer counts as the same.
LEAST_DISTANCE = 2.0
# Harmonics count only beyond what the drift of one syllable's pitch explains.
PITCH_DRIFT = 15.0


class Weights(NamedTuple):
    slope: float
    detail: float
    duration: float
    pitch: float


BETWEEN_SOUNDS = Weights(0.5, 0.5, 20.0, 0.0)
# A spectrum's detail changes with where the bird sits, so it says little about two clusters.
BETWEEN_CLUSTERS = Weights(0.33, 0.05, 3.5, 0.3)


class Distances(NamedTuple):
    course: Floats
    """Between every two sounds' courses in time, each less its mean spectrum, after warping the time."""
    traits: Floats
    """For each sound: the mean spectrum's slope and detail, the log duration, and then the harmonics."""

    def between_sounds(self) -> Floats:
        return self.course + trait_distances(self.traits, BETWEEN_SOUNDS)


def compare(shapes: Sequence[Shape], lengths: NDArray[np.int64]) -> Distances:
    means = np.array([shape.frames.mean(axis=0) for shape in shapes])
    frames = np.concatenate([shape.frames - mean for shape, mean in zip(shapes, means, strict=True)])
    frames[:, 0] *= LEVEL_WEIGHT
    course = _warped(frames, np.cumsum([0, *(len(shape.frames) for shape in shapes)]))
    traits = np.column_stack([means[:, 1:], np.log(lengths), [shape.harmonics for shape in shapes]])
    return Distances(course, traits.astype(np.float32))


def trait_distances(traits: Floats, weights: Weights) -> Floats:
    smooth = pdist(traits[:, :CEPSTRA] * np.sqrt(np.repeat(weights[:3], [1, CEPSTRA - 2, 1])), "sqeuclidean")
    pitch = (pdist(traits[:, CEPSTRA:], "sqeuclidean") - PITCH_DRIFT).clip(0)
    return np.asarray(squareform(smooth + weights.pitch * pitch), np.float32)


@njit(cache=True, fastmath=True)
def _warped(frames: Floats, edges: NDArray[np.int64]) -> Floats:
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
