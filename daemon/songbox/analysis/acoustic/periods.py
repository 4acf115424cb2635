"""Divides time into days, hours or minutes by the local clock."""

import time
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Floats

QUARTER_HOUR_S = 900  # Clocks are put forward or back only at a multiple of this.
MAX_HOURS = 500


class PeriodLength(NamedTuple):
    """The length of the periods. They are numbered from the start of 1970 by the local clock."""

    name: str
    seconds: int

    def periods(self, times: Floats) -> Floats:
        """The period of each time, or NaN where the time is not known."""
        return np.floor(local_seconds(times) / self.seconds)

    def text(self, period: float) -> str:
        start = datetime(1970, 1, 1) + timedelta(seconds=period * self.seconds)
        return f"{start:%Y-%m-%d}" if self == DAY else f"{start:%Y-%m-%d %H:%M}"


DAY, HOUR = PeriodLength("day", 86_400), PeriodLength("hour", 3600)
TEN_MINUTES, MINUTE = PeriodLength("ten minutes", 600), PeriodLength("minute", 60)


def local_seconds(times: Floats) -> Floats:
    quarters, places = np.unique(np.nan_to_num(times) // QUARTER_HOUR_S, return_inverse=True)
    offsets = np.array([time.localtime(quarter * QUARTER_HOUR_S).tm_gmtoff for quarter in quarters])
    local: Floats = times + offsets[places]
    return local


def steps_for(times: Floats) -> list[PeriodLength]:
    """The periods that suit an experiment of this length, the longest first."""
    hours, span_s = len(np.unique(HOUR.periods(times))), np.ptp(times)
    if span_s > DAY.seconds / 2 and np.ptp(DAY.periods(times)):
        return [DAY, HOUR] if hours <= MAX_HOURS else [DAY]
    return [HOUR if span_s > 5 * HOUR.seconds else TEN_MINUTES if span_s > HOUR.seconds else MINUTE]
