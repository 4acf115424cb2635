"""Clusters similar sounds. A type is one cluster, or a few that `variants` then joins."""

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, ward

from songbox.recogniser.features import Floats
from songbox_training.discovery.distances import MIN_DISTANCE

Clusters = NDArray[np.int64]
"""Each sound's cluster or type, from 0, or NONE."""

NONE = -1
NEIGHBOURS = 10
NEIGHBOUR_REACH = 2.0
DIMENSIONS = 30
JOINING_SHARE = 0.04
OUTLIER_FACTOR = 3.0
MIN_SIZE = 8


def find_clusters(distances: Floats) -> Clusters:
    """Divide the sounds into many small patches, and join those between which there is no empty space."""
    count = len(distances)
    tree = ward(_coordinates(distances))
    patches: Clusters = fcluster(tree, max(count // NEIGHBOURS, 2), "maxclust").astype(np.int64) - 1
    near = (distances < MIN_DISTANCE).astype(np.float32) - np.eye(count, dtype=np.float32)
    np.put_along_axis(near, distances.argsort(axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1], 1, axis=1)
    # A rare type has fewer sounds than NEIGHBOURS, and the rest of its neighbours are of other types.
    near[distances > NEIGHBOUR_REACH * neighbour_distance(distances)[:, None]] = 0
    members = membership(patches)
    links = members.T @ np.minimum(near, near.T) @ members
    while True:
        totals = links.sum(axis=1) + NEIGHBOURS
        shares = np.triu(links / np.minimum.outer(totals, totals), 1)
        one, other = np.unravel_index(shares.argmax(), shares.shape)
        if shares[one, other] < JOINING_SHARE:
            return drop_small(_drop_outliers(patches, distances))
        merge_counts(links, int(one), int(other))
        patches[patches == other] = one


def membership(clusters: Clusters) -> Floats:
    """Return [sound, cluster], with 1 where the sound is in the cluster."""
    return np.asarray(clusters[:, None] == np.arange(clusters.max() + 1), np.float32)


def merge_counts(counts: Floats, kept: int, emptied: int) -> None:
    """Add one cluster's row and column to another's."""
    for side in (counts, counts.T):
        side[kept] += side[emptied]
        side[emptied] = 0


def drop_small(clusters: Clusters) -> Clusters:
    """Drop the clusters that are too small to learn from, and renumber the rest."""
    fewest = np.clip(len(clusters) // 50, MIN_SIZE // 2, MIN_SIZE)
    kept = np.flatnonzero(np.bincount(clusters[clusters != NONE]) >= fewest)
    return np.where(np.isin(clusters, kept), kept.searchsorted(clusters), NONE)


def neighbour_distance(distances: Floats) -> Floats:
    """Return each row's third smallest distance, which one chance match cannot shorten."""
    return np.sort(distances, axis=1)[:, min(3, distances.shape[1] - 1)].clip(MIN_DISTANCE)


def _drop_outliers(clusters: Clusters, distances: Floats) -> Clusters:
    kept = clusters.copy()
    for number in np.unique(clusters):
        members = np.flatnonzero(clusters == number)
        apart = neighbour_distance(distances[np.ix_(members, members)])
        kept[members[apart > OUTLIER_FACTOR * np.median(apart)]] = NONE
    return kept


def _coordinates(distances: Floats) -> Floats:
    """Ward's method needs coordinates, so find some with about these distances by classical scaling."""
    centred = distances - distances.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    last = len(distances) - 1
    values, vectors = scipy.linalg.eigh(-centred / 2, subset_by_index=(max(0, last + 1 - DIMENSIONS), last))
    return np.asarray(vectors * np.sqrt(values.clip(0)))
