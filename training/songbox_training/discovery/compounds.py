"""Finds a syllable that was at times cut in two, or two that were at times not cut apart."""

from collections import defaultdict

import numpy as np

from songbox.song import SAMPLE_RATE
from songbox_training.discovery.clusters import NONE, Clusters, drop_small
from songbox_training.discovery.distances import MIN_DISTANCE, compare
from songbox_training.discovery.sounds import Sounds, cepstra

CLOSE_SAMPLES = 20 * SAMPLE_RATE // 1000
MIN_PAIRS = 3
MAX_COMPARED = 10
LENGTH_RATIO = 1.15
ALIKE_FACTOR = 1.8


def drop_miscuts(clusters: Clusters, sounds: Sounds) -> Clusters:
    """Where two sounds together resemble a cluster's single sound, the rarer form loses its labels."""
    # For every two clusters whose sounds nearly touch, this has the first sound of each such pair.
    pairs = defaultdict(list)
    close = sounds.follows[1:] & (sounds.spans[1:, 0] - sounds.spans[:-1, 1] < CLOSE_SAMPLES)
    for first in np.flatnonzero(close).tolist():
        pairs[clusters[first], clusters[first + 1]].append(first)
    kept = clusters.copy()
    for pair, firsts in pairs.items():
        if len(firsts) < MIN_PAIRS or NONE in pair:
            continue
        for number in range(clusters.max() + 1):
            wholes = np.flatnonzero(clusters == number).tolist()
            if _are_alike(firsts, wholes, sounds):
                kept[wholes if len(wholes) <= len(firsts) else np.add.outer(firsts, [0, 1])] = NONE
    return drop_small(kept)


def _are_alike(firsts: list[int], wholes: list[int], sounds: Sounds) -> bool:
    """Whether the pairs are as long as the whole sounds, and nearly as close to them as to each other."""
    joined = np.column_stack([sounds.spans[firsts, 0], sounds.spans[np.add(firsts, 1), 1]])
    if not 1 / LENGTH_RATIO < np.median(np.diff(joined)) / np.median(sounds.lengths[wholes]) < LENGTH_RATIO:
        return False
    joined, wholes, pieces = joined[:MAX_COMPARED], wholes[:MAX_COMPARED], sounds.piece_index[firsts]
    both = [cepstra(sounds.pieces[pieces[row]], span[None])[0] for row, span in enumerate(joined)]
    both += [sounds.cepstra[index] for index in wholes]
    between = compare(both, np.r_[np.diff(joined)[:, 0], sounds.lengths[wholes]]).between_sounds
    pairs, singles = slice(len(joined)), slice(len(joined), None)
    within = [d.sum() / (d.size - len(d)) for d in (between[pairs, pairs], between[singles, singles])]
    return bool(between[pairs, singles].mean() < ALIKE_FACTOR * max(np.mean(within), MIN_DISTANCE))
