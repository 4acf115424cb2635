"""Spreads the classes of the labelled sounds to the others. Clusters carry them, and doubt gives NONE."""

import numpy as np
from numpy.typing import NDArray

from songbox.recogniser.features import Floats
from songbox_training.discovery.clusters import (
    NEIGHBOURS,
    NONE,
    find_clusters,
    membership,
    neighbour_distance,
)
from songbox_training.discovery.compounds import drop_miscuts
from songbox_training.discovery.distances import MIN_DISTANCE, compare
from songbox_training.discovery.draft import DOUBT_FACTOR, drop_noises
from songbox_training.discovery.sounds import Sounds
from songbox_training.discovery.variants import cluster_separation

Classes = NDArray[np.int64]
"""Each sound's class, from 0, or NONE, or NEW."""

NEW = -2
"""A kind of syllable that the labelled song lacks."""
# Separations are natural logarithms, as in `variants`.
VARIANT_BELOW, NEW_ABOVE = -0.3, 0.3
MIN_NEW_SHARE = 0.02  # A rarer cluster is more often a known syllable that was broken off.
CLEAR_LEAD = 0.15
SURE_SHARE = 0.9
STRAY_FACTOR = 2.5


def propagate(given: Classes, sounds: Sounds) -> Classes:
    """`given` is NONE for the sounds without a label."""
    distances = compare(sounds.cepstra, sounds.lengths)
    between = distances.between_sounds
    clusters = find_clusters(between)
    if clusters.max() == NONE:
        return given
    classes = np.full(len(given), NONE)
    for members in membership(clusters).T > 0:
        classes[members] = _within_cluster(given[members], between[np.ix_(members, members)])

    separation = cluster_separation(membership(clusters), distances)
    holds = membership(clusters).T @ membership(given) > 0
    while variant := _nearest_variant(separation, holds):
        holds[variant] = True
        classes[clusters == variant[0]] = variant[1]
    classes = _check_by_neighbours(np.where(given == NONE, classes, given), clusters == NONE, between)

    syllabic = drop_miscuts(drop_noises(clusters, sounds), sounds) != NONE
    for number, apart in enumerate(_from_classes(separation, holds)):
        members = (clusters == number) & syllabic
        if members.mean() >= MIN_NEW_SHARE and apart.min() > NEW_ABOVE and not holds[number].any():
            # If its nearest class is missing around it, the cluster may be that class in another room.
            beside = np.isin(sounds.piece_index[members], sounds.piece_index[classes == apart.argmin()])
            if beside.mean() > 0.5:
                classes[members] = NEW
    return np.where(sounds.masked, NONE, classes)


def _within_cluster(given: Classes, between: Floats) -> Classes:
    """Where a cluster holds several classes, find the one that a random walk among neighbours meets first."""
    found = np.unique(given[given != NONE])
    if len(found) <= 1:
        return np.full(len(given), found[0] if len(found) else NONE)
    links = np.zeros(between.shape)
    np.put_along_axis(links, between.argsort(axis=1, kind="stable")[:, 1 : NEIGHBOURS + 1], 1, axis=1)
    links = (links + links.T) / between.clip(MIN_DISTANCE) ** 2
    free, chances = given == NONE, membership(given)
    # The small term keeps this solvable if some sounds have no path to a label.
    laplacian = np.diag(links.sum(axis=1) + 1e-9) - links
    chances[free] = np.linalg.solve(laplacian[np.ix_(free, free)], links[free] @ chances)
    return np.where(chances.max(axis=1) >= SURE_SHARE, chances.argmax(axis=1), NONE)


def _from_classes(separation: Floats, holds: NDArray[np.bool_]) -> Floats:
    """Return [cluster, class]: the separation from the nearest other cluster that holds the class."""
    return np.asarray(np.where(holds, separation[:, :, None], np.inf).min(axis=1))


def _nearest_variant(separation: Floats, holds: NDArray[np.bool_]) -> tuple[int, int] | None:
    """Find a cluster without a class that is close to one class only. Return it and that class."""
    apart = _from_classes(separation, holds)
    nearest = apart.min(axis=1)
    contenders = (apart < nearest[:, None] + CLEAR_LEAD).sum(axis=1)
    nearest[holds.any(axis=1) | (contenders > 1)] = np.inf
    number = int(nearest.argmin())
    return (number, int(apart[number].argmin())) if nearest[number] < VARIANT_BELOW else None


def _check_by_neighbours(classes: Classes, strays: NDArray[np.bool_], between: Floats) -> Classes:
    """Keep a class only where it is clearly the nearest. A sound in no cluster gets a class that is near."""
    numbers = np.unique(classes[classes != NONE])
    apart = np.array([neighbour_distance(between[:, classes == number]) for number in numbers])
    usual = np.array([np.median(row[classes == number]) for number, row in zip(numbers, apart, strict=True)])
    best, nearest = apart.argmin(axis=0), apart.min(axis=0)
    clear = (apart <= DOUBT_FACTOR * nearest).sum(axis=0) == 1
    agrees = np.where(strays, nearest < STRAY_FACTOR * usual[best], classes == numbers[best])
    return np.where(clear & agrees, numbers[best], NONE)
