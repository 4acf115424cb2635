"""Pairs the pulses of two recordings by the pattern of their intervals.

A few intervals in a row whose ratios agree are a seed. Ratios do not depend on the unit, so a wrong sample
rate is found and named. Each seed is followed from pulse to pulse, and is kept only if chance cannot explain
how far it goes.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.spatial import KDTree

from songbox.acoustics.pulses import MAX_CHANCE, interval_chance

MIN_PULSES = 10
FALSE_MATCH_ODDS = 1e-6  # for a whole search
MAX_FALSE_SEEDS = 2000
SEED_RATIOS = range(3, 13)
SEED_BLOCK = 200_000
SCALE_SLACK = 1e-4
MAX_MISSES = 20
MAX_SHARED = 3  # so many pulses at the end of a chain may be another chain's, by chance

Times = NDArray[np.float64]
Places = NDArray[np.intp]


class MismatchError(Exception):
    """The pulses do not match. The message says why, and lacks the file's name."""


class AmbiguousError(MismatchError):
    """The same pattern of pulses is in several places. `own` has two of songbox's pulses that begin it."""

    def __init__(self, own: tuple[int, int]) -> None:
        super().__init__("the same pattern of pulses comes more than once")
        self.own = own


class MatchedPulses(NamedTuple):
    """Places in the two lists, in order, and how many neural units pass in one of songbox's seconds."""

    own: Places
    neural: Places
    scale: float


class _Chain(NamedTuple):
    own: list[int]
    neural: list[int]


def match_pulses(own: Times, neural: Times, tolerance_s: float) -> MatchedPulses | None:
    """Both lists must rise. Intervals that differ by less than `tolerance_s` count as the same."""
    if min(len(own), len(neural)) < MIN_PULSES:
        return None
    interval_s = float(np.median(np.diff(own)))
    tolerance = min(tolerance_s / interval_s, 0.02)
    if (chance := max(interval_chance(neural, tolerance), 2 * tolerance)) > MAX_CHANCE:
        return None
    trials = len(own) * len(neural)
    ratios = next((n for n in SEED_RATIOS if trials * chance**n < MAX_FALSE_SEEDS), SEED_RATIOS[-1])
    # The log of the odds for a true match against chance, if half of the true pulses were missing.
    hit, miss = math.log(0.5 / chance), math.log(0.5 / (1 - chance))
    follower = _Follower(own, neural, tolerance * interval_s, hit, miss)
    chains: list[_Chain] = []
    partners: tuple[dict[int, int], dict[int, int]] = {}, {}
    for first, other in _seeds(own, neural, ratios, tolerance):
        if partners[0].get(first) == other:
            continue
        chain, score = follower.follow(first, other, ratios + 1)
        if score > math.log(trials / FALSE_MATCH_ODDS):
            _claim(chain, partners)
            chains.append(chain)
    return _join(chains, own, neural) if chains else None


def _seeds(own: Times, neural: Times, ratios: int, tolerance: float) -> Iterator[tuple[int, int]]:
    def patterns(times: Times) -> Times:
        return sliding_window_view(np.diff(np.log(np.diff(times))), ratios)

    if min(len(own), len(neural)) < ratios + 2:
        return
    tree, wanted = KDTree(patterns(neural)), patterns(own)
    for start in range(0, len(wanted), SEED_BLOCK):
        # The second nearest shows a pattern that the neural recording has twice.
        distances, others = tree.query(wanted[start : start + SEED_BLOCK], 2, 0, np.inf, tolerance)
        places, ranks = np.nonzero(np.isfinite(distances))
        yield from zip((start + places).tolist(), others[places, ranks].tolist(), strict=True)


class _Follower:
    """Goes from a pair of pulses to the next, past any that either list lacks."""

    def __init__(self, own: Times, neural: Times, tolerance_s: float, hit: float, miss: float) -> None:
        # Single numbers come out of a memoryview several times as fast as out of an array.
        self._own, self._neural = (
            np.ascontiguousarray(each).data.cast("B").cast("d") for each in (own, neural)
        )
        self._tolerance_s, self._hit, self._miss = tolerance_s, hit, miss

    def follow(self, first: int, other: int, intervals: int) -> tuple[_Chain, float]:
        own, neural = self._own, self._neural
        scale = (neural[other + intervals] - neural[other]) / (own[first + intervals] - own[first])
        before, score_before = self._extend(first, other, scale, -1)
        after, score_after = self._extend(first, other, scale, 1)
        chain = _Chain([*before.own[::-1], first, *after.own], [*before.neural[::-1], other, *after.neural])
        return chain, score_before + score_after - self._hit  # One pair is spent on finding the scale.

    def _extend(self, last: int, other: int, scale: float, step: int) -> tuple[_Chain, float]:
        """The chain ends where its score was highest."""
        own, neural, chain = self._own, self._neural, _Chain([], [])
        score, best, length, misses = 0.0, 0.0, 0, 0
        for place in range(last + step, len(own) if step > 0 else -1, step):
            elapsed = own[place] - own[last]
            due = neural[other] + scale * elapsed
            found = bisect_left(neural, due, 1, len(neural) - 1)
            found -= due - neural[found - 1] < neural[found] - due
            slack = scale * (self._tolerance_s + SCALE_SLACK * min(abs(elapsed), 60))
            if found != other and abs(neural[found] - due) <= slack:
                last, other, score, misses = place, found, score + self._hit, 0
                chain.own.append(place)
                chain.neural.append(found)
                if score > best:
                    best, length = score, len(chain.own)
            else:
                score, misses = score + self._miss, misses + 1
            if misses > MAX_MISSES or score < best + 2 * MAX_MISSES * self._miss:
                break
        return _Chain(chain.own[:length], chain.neural[:length]), best


def _claim(chain: _Chain, partners: tuple[dict[int, int], dict[int, int]]) -> None:
    """Notes each pulse's partner, and raises if a stretch of them has other partners already."""
    of_own, of_neural = partners
    shared = [
        (of_neural.get(other, place), place)
        for place, other in zip(*chain, strict=True)
        if of_own.get(place, other) != other or of_neural.get(other, place) != place
    ]
    if len(shared) > max(MAX_SHARED, min(len(chain.own) // 2, MAX_MISSES)):
        raise AmbiguousError(shared[0])
    of_own.update(zip(chain.own, chain.neural, strict=True))
    of_neural.update(zip(chain.neural, chain.own, strict=True))


def _join(chains: list[_Chain], own: Times, neural: Times) -> MatchedPulses:
    longest = max(chains, key=lambda chain: len(chain.own))
    scale = float(np.median(np.diff(neural[longest.neural]) / np.diff(own[longest.own])))
    places, others = np.unique(np.concatenate(chains, axis=1), axis=1)
    # A pulse with two partners has none.
    is_sure = (np.bincount(places - places[0])[places - places[0]] == 1) & (np.bincount(others)[others] == 1)
    places, others = places[is_sure], others[is_sure]
    in_order = others == np.maximum.accumulate(others)
    in_order &= others == np.minimum.accumulate(others[::-1])[::-1]
    if np.count_nonzero(~in_order) > MAX_MISSES * len(chains):
        raise MismatchError(
            "its pulses match songbox's, but in another order; if it was joined from several recordings, "
            "align each of them alone"
        )
    return MatchedPulses(places[in_order], others[in_order], scale)
