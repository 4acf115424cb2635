"""Finds sync pulses in a channel, whatever its level and sign.

A sound card passes no steady voltage and may ring, so a pulse has no level to cross. Its edges survive, as
lone peaks of the slope.
"""

import numpy as np
from numpy.typing import NDArray

SMOOTHING = 1.5  # in samples; it removes the ringing of a converter's filter
KERNEL_REACH = 7
PEAK_REACH = 7  # how far an edge's own slope may reach
QUIET_REACH = 20  # and how far nothing else may come near it
MARGIN = QUIET_REACH + KERNEL_REACH
MIN_OVER_NOISE = 10
MIN_OVER_NEIGHBOURS = 2.5
MIN_SHARE_OF_USUAL = 1 / 3
CLEARLY_STEADIER = 3
MAX_CHANCE = 0.2  # pulses whose intervals agree by chance more often than this are regular
SAME_INTERVAL = 0.002
MAX_REPEAT_SHARE = 0.5
MAX_PERIOD_PULSES = 40  # more than the edges of one barcode
SAME_PERIOD = 0.05  # of a short interval, or of the intervals' spread if that is less

_LAGS = np.arange(-KERNEL_REACH, KERNEL_REACH + 1)
_GAUSSIAN = np.exp(-0.5 * (_LAGS / SMOOTHING) ** 2)
_KERNEL = (_LAGS * _GAUSSIAN / (_LAGS * _GAUSSIAN)[_LAGS > 0].sum()).astype(np.float32)
_NEAR = np.arange(-QUIET_REACH, QUIET_REACH + 1)

Edges = NDArray[np.float64]
"""A row for each edge: the sample at which it is halfway, with a fraction, and its height, with a sign."""
NO_EDGES: Edges = np.zeros((0, 2))


class EdgeFinder:
    """Takes one unbroken channel in blocks, each of them long enough to show the noise."""

    def __init__(self, start_sample: int = 0) -> None:
        self._held = np.zeros(0, np.float32)
        self.end = start_sample

    def add(self, block: NDArray[np.float32]) -> Edges:
        audio = np.concatenate([self._held, block])
        self._held, self.end = audio[-2 * MARGIN :], self.end + len(block)
        if len(audio) <= 2 * MARGIN:
            return NO_EDGES
        # Without its offset, a channel that is still has a slope of exactly 0.
        slope = np.correlate(audio - audio[0], _KERNEL)
        size = np.abs(slope)
        floor = max(MIN_OVER_NOISE * float(np.median(size[::16])), 1e-4 * float(size.max()))
        peaks = np.flatnonzero(size[QUIET_REACH:-QUIET_REACH] > floor) + QUIET_REACH
        peaks = peaks[(size[peaks] > size[peaks - 1]) & (size[peaks] >= size[peaks + 1])]
        # Song that leaks in has other peaks nearby, and a click has one of the other sign.
        near = slope[peaks[:, None] + _NEAR] / slope[peaks, None]
        others = np.where(np.abs(_NEAR) <= PEAK_REACH, -near, np.abs(near)).max(axis=1)
        is_edge = (others < 1 / MIN_OVER_NEIGHBOURS) & (near.max(axis=1) <= 1)
        peaks, near = peaks[is_edge], near[is_edge]
        # The peak is close to a Gaussian, whose logarithm is a parabola.
        before, after = (np.log(np.maximum(near[:, QUIET_REACH + side], 1e-3)) for side in (-1, 1))
        fractions = 0.5 * (before - after) / np.minimum(before + after, -1e-9)
        first = self.end - len(audio) + KERNEL_REACH
        return np.column_stack([first + peaks + fractions.astype(np.float64), slope[peaks]])


def pulse_onsets(edges: Edges) -> list[NDArray[np.float64]]:
    """The samples at which pulses begin, going by the edges of the usual height.

    A pulse is whichever of the line's two states has the steadier length. If neither has, the sign cannot be
    told, and there are two answers: the rising edges, and then the falling ones.
    """
    if not len(edges):
        return [edges[:, 0]]
    heights = np.abs(edges[:, 1])
    # Each edge counts by its height, so that many faint ones do not outvote the pulses.
    usual = np.quantile(heights, 0.5, weights=heights, method="inverted_cdf")
    samples, signed = edges[heights >= MIN_SHARE_OF_USUAL * usual].T
    is_rising, lengths = signed > 0, np.diff(samples)
    rising, falling = samples[is_rising], samples[~is_rising]
    highs, lows = lengths[is_rising[:-1] & ~is_rising[1:]], lengths[~is_rising[:-1] & is_rising[1:]]
    if not (len(highs) and len(lows)):
        return [max(rising, falling, key=len)]
    if CLEARLY_STEADIER * _spread(highs) < _spread(lows):
        return [rising]
    return [falling] if CLEARLY_STEADIER * _spread(lows) < _spread(highs) else [rising, falling]


def interval_chance(times: NDArray[np.float64], tolerance: float) -> float:
    """How often two intervals differ by less than this share of their length."""
    intervals = np.sort(np.log(np.diff(times)))
    alike = np.searchsorted(intervals, intervals + tolerance, "right") - np.arange(1, len(intervals) + 1)
    return 2 * float(alike.sum()) / (len(intervals) * (len(intervals) - 1))


def are_regular(times: NDArray[np.float64]) -> bool:
    """Whether the pulses would match themselves at a shift, as those of a clock or of barcodes do."""
    return interval_chance(times, SAME_INTERVAL) > MAX_CHANCE or _repeat_share(times) > MAX_REPEAT_SHARE


def _repeat_share(times: NDArray[np.float64]) -> float:
    """The largest share of the latest pulses that come again after one and the same time."""
    times = times[-1000:]
    short, long = np.quantile(np.diff(times), [0.25, 0.75])
    spans = np.sort(np.concatenate([times[n:] - times[:-n] for n in range(1, MAX_PERIOD_PULSES + 1)]))
    ends = np.searchsorted(spans, spans + SAME_PERIOD * min(short, long - short), "right")
    return float((ends - np.arange(len(spans))).max() / len(times))


def _spread(lengths: NDArray[np.float64]) -> float:
    """Of two states that are both steady, the shorter has the smaller spread."""
    median = np.median(lengths)
    return float(np.median(np.abs(lengths - median)) + median / 100)
