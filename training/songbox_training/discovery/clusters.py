"""Groups sounds that shade into each other. A type is one cluster, or a few that `variants` then joins."""

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from sklearn.cluster import AgglomerativeClustering

from songbox.recogniser.features import Floats
from songbox_training.discovery.distances import LEAST_DISTANCE

Numbers = NDArray[np.int64]
"""Each sound's cluster or type, from 0, or NONE."""

NONE = -1
NEIGHBOURS = 10
DIMENSIONS = 30
JOINING_SHARE = 0.04
STRAY_FACTOR = 3.0
FEWEST = 8


def find_clusters(distances: Floats) -> Numbers:
    """Cuts the sounds into many small patches, and joins those between which there is no empty space."""
    count = len(distances)
    patches: Numbers = AgglomerativeClustering(max(count // NEIGHBOURS, 2)).fit_predict(_points(distances))
    near = (distances < LEAST_DISTANCE).astype(np.float32) - np.eye(count, dtype=np.float32)
    np.put_along_axis(near, distances.argsort(axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1], 1, axis=1)
    members = membership(patches)
    links = members.T @ np.minimum(near, near.T) @ members
    while True:
        totals = links.sum(axis=1) + NEIGHBOURS
        shares = np.triu(links / np.minimum.outer(totals, totals), 1)
        one, other = np.unravel_index(shares.argmax(), shares.shape)
        if shares[one, other] < JOINING_SHARE:
            return without_small(_without_strays(patches, distances))
        pool(links, int(one), int(other))
        patches[patches == other] = one


def membership(numbers: Numbers) -> Floats:
    """[sound, cluster]: 1 where it belongs."""
    return np.asarray(numbers[:, None] == np.arange(numbers.max() + 1), np.float32)


def pool(counts: Floats, kept: int, emptied: int) -> None:
    """Adds one cluster's row and column to another's."""
    for side in (counts, counts.T):
        side[kept] += side[emptied]
        side[emptied] = 0


def without_small(numbers: Numbers) -> Numbers:
    """Renumbered, less the clusters that are too small to learn from."""
    fewest = np.clip(len(numbers) // 50, FEWEST // 2, FEWEST)
    kept = np.flatnonzero(np.bincount(numbers[numbers != NONE]) >= fewest)
    return np.where(np.isin(numbers, kept), kept.searchsorted(numbers), NONE)


def nearness(distances: Floats) -> Floats:
    """Each row's distance to its third nearest column, which one odd twin cannot shorten."""
    return np.sort(distances, axis=1)[:, min(3, distances.shape[1] - 1)].clip(LEAST_DISTANCE)


def _without_strays(numbers: Numbers, distances: Floats) -> Numbers:
    kept = numbers.copy()
    for number in np.unique(numbers):
        own = np.flatnonzero(numbers == number)
        apart = nearness(distances[np.ix_(own, own)])
        kept[own[apart > STRAY_FACTOR * np.median(apart)]] = NONE
    return kept


def _points(distances: Floats) -> Floats:
    """Classical scaling: coordinates that have about these distances, which Ward's method needs."""
    centred = distances - distances.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    last = len(distances) - 1
    values, vectors = scipy.linalg.eigh(-centred / 2, subset_by_index=(max(0, last + 1 - DIMENSIONS), last))
    return np.asarray(vectors * np.sqrt(values.clip(0)))
