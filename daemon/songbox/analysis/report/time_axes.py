"""Time axes, and estimates drawn along them."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from songbox.analysis.acoustic.arrays import Floats


def day_axis(axes: Axes, first: float, last: float, ticks: int) -> None:
    """A day runs from its number in `periods.DAY` to the next, and its date stands at noon."""
    days = np.arange(first, last + 1, np.ceil((last - first + 1) / ticks))
    axes.set_xticks(days + 0.5, [f"{datetime(1970, 1, 1) + timedelta(day):%d %b}" for day in days])
    axes.set_xlim(first, last + 1)


def hour_axis(axes: Axes, first: float, last: float, ticks: int) -> None:
    hours = MaxNLocator(ticks, integer=True, steps=[1, 2, 3, 4, 6]).tick_values(first, last + 1)
    hours = [hour for hour in hours if first <= hour <= last + 1]
    axes.set_xticks(hours, [f"{hour:g} h" for hour in hours])
    axes.set_xlim(first, last + 1)


def plot_estimates(axes: Axes, x: Floats, periods: Floats, estimates: Floats, **line: Any) -> None:
    """Points with their intervals. No line crosses a period without song."""
    middle, low, high = estimates
    axes.plot(np.repeat(x, 3), np.c_[low, high, low * np.nan].ravel(), lw=1.1, color=line["color"])
    usual: dict[str, Any] = {"marker": "o", "ms": 3.5, "lw": 1.2}
    axes.plot(*with_gaps(periods, x, middle), **usual | line)


def with_gaps(periods: Floats, *columns: Floats) -> list[Floats]:
    gaps = np.flatnonzero(np.diff(periods) > 1) + 1
    return [np.insert(column, gaps, np.nan) for column in columns]


def plot_band(axes: Axes, x: Floats, periods: Floats, middle: Floats, sd: Floats, colour: str) -> None:
    places, low, high = with_gaps(periods, x, middle - sd, middle + sd)
    axes.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)
    alone = (np.diff(periods, prepend=-np.inf) > 1) & (np.diff(periods, append=np.inf) > 1)
    if alone.any():
        axes.vlines(x[alone], (middle - sd)[alone], (middle + sd)[alone], color=colour, alpha=0.15, lw=8)
