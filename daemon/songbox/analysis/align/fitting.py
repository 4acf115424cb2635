"""Turns paired pulses into a map between two clocks, which has holes wherever it could be wrong.

The offset between the clocks drifts smoothly, and jumps where either recording lost samples. Nothing tells
where between two pulses a jump was, so that whole interval is a hole.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from songbox.analysis.align.matching import MismatchError, Places, Times

MAX_INTERVAL_S = 30.0  # over a longer one, a few lost samples could pass for a change of temperature
MEDIAN_INTERVALS, RATE_S = 30, 100.0  # on each side
MAX_RATE_CHANGE = 5e-8  # in a second; 3 ppm a minute, as when a device warms up
MIN_RATE_SPANS = 3  # the drift over an interval is known only from a stretch this many times as long
SMOOTHING_PULSES, SMOOTHING_S = 12, 30.0  # on each side
MIN_STRETCH_PULSES = 5
# These are shares of the error that is allowed. The rest of it is left for the pulses' own scatter.
MAX_JUMP, MAX_RESIDUAL, MAX_SCATTER = 0.75, 0.5, 0.3

Flags = NDArray[np.bool_]


class ClockMap(NamedTuple):
    """Times on both clocks, in seconds, between which the map is a straight line if `is_joined` says so.

    `kept` has the places of these pulses among the pairs, and `residuals_s` how far they were off the map.
    """

    own: Times
    neural: Times
    is_joined: Flags
    kept: Places
    residuals_s: Times

    @property
    def stretches(self) -> Places:
        """For each pulse, the number of its unbroken stretch."""
        return np.concatenate([[0], np.cumsum(~self.is_joined)])

    def intervals(self, knots: Times, times: Times) -> Places:
        """For each time, the pulse before it, or -1 in a hole. `knots` is `own` or `neural`."""
        before = np.searchsorted(knots, times, "right") - 1
        return np.where(np.append(self.is_joined, False)[before], before, -1)


def fit_clocks(own: Times, neural: Times, parts: Places, max_error_s: float) -> ClockMap:
    """`parts` has a number for each pair, which changes wherever songbox's count of samples is broken."""
    offsets = neural - (own - own[0])
    jumps, _ = _jumps(own, offsets, parts, max_error_s)
    scatter = _running_median(np.where(np.isfinite(jumps), np.abs(jumps), 0))
    is_precise = scatter <= MAX_SCATTER * max_error_s
    if is_precise.mean() < 0.5:
        scatter_ms = 1000 * float(np.median(scatter))
        enough_ms = float(f"{2 * scatter_ms / MAX_SCATTER:.1g}")
        raise MismatchError(
            f"its pulses match songbox's, but their intervals differ by about {scatter_ms:.2g} ms, which is "
            f"too much for an error under {1000 * max_error_s:g} ms. The times may be rounded or sampled too "
            f"slowly. If an error of {enough_ms:g} ms will do, give --max-error-ms {enough_ms:g}"
        )
    # A pulse that is off by itself would break a stretch in two.
    kept = np.flatnonzero(_in_stretches(is_precise & (np.abs(jumps) <= MAX_JUMP * max_error_s), 2))
    if len(kept) >= MIN_STRETCH_PULSES:
        own, offsets, neural = own[kept], offsets[kept], neural[kept]
        jumps, rates = _jumps(own, offsets, parts[kept], max_error_s)
        is_joined = np.abs(jumps) <= MAX_JUMP * max_error_s
        residuals = _residuals(own, offsets, rates, is_joined)
        is_close = np.abs(residuals) <= MAX_RESIDUAL * max_error_s
        is_joined &= is_close[:-1] & is_close[1:]
        is_joined &= np.abs(jumps - np.diff(residuals)) <= MAX_SCATTER * max_error_s
        is_used = _in_stretches(is_joined, MIN_STRETCH_PULSES)
        if is_used.any():
            is_joined = np.append(is_joined, False)[is_used][:-1]
            return ClockMap(
                own[is_used], (neural - residuals)[is_used], is_joined, kept[is_used], residuals[is_used]
            )
    raise MismatchError(
        f"its pulses match songbox's, but no {MIN_STRETCH_PULSES} in a row are free of gaps and less than "
        f"{MAX_INTERVAL_S:g} s apart"
    )


def _jumps(own: Times, offsets: Times, parts: Places, max_error_s: float) -> tuple[Times, Times]:
    """For each interval, how far the offset moved beyond its drift, and the rate of that drift."""
    lengths, moves = np.diff(own), np.diff(offsets)
    is_whole = (np.diff(parts) == 0) & (lengths <= MAX_INTERVAL_S)
    rates = _running_median(moves / lengths)
    # The pulses' errors cancel in a sum over neighbouring intervals, which they do not in the median.
    is_smooth = is_whole & (np.abs(moves - rates * lengths) <= MAX_JUMP * max_error_s)
    firsts = np.searchsorted(own, own[:-1] - RATE_S)
    lasts = np.searchsorted(own, own[1:] + RATE_S, "right") - 1

    def around(values: Times) -> Times:
        """Without the interval itself, or a long one would explain its own jump."""
        totals = np.concatenate([[0], np.cumsum(values * is_smooth)])
        return np.asarray(totals[lasts] - totals[firsts] - np.diff(totals))

    elapsed = around(lengths)
    is_known = elapsed >= MIN_RATE_SPANS * lengths
    # With more of those intervals on one side, the rate is that of another moment.
    middles = own[:-1] + lengths / 2 - own[0]
    away_s = np.abs(around(lengths * middles) / np.maximum(elapsed, lengths) - middles)
    is_known &= MAX_RATE_CHANGE * away_s * lengths <= MAX_SCATTER * max_error_s
    rates = np.divide(around(moves), elapsed, out=rates, where=is_known)
    return np.where(is_whole & is_known, moves - rates * lengths, np.inf), rates


def _running_median(values: Times) -> Times:
    padded = np.pad(values, MEDIAN_INTERVALS, "reflect")
    return np.asarray(median_filter(padded, 2 * MEDIAN_INTERVALS + 1))[MEDIAN_INTERVALS:-MEDIAN_INTERVALS]


def _residuals(own: Times, offsets: Times, rates: Times, is_joined: Flags) -> Times:
    """How far each offset is from the mean of those near it in its stretch, once the drift is taken out."""
    stretches = np.concatenate([[0], np.cumsum(~is_joined)])
    totals, counts = np.zeros(len(own)), np.ones(len(own))
    for lag in range(1, min(SMOOTHING_PULSES + 1, len(own))):
        elapsed = own[lag:] - own[:-lag]
        is_near = (stretches[lag:] == stretches[:-lag]) & (elapsed <= SMOOTHING_S)
        moves = is_near * (offsets[lag:] - offsets[:-lag] - rates[lag // 2 :][: len(elapsed)] * elapsed)
        totals[lag:] += moves
        totals[:-lag] -= moves
        counts[lag:] += is_near
        counts[:-lag] += is_near
    return totals / counts


def _in_stretches(is_joined: Flags, at_least: int) -> Flags:
    """Which pulses are in a stretch of at least so many."""
    stretches = np.concatenate([[0], np.cumsum(~is_joined)])
    return np.asarray(np.bincount(stretches)[stretches] >= at_least)
