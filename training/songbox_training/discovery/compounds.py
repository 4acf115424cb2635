"""Finds a syllable that was at times cut in two, or two that were at times not cut apart."""

from collections import defaultdict

import numpy as np

from songbox.song import SAMPLE_RATE
from songbox_training.discovery.clusters import NONE, Numbers, without_small
from songbox_training.discovery.distances import LEAST_DISTANCE, compare
from songbox_training.discovery.segments import Spans
from songbox_training.discovery.sounds import Sounds

CLOSE_SAMPLES = 20 * SAMPLE_RATE // 1000
FEWEST_PAIRS = 3
TRIED = 10
LENGTH_RATIO = 1.15
ALIKE_FACTOR = 1.8


def without_miscuts(clusters: Numbers, sounds: Sounds) -> Numbers:
    """Where two sounds together are like one of a cluster, the rarer way to cut them loses its labels."""
    kept = clusters.copy()
    for firsts in _close_pairs(clusters, sounds):
        joined = np.column_stack([sounds.spans[firsts, 0], sounds.spans[firsts + 1, 1]])
        for number in range(clusters.max() + 1):
            wholes = np.flatnonzero(clusters == number)
            ratio = np.median(np.diff(joined)) / np.median(sounds.lengths[wholes])
            as_long = 1 / LENGTH_RATIO < ratio < LENGTH_RATIO
            if as_long and _alike(joined, sounds.pieces[firsts], wholes, sounds):
                kept[wholes if len(wholes) <= len(firsts) else np.r_[firsts, firsts + 1]] = NONE
    return without_small(kept)


def _close_pairs(clusters: Numbers, sounds: Sounds) -> list[Numbers]:
    """For every two clusters whose sounds nearly touch, the first sound of each such pair."""
    pairs = defaultdict(list)
    close = sounds.follows[1:] & (sounds.spans[1:, 0] - sounds.spans[:-1, 1] < CLOSE_SAMPLES)
    for first in np.flatnonzero(close):
        pairs[clusters[first], clusters[first + 1]].append(first)
    return [np.array(own) for pair, own in pairs.items() if len(own) >= FEWEST_PAIRS and NONE not in pair]


def _alike(joined: Spans, pieces: Numbers, wholes: Numbers, sounds: Sounds) -> bool:
    """Whether the two kinds are little further from each other than each is from its own."""
    joined, wholes = joined[:TRIED], wholes[:TRIED]
    shapes = [sounds.sources[pieces[row]].shapes(span[None])[0] for row, span in enumerate(joined)]
    shapes += [sounds.shapes[index] for index in wholes]
    between = compare(shapes, np.r_[np.diff(joined)[:, 0], sounds.lengths[wholes]]).between_sounds()
    pairs, singles = slice(len(joined)), slice(len(joined), None)
    within = [own.sum() / (own.size - len(own)) for own in (between[pairs, pairs], between[singles, singles])]
    return bool(between[pairs, singles].mean() < ALIKE_FACTOR * max(np.mean(within), LEAST_DISTANCE))
