"""Works out a threshold that follows the bird's pitch. docs/reference/feedback.md describes the method.

A threshold that never moves back keeps every error that it makes, so it moves only on clear evidence.
"""

from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.config import Target
from songbox.config.schedule import Schedule
from songbox.feedback.daily_cycle import DailyCycle, Floats

BLOCK = 10
"""The renditions of a bout are alike, so the evidence is counted in blocks of this many."""
MIN_PITCHES, RECENT_PITCHES, MAX_PITCHES = 40, 800, 6000
MAX_AGE_S = 7 * 86_400
REFIT_S = 3600
# These count blocks.
LATEST, SPREAD, SHORT_SPANS, LONG_SPANS = 5, 20, (6, 12, 24), (48, 24, 12)
# These count standard errors.
BIRD_HAS_MOVED, THRESHOLD_IS_OFF = 5.5, 4.0
OUTLIER = np.log(1.3)


class Pitch(NamedTuple):
    time: float
    hz: float
    is_baseline: bool = False


class Estimate(NamedTuple):
    threshold_hz: float
    renditions: int


class ThresholdFollower:
    """Holds a target's pitches of the last days."""

    def __init__(self, target: Target, pitches: Iterable[Pitch] = ()) -> None:
        self._target, self._pitches = target, deque(pitches, MAX_PITCHES)
        self._cycle: tuple[float, DailyCycle] | None = None  # with the time of its last pitch
        self._new = BLOCK

    def add(self, pitch: Pitch) -> None:
        while self._pitches and self._pitches[0].time < pitch.time - MAX_AGE_S:
            self._pitches.popleft()
        self._pitches.append(pitch)
        self._new += 1

    def propose(self, threshold_hz: float | None) -> Estimate | None:
        """The threshold that should replace this one, if any should. It looks once for each new block."""
        if len(self._pitches) < MIN_PITCHES or self._new < (BLOCK if threshold_hz else 1):
            return None
        self._new, cycle = 0, self._daily_cycle()
        times, values, _ = self._usual(RECENT_PITCHES)
        if len(values) < MIN_PITCHES:
            return None
        forward = 1 if self._target.shift == "up" else -1
        for sign in (forward, -forward)[: 1 + self._target.move_back]:
            share = self._target.trigger_share if sign == forward else 1 - self._target.trigger_share
            # A threshold that may move back need not fear the daily cycle.
            doubt = 0 if self._target.move_back else cycle.doubt
            blocks = _Blocks(sign * (values - cycle.at(times)) - doubt * bool(threshold_hz), share)
            if found := blocks.raised(sign * np.log(threshold_hz)) if threshold_hz else blocks.first():
                new_hz = round(float(np.exp(sign * found[0])), 1)
                return Estimate(new_hz, BLOCK * found[1]) if new_hz != threshold_hz else None
        return None

    def _daily_cycle(self) -> DailyCycle:
        latest = self._pitches[-1].time
        if not self._cycle or abs(latest - self._cycle[0]) > REFIT_S:
            self._cycle = latest, DailyCycle(*self._usual(MAX_PITCHES), Schedule.of(self._target).is_in_hours)
        return self._cycle[1]

    def _usual(self, count: int) -> tuple[Floats, Floats, NDArray[np.bool_]]:
        """The latest pitches as logarithms, without octave jumps and those of other sounds."""
        latest = islice(self._pitches, max(len(self._pitches) - count, 0), None)
        times, hz, is_baseline = map(np.array, zip(*latest, strict=True))
        values = np.log(hz)
        is_usual = np.abs(values - np.quantile(values[-SPREAD * BLOCK :], 0.5, method="lower")) < OUTLIER
        return times[is_usual], values[is_usual], is_baseline[is_usual]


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
