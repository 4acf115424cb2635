"""Works out a threshold that follows the bird's pitch. docs/reference/feedback.md describes the method.

A threshold that never moves back keeps every error that it makes. So it moves only while the last 24 hours
have had too few triggers. Chance and the pitch's daily cycle even out in that count, but learning does not.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.config import Target
from songbox.config.schedule import Schedule

BLOCK = 10
"""The renditions of a bout are alike, so pitches are averaged in blocks of this many."""
LATEST_BLOCKS = 5
MIN_PITCHES, FOLLOWED_PITCHES, RECENT_PITCHES, MAX_PITCHES = 30, 150, 200, 6000
DAY_S = 86_400
MAX_AGE_S = 7 * DAY_S
OUTLIER = np.log(1.3)

BOUT_VARIANCE = 1.5
"""By this factor, the likeness within bouts makes a count of triggers vary more than chance would."""
SHORTFALL_ERRORS = 2.0
"""A shortfall of up to this many standard errors is put down to chance."""
MAX_SURPLUS_SHARE = 0.1  # of the day's renditions
FIRST_ERRORS = 0.5
"""The first threshold stops this many standard errors short, as it can be raised but not lowered."""
RISE_FACTOR = 1.5
"""A bird that learns is by now this many times its latest rise beyond the median of its last blocks."""
# These count standard deviations of the pitch.
STEP_PER_ERROR, CHANCE_RISE, MAX_LEAD, MAX_LAG, MAX_DAILY_CYCLE = 0.2, 0.3, 0.6, 1.0, 1.0

Floats = NDArray[np.float64]


class RenditionPitch(NamedTuple):
    """`is_trigger` is None if no feedback was being given."""

    time: float
    hz: float
    is_trigger: bool | None = None


class ProposedThreshold(NamedTuple):
    threshold_hz: float
    renditions: int


class ThresholdFollower:
    """Holds a target's pitches of the last days, from its hours of feedback."""

    def __init__(self, target: Target, pitches: Iterable[RenditionPitch] = ()) -> None:
        self._target, self._is_in_hours = target, Schedule.of(target).is_in_hours
        own = [pitch for pitch in pitches if self._is_in_hours(pitch.time)]
        self._pitches, self._new = np.array(own, float).reshape(-1, len(RenditionPitch._fields)), BLOCK

    def add(self, pitch: RenditionPitch) -> None:
        if self._is_in_hours(pitch.time):
            first = np.searchsorted(self._pitches[:, 0], pitch.time - MAX_AGE_S)
            self._pitches = np.vstack([self._pitches[first:], np.array(pitch, float)])[-MAX_PITCHES:]
            self._new += 1

    def propose(self, threshold_hz: float | None, start_time: float = -math.inf) -> ProposedThreshold | None:
        """The threshold that should replace this one, if any should. It looks once for each new block.

        `start_time` is when the threshold was last set anew. Earlier triggers were of another rule.
        """
        if len(self._pitches) < MIN_PITCHES or self._new < (BLOCK if threshold_hz else 1):
            return None
        self._new, values = 0, np.log(self._pitches[:, 1])
        is_usual = np.abs(values - np.quantile(values[-RECENT_PITCHES:], 0.5, method="lower")) < OUTLIER
        if is_usual.sum() < MIN_PITCHES:
            return None
        # With their signs turned for "down", values always trigger under the threshold, which always rises.
        sign, share = 1 if self._target.shift == "up" else -1, self._target.trigger_share
        (times, _, triggers), values = self._pitches[is_usual].T, sign * values[is_usual]
        if not threshold_hz:
            value, count = _first(times, values, triggers, share)
            return ProposedThreshold(round(math.exp(sign * value), 1), count)
        missing, counted = _missing_triggers(times, values, triggers, share, start_time)
        error = math.sqrt(BOUT_VARIANCE * share * (1 - share) * max(counted, MIN_PITCHES))
        threshold = sign * math.log(threshold_hz)
        # Moving back is the same with all signs turned again, and with escapes in place of triggers.
        for way, own_share in ((1, share), (-1, 1 - share))[: 1 + self._target.move_back]:
            if (errors := _shortfall(way * missing) / error - SHORTFALL_ERRORS) > 0:
                value = _raised(way * threshold, way * values, own_share, errors)
                if (new_hz := round(math.exp(sign * way * value), 1)) != round(threshold_hz, 1):
                    return ProposedThreshold(new_hz, min(len(values), FOLLOWED_PITCHES))
        return None


def _first(times: Floats, values: Floats, triggers: Floats, share: float) -> tuple[float, int]:
    """From the last day, so that the daily cycle evens out, unless the bird may have learnt meanwhile."""
    chosen, is_today, scatter = values[-RECENT_PITCHES:], times > times[-1] - DAY_S, _deviations(values).std()
    is_steady = np.median(values[is_today]) - np.median(chosen) < MAX_DAILY_CYCLE * scatter
    if is_today.sum() > len(chosen) and is_steady and np.isnan(triggers[is_today]).all():
        chosen = values[is_today]
    error = scatter * math.sqrt(BOUT_VARIANCE / len(chosen))
    return float(np.quantile(chosen, share) - FIRST_ERRORS * error), len(chosen)


def _missing_triggers(
    times: Floats, values: Floats, triggers: Floats, share: float, start_time: float
) -> tuple[Floats, int]:
    """What each rendition of the last day lacks of its share of a trigger, and how many had feedback.

    On the first day, the baseline stands in for the hours still to come, under the threshold that suited it.
    """
    is_trained = (times >= start_time) & ~np.isnan(triggers)
    if not is_trained.any():
        return np.zeros(1), 0
    missing, begun = np.where(is_trained, share - triggers, 0), times[is_trained][0]
    if (is_baseline := np.isnan(triggers) & (times < begun) & (times > begun - DAY_S)).any():
        is_under = values[is_baseline] < np.quantile(values[is_baseline], share)
        missing[is_baseline] = is_under.mean() - is_under
    is_today = times > times[-1] - DAY_S
    return missing[is_today], int(is_trained[is_today].sum())


def _shortfall(missing: Floats) -> float:
    """Their sum, in which an early surplus counts only up to a limit."""
    since_each = np.cumsum(missing[::-1])
    return float(max(since_each[-1], since_each.max() - MAX_SURPLUS_SHARE * len(missing)))


def _raised(threshold: float, values: Floats, share: float, errors: float) -> float:
    """A step toward where the bird is now. In a median of blocks, an odd bout counts for little."""
    means, deviations = _blocks(values[-FOLLOWED_PITCHES:]).mean(axis=1), _deviations(values)
    thresholds, scatter = means + np.quantile(deviations, share), deviations.std()
    latest, before = np.median(thresholds[-LATEST_BLOCKS:]), thresholds[:-LATEST_BLOCKS]
    rise = max(latest - np.median(before) - CHANCE_RISE * scatter, 0) if len(before) > 2 else 0
    goal = min(np.median(thresholds) + RISE_FACTOR * rise, latest + MAX_LEAD * scatter)
    stepped = max(threshold + STEP_PER_ERROR * errors * scatter, latest - MAX_LAG * scatter)
    return float(max(threshold, min(stepped, goal)))


def _deviations(values: Floats) -> Floats:
    """How the recent values scatter. They are taken from their blocks' means, which leaves learning out."""
    blocks = _blocks(values[-RECENT_PITCHES:])
    return np.asarray((blocks - blocks.mean(axis=1, keepdims=True)) * math.sqrt(BLOCK / (BLOCK - 1)))


def _blocks(values: Floats) -> Floats:
    return values[len(values) % BLOCK :].reshape(-1, BLOCK)
