"""Works out a threshold that follows the bird's pitch. docs/reference/feedback.md describes the method.

A threshold that never moves back keeps every error that it makes, so it moves only on clear evidence.
"""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.config import Target
from songbox.config.schedule import Schedule

BLOCK = 10
"""The renditions of a bout are alike, so the evidence is counted in blocks of this many."""
MIN_PITCHES = 40
MAX_PITCHES = 800
MAX_BASELINE_PITCHES = 10_000
# These count blocks.
LATEST, SPREAD, SHORT_SPANS, LONG_SPANS = 5, 20, (6, 12, 24), (48, 24, 12)
# These count standard errors.
BIRD_HAS_MOVED, THRESHOLD_IS_OFF = 4.5, 3.5
OUTLIER = np.log(1.3)
HARMONICS, RIDGE = 3, 20

Floats = NDArray[np.float64]
Pitch = tuple[float, float]
"""A Unix time, and a pitch in Hz."""


class Estimate(NamedTuple):
    threshold_hz: float
    renditions: int


class ThresholdFollower:
    """Holds a target's recent pitches, and those of its baseline, which show the bird's daily cycle."""

    def __init__(self, target: Target, recent: Iterable[Pitch] = (), baseline: Iterable[Pitch] = ()) -> None:
        self.target = target
        self.recent = deque(recent, MAX_PITCHES)
        self.baseline = deque(baseline, MAX_BASELINE_PITCHES)
        self._cycle: _DailyCycle | None = None
        self._new = BLOCK

    def add(self, onset_time: float, hz: float, is_baseline: bool = False) -> None:
        self.recent.append(pitch := (onset_time, hz))
        self._new += 1
        if is_baseline:
            self.baseline.append(pitch)
            self._cycle = None

    def forget_since(self, since: float) -> None:
        for pitches in (self.recent, self.baseline):
            while pitches and pitches[-1][0] >= since:
                pitches.pop()
        self._cycle = None

    def propose(self, threshold_hz: float | None) -> Estimate | None:
        """The threshold that should replace this one, if any should. It looks once for each new block."""
        if len(self.recent) < MIN_PITCHES or (threshold_hz and self._new < BLOCK):
            return None
        self._new = 0
        self._cycle = self._cycle or _DailyCycle(self.baseline, Schedule.of(self.target))
        times, hz = np.array(self.recent).T
        values = np.log(hz) - self._cycle.at(times)
        values = values[_is_usual(values)]
        if len(values) < MIN_PITCHES:
            return None
        forward = 1 if self.target.shift == "up" else -1
        for sign in (forward, -forward)[: 1 + self.target.move_back]:
            share = self.target.trigger_share if sign == forward else 1 - self.target.trigger_share
            blocks = _Blocks(sign * values, share)
            if found := blocks.raised(sign * np.log(threshold_hz)) if threshold_hz else blocks.first():
                new_hz = round(float(np.exp(sign * found[0])), 1)
                return Estimate(new_hz, BLOCK * found[1]) if new_hz != threshold_hz else None
        return None


class _Blocks:
    """Values of which `share` should lie under a threshold. A result is a threshold and a count of blocks."""

    def __init__(self, values: Floats, share: float) -> None:
        blocks = values[len(values) % BLOCK :].reshape(-1, BLOCK)
        self._means = blocks.mean(axis=1)
        # Neighbouring blocks differ by chance alone, even while the bird learns.
        between = np.sqrt(np.mean(np.diff(self._means) ** 2) / 2)
        self._scatter = max(between, np.sqrt(blocks.var(axis=1, ddof=1).mean() / BLOCK))
        latest = blocks[-SPREAD:]
        places = np.arange(len(latest))
        trend = np.polyval(np.polyfit(places, latest.mean(axis=1), 1), places)
        self._offset = float(np.quantile(latest - trend[:, None], share))

    def first(self) -> tuple[float, int]:
        return self._cautious(SPREAD)

    def raised(self, threshold: float) -> tuple[float, int] | None:
        latest = self._estimate(LATEST)
        if latest <= threshold:
            return None
        if any(map(self._has_moved, SHORT_SPANS)):
            return latest, min(LATEST, len(self._means))
        for span in LONG_SPANS:
            if self._estimate(span) - threshold > THRESHOLD_IS_OFF * self._error(span):
                value, count = self._cautious(span)
                return min(value, latest), count
        return None

    def _has_moved(self, span: int) -> bool:
        now, before = self._means[-span:], self._means[-5 * span : -span]
        if len(before) < span // 2:
            return False
        error = self._scatter * np.sqrt(1 / span + 1 / len(before))
        return bool(np.median(now) - before.mean() > BIRD_HAS_MOVED * error)

    def _cautious(self, span: int) -> tuple[float, int]:
        """A threshold that falls short can still be raised."""
        return self._estimate(span) - self._error(span), len(self._means[-span:])

    def _estimate(self, span: int) -> float:
        """With a median, an odd bout or two count for little."""
        return float(np.median(self._means[-span:])) + self._offset

    def _error(self, span: int) -> float:
        return float(self._scatter * np.sqrt(1 / len(self._means[-span:]) + 0.5 / len(self._means[-SPREAD:])))


class _DailyCycle:
    """How far the baseline's log pitch is, at a time of day, from its mean in the target's hours."""

    def __init__(self, baseline: Sequence[Pitch], schedule: Schedule) -> None:
        self._weights, self._mean = np.zeros(2 * HARMONICS), 0.0
        if len(baseline) < MIN_PITCHES:
            return
        times, hz = np.array(baseline).T
        is_usual = _is_usual(np.log(hz))
        times, values = times[is_usual], np.log(hz[is_usual])
        waves = _waves(times)
        centred = waves - waves.mean(axis=0)
        # The ridge keeps the curve flat over hours in which the bird sang little.
        normal = centred.T @ centred + RIDGE * np.eye(2 * HARMONICS)
        self._weights = np.linalg.solve(normal, centred.T @ values)
        sampled = times[:: len(times) // 500 + 1]
        trained = [each for each in sampled if schedule.is_in_hours(each)]
        self._mean = float(self.at(np.array(trained) if trained else sampled).mean())

    def at(self, times: Floats) -> Floats:
        return _waves(times) @ self._weights - self._mean


def _waves(times: Floats) -> Floats:
    """The lights, and so the bird, go by the local clock."""
    hours, places = np.unique(times // 3600, return_inverse=True)
    local = times + np.array([time.localtime(3600 * hour).tm_gmtoff for hour in hours])[places]
    angles = 2 * np.pi * np.outer(local % 86_400 / 86_400, np.arange(1, HARMONICS + 1))
    return np.hstack([np.cos(angles), np.sin(angles)])


def _is_usual(values: Floats) -> NDArray[np.bool_]:
    """A pitch that far from the recent ones has jumped an octave, or is of another sound."""
    median = np.quantile(values[-SPREAD * BLOCK :], 0.5, method="lower")
    return np.asarray(np.abs(values - median) < OUTLIER)
