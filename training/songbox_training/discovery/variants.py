"""Joins clusters that a person would give one name.

A syllable sounds a little different in each of its places in the song, often by enough to form a cluster
there. Such variants are close for their spread, nearer to each other than to anything else, or followed by
the same syllable. Scores are natural logarithms of ratios.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from songbox.recogniser.features import Floats
from songbox_training.discovery.clusters import NONE, Clusters, drop_small, membership, merge_counts
from songbox_training.discovery.distances import MIN_DISTANCE, Distances, trait_distances

JOIN_BELOW = -0.68
OWN_SPREAD_WEIGHT = 0.5
SAME_SUCCESSOR_BONUS = 1.4
ISOLATION_BONUS = 0.55
MIN_CROSSINGS = 3


def join_variants(clusters: Clusters, distances: Distances, follows: NDArray[np.bool_]) -> Clusters:
    """`follows` says of each sound whether it comes straight after the one before it."""
    members = membership(clusters)
    sizes, types = members.sum(axis=0), clusters.copy()
    transitions = members[:-1][follows[1:]].T @ members[1:][follows[1:]]
    separation = cluster_separation(members, distances)
    while np.isfinite(separation).any():
        scores = separation - SAME_SUCCESSOR_BONUS * _same_successor(transitions)
        scores -= ISOLATION_BONUS * _isolation(separation)
        one, other = map(int, np.unravel_index(scores.argmin(), scores.shape))
        if scores[one, other] >= JOIN_BELOW:
            break
        both = [one, other]
        separation[one] = separation[:, one] = np.average(separation[both], axis=0, weights=sizes[both])
        separation[other] = separation[:, other] = np.inf
        sizes[one] += sizes[other]
        merge_counts(transitions, one, other)
        types[types == other] = one
    for one, other in _repeats(clusters, distances.between_sounds, follows):
        types[types == types[clusters == other][0]] = types[clusters == one][0]
    return drop_small(np.where(clusters == NONE, NONE, types))


def _repeats(clusters: Clusters, between: Floats, follows: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Yield the pairs of clusters that one syllable drifts through as it is repeated.

    Where the song passes from one to the other, it changes less than two sounds of one cluster differ.
    """
    spreads = [np.median(between[np.ix_(members, members)]) for members in membership(clusters).T > 0]
    changes = defaultdict(list)
    for second in np.flatnonzero(follows):
        one, other = sorted(clusters[second - 1 : second + 1].tolist())
        if NONE < one < other:
            changes[one, other].append(between[second - 1, second])
    for (one, other), found in changes.items():
        if len(found) >= MIN_CROSSINGS and np.median(found) < np.sqrt(spreads[one] * spreads[other]):
            yield one, other


def cluster_separation(members: Floats, distances: Distances) -> Floats:
    """Compare the distance between clusters' centres with their own spreads and the bird's usual one."""
    sizes = members.sum(axis=0)
    shares = members / sizes
    means = shares.T @ distances.warped @ shares
    spreads = means.diagonal() * sizes / (sizes - 1)
    apart = (means - np.add.outer(spreads, spreads) / 2).clip(1e-3)
    # A spectrum's detail changes with where the bird sits, so it says little about two clusters.
    apart += trait_distances(shares.T @ distances.traits, slope=0.33, detail=0.05, duration=3.5, pitch=0.3)
    spreads = spreads.clip(MIN_DISTANCE)
    scales = OWN_SPREAD_WEIGHT * np.log(spreads) + (1 - OWN_SPREAD_WEIGHT) * np.log(np.median(spreads))
    separation: Floats = np.log(apart) - np.add.outer(scales, scales) / 2
    np.fill_diagonal(separation, np.inf)
    return separation


def _same_successor(transitions: Floats) -> Floats:
    """Score from 0 to 1, where 1 is at least an even chance that the same type follows both clusters."""
    chances = transitions / (transitions.sum(axis=1, keepdims=True) + 1)
    return np.asarray(np.minimum(2 * chances @ chances.T, 1))


def _isolation(separation: Floats) -> Floats:
    """Score from -1 to 1 how much nearer two clusters are to each other than to any third."""
    nearest, second = np.sort(separation, axis=1)[:, :2].T
    third = np.where(separation == nearest[:, None], second[:, None], nearest[:, None])
    third = np.minimum(third, third.T)
    lead = np.subtract(third, separation, out=np.zeros_like(third), where=np.isfinite(third + separation))
    return np.asarray((2 * lead).clip(-1, 1))
