"""Joins clusters that a person would give one name.

A syllable sounds a little different in each of its places in the song, often enough so to form a cluster
there. Such variants are close for their spread, nearer to each other than to anything else, or followed by
the same syllable. Scores are natural logarithms of ratios.
"""

import numpy as np
from numpy.typing import NDArray

from songbox.recogniser.features import Floats
from songbox_training.discovery.clusters import NONE, Numbers, membership, pool, without_small
from songbox_training.discovery.distances import BETWEEN_CLUSTERS, LEAST_DISTANCE, Distances, trait_distances

JOIN_BELOW = -0.68
OWN_SPREAD_WEIGHT = 0.5
SAME_SUCCESSOR_BONUS = 1.4
ISOLATION_BONUS = 0.55


def join_variants(clusters: Numbers, distances: Distances, follows: NDArray[np.bool_]) -> Numbers:
    """`follows` says of each sound whether it comes straight after the one before it."""
    members = membership(clusters)
    sizes, types = members.sum(axis=0), clusters.copy()
    transitions = members[:-1][follows[1:]].T @ members[1:][follows[1:]]
    unlike = _unlikeness(members, distances)
    while np.isfinite(unlike).any():
        scores = unlike - SAME_SUCCESSOR_BONUS * _same_successor(transitions)
        scores -= ISOLATION_BONUS * _isolation(unlike)
        one, other = map(int, np.unravel_index(scores.argmin(), scores.shape))
        if scores[one, other] >= JOIN_BELOW:
            break
        unlike[one] = unlike[:, one] = np.average(unlike[[one, other]], axis=0, weights=sizes[[one, other]])
        unlike[other] = unlike[:, other] = np.inf
        sizes[one] += sizes[other]
        pool(transitions, one, other)
        types[types == other] = one
    return without_small(np.where(clusters == NONE, NONE, types))


def _unlikeness(members: Floats, distances: Distances) -> Floats:
    """The distance between clusters' centres, against their own spreads and the bird's usual one."""
    sizes = members.sum(axis=0)
    shares = members / sizes
    means = shares.T @ distances.course @ shares
    spreads = means.diagonal() * sizes / (sizes - 1)
    apart = (means - np.add.outer(spreads, spreads) / 2).clip(1e-3)
    apart += trait_distances(shares.T @ distances.traits, BETWEEN_CLUSTERS)
    spreads = spreads.clip(LEAST_DISTANCE)
    scales = OWN_SPREAD_WEIGHT * np.log(spreads) + (1 - OWN_SPREAD_WEIGHT) * np.log(np.median(spreads))
    unlike: Floats = np.log(apart) - np.add.outer(scales, scales) / 2
    np.fill_diagonal(unlike, np.inf)
    return unlike


def _same_successor(transitions: Floats) -> Floats:
    """From 0 to 1, which is an even chance or more that the two are followed by the same type."""
    chances = transitions / (transitions.sum(axis=1, keepdims=True) + 1)
    return np.asarray(np.minimum(2 * chances @ chances.T, 1))


def _isolation(unlike: Floats) -> Floats:
    """From -1 to 1: how much nearer the two are to each other than either is to any third."""
    nearest, second = np.sort(unlike, axis=1)[:, :2].T
    third = np.where(unlike == nearest[:, None], second[:, None], nearest[:, None])
    third = np.minimum(third, third.T)
    lead = np.subtract(third, unlike, out=np.zeros_like(unlike), where=np.isfinite(third + unlike))
    return np.asarray((2 * lead).clip(-1, 1))
