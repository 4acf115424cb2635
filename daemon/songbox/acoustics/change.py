"""Says, hour by hour, when a class's pitch, duration or entropy has lastingly left its usual range.

Each measure of each class has cumulative-sum tests, up and down, on its hourly medians. They count only how
far an hour lies beyond the edge of the usual range, so a bird's daily cycle adds up to nothing.
"""

import statistics
from collections.abc import Mapping

from msgspec import Struct, field

from songbox.events import TestedMeasure
from songbox.grammar.baseline import BASELINE_DAYS
from songbox.grammar.periods import HOUR_S, local_day

MIN_RENDITIONS = 10
"""An hour with fewer renditions of a class is passed over."""
MIN_HOURS = 8
NEW_LEVEL_HOURS = 14
DEVIATIONS = 2.0
# Two days say little about how days differ, so a range is never narrower than this.
MIN_RELATIVE_MARGINS = {"pitch_hz": 0.015, "duration_ms": 0.04}
MIN_ENTROPY_MARGIN = 0.3
ODD_HOUR_DEVIATIONS = 8
"""An hour that lies this many median deviations from the others has no part in setting a level."""
ALARM_MARGINS = 4.0
"""An hour adds at most one margin, so a change has lasted this many hours at least."""


class MeasureChange(Struct, frozen=True):
    """The median of a class's measure went from `old` to `new`, at about `since_time`."""

    time: float
    since_time: float
    label: str
    measure: TestedMeasure
    old: float
    new: float
    visits: int


class HourlyMedian(Struct, frozen=True, array_like=True):
    start_time: float
    median: float
    renditions: int


class _CusumTest(Struct):
    side: int
    margins: float = 0.0
    hours: list[HourlyMedian] = field(default_factory=list)


class _MeasureState(Struct):
    """While there is no level, `hours` gathers those that will set it."""

    level: float | None = None
    margin: float | None = None
    hours: list[HourlyMedian] = field(default_factory=list)
    tests: list[_CusumTest] = field(default_factory=list)


class MeasureChangeDetector(Struct):
    """The database holds it as JSON. After an alarm, the next hours set a new level."""

    states: dict[str, dict[TestedMeasure, _MeasureState]] = field(default_factory=dict)

    def add(self, medians: Mapping[tuple[str, TestedMeasure], HourlyMedian]) -> list[MeasureChange]:
        """Takes one hour, by class and measure, and returns the changes that it confirms."""
        changes = []
        for (label, measure), hour in medians.items():
            state = self.states.setdefault(label, {}).setdefault(measure, _MeasureState())
            if state.level is None and _has_enough_hours(state, hour):
                _set_level(state, measure)
            if state.level is None:
                state.hours.append(hour)
            elif hours := _test(state, hour):
                new = statistics.fmean(each.median for each in hours)
                visits = sum(each.renditions for each in hours)
                times = hour.start_time + HOUR_S, hours[0].start_time
                changes.append(MeasureChange(*times, label, measure, state.level, new, visits))
                state.level = None
        return changes


def _has_enough_hours(state: _MeasureState, hour: HourlyMedian) -> bool:
    if state.margin is not None:
        return len(state.hours) >= NEW_LEVEL_HOURS
    days = {local_day(each.start_time) for each in state.hours}
    return (
        len(state.hours) >= MIN_HOURS
        and len(days) >= BASELINE_DAYS
        and local_day(hour.start_time) not in days
    )


def _set_level(state: _MeasureState, measure: TestedMeasure) -> None:
    medians = [each.median for each in state.hours]
    middle = statistics.median(medians)
    least = middle * MIN_RELATIVE_MARGINS[measure] if measure in MIN_RELATIVE_MARGINS else MIN_ENTROPY_MARGIN
    # One hour of wrong labels or octave errors would otherwise widen the range for good.
    limit = ODD_HOUR_DEVIATIONS * max(least / 2, statistics.median(abs(each - middle) for each in medians))
    medians = [each for each in medians if abs(each - middle) <= limit]
    state.level = statistics.fmean(medians)
    # The margin stays that of the first days, as a bird that is learning would widen it.
    if state.margin is None:
        state.margin = max(least, DEVIATIONS * statistics.stdev(medians))
    state.hours, state.tests = [], [_CusumTest(-1), _CusumTest(1)]


def _test(state: _MeasureState, hour: HourlyMedian) -> list[HourlyMedian]:
    """Returns the hours that raise an alarm, if any do."""
    assert state.level is not None and state.margin
    for test in state.tests:
        test.margins += min(test.side * (hour.median - state.level) / state.margin - 1, 1)
        test.hours.append(hour)
        if test.margins <= 0:
            test.margins, test.hours = 0, []
        elif test.margins >= ALARM_MARGINS:
            return test.hours
    return []
