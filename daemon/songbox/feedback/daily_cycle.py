"""Tells the daily rise and fall of a bird's pitch from its learning. Pitches here are logarithms."""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

HOUR_S, DAY_S = 3600, 86_400
HARMONICS, RIDGE = 3, 20
BASELINE_NEEDED_S, SONG_NEEDED_S = 10 * HOUR_S, 28 * HOUR_S
USUAL_RISE, RISE_S = 0.01, 6 * HOUR_S

Floats = NDArray[np.float64]


class DailyCycle:
    """How far the pitch is, at a time of day, from its mean over the hours of feedback.

    Learning carries on from one day to the next, but the cycle returns. So it can be fitted to one day of
    baseline, or else to song from both sides of a night.
    """

    def __init__(
        self,
        times: Floats,
        pitches: Floats,
        is_baseline: NDArray[np.bool_],
        is_in_hours: Callable[[float], bool],
    ) -> None:
        self._weights, self._mean = np.zeros(2 * HARMONICS), 0.0
        span_s = float(np.ptp(times))
        self.doubt = USUAL_RISE * min(span_s / RISE_S, 1)
        """How much of a change may be a cycle that is not known yet."""
        if span_s < SONG_NEEDED_S and not (
            is_baseline.any() and np.ptp(times[is_baseline]) > BASELINE_NEEDED_S
        ):
            return
        # The bird may learn at another rate on each day, and not at all in a baseline.
        days = (times[-1] - times) // DAY_S
        learning = [np.cumsum((days == day) & ~is_baseline) / len(times) for day in np.unique(days)]
        terms = np.column_stack([_waves(times), *learning])
        terms -= terms.mean(axis=0)
        # The ridge keeps the curve flat over hours in which the bird sang little.
        ridge = np.diag([RIDGE] * 2 * HARMONICS + [1e-6] * len(learning))
        self._weights = np.linalg.solve(terms.T @ terms + ridge, terms.T @ pitches)[: 2 * HARMONICS]
        sampled = times[:: len(times) // 500 + 1]
        self._mean = float(self.at(np.array(list(filter(is_in_hours, sampled)) or sampled)).mean())
        self.doubt = 0.0

    def at(self, times: Floats) -> Floats:
        return _waves(times) @ self._weights - self._mean


def _waves(times: Floats) -> Floats:
    """The lights, and so the bird, go by the local clock."""
    hours, places = np.unique(times // HOUR_S, return_inverse=True)
    local = times + np.array([time.localtime(HOUR_S * hour).tm_gmtoff for hour in hours])[places]
    angles = 2 * np.pi * np.outer(local % DAY_S / DAY_S, np.arange(1, HARMONICS + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])
