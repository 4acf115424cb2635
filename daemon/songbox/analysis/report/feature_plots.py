"""The acoustic report's charts of features, tempo and development. Each is None if it has nothing to show."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from songbox.analysis.acoustic.arrays import Floats
from songbox.analysis.acoustic.development import Development
from songbox.analysis.acoustic.features import FEATURES, FeatureCourse, TempoCourse
from songbox.analysis.acoustic.periods import DAY
from songbox.analysis.report.style import BLUE, WIDTH
from songbox.analysis.report.time_axes import day_axis, hour_axis, plot_band, plot_estimates

ROW_HEIGHT = 1.75


def features(courses: list[FeatureCourse]) -> Figure | None:
    """One class's features, two to a row, each by day and by hour."""
    timed = {(each.feature, each.by): each for each in courses if each.by != "all"}
    if not (names := list(dict.fromkeys(feature for feature, _ in timed))):
        return None
    # The panels are placed here, because matplotlib's own layout would take most of the report's time.
    rows = math.ceil(len(names) / 2)
    figure = Figure((WIDTH, ROW_HEIGHT * rows))
    figure.set_layout_engine("none")
    for place, feature in enumerate(names):
        left, bottom = 0.06 + 0.5 * (place % 2), 1 - (place // 2 + 0.82) / rows
        days = figure.add_axes((left, bottom, 0.205, 0.62 / rows))
        hours = figure.add_axes((left + 0.24, bottom, 0.17, 0.62 / rows), sharey=days)
        days.set_title(FEATURES[feature], loc="left", weight="bold", y=1)
        days.yaxis.set_major_locator(MaxNLocator(4))
        hours.yaxis.set_visible(False)
        for axes, by in ((days, "day"), (hours, "hour")):
            periods, moments = timed[feature, by].periods, timed[feature, by].moments
            x = _time_axis(axes, by, periods, 3)
            plot_band(axes, x, periods, moments.mean.value, moments.sd.value, BLUE)
            plot_estimates(axes, x, periods, moments.mean.interval(), color=BLUE)
        _widen(days)
    return figure


def tempo(courses: list[TempoCourse]) -> Figure | None:
    if not (timed := [each for each in courses if each.by != "all"]):
        return None
    figure = Figure((WIDTH, 4))
    panels = figure.subplots(2, 2, sharex="col", sharey="row")
    for (rate, percent), own in zip(panels.T, timed, strict=True):
        x = _time_axis(percent, own.by, own.periods, 7)
        rate.set_title("By day" if own.by == "day" else "By hour of the day", loc="left", weight="bold")
        plot_estimates(rate, x, own.periods, own.syllables_per_s, color=BLUE)
        plot_estimates(percent, x, own.periods, own.percent, color=BLUE)
    for axes, name in zip(panels[:, 0], ("Syllables a second", "% of usual tempo"), strict=True):
        axes.set_ylabel(name)
        _widen(axes)
    return figure


def durations(found: Development) -> Figure | None:
    if len(found.days) < 2:
        return None
    first, last = found.days[[0, -1]]
    shares = np.full((int(last - first) + 1, found.durations.shape[1]), np.nan)
    shares[(found.days - first).astype(int)] = found.durations / found.durations.sum(1, keepdims=True).clip(1)
    figure = Figure((WIDTH, 3.2))
    axes = figure.subplots()
    image = _heat_map(axes, 100 * shares, (first, last + 1, 0, found.duration_edges[-1]))
    figure.colorbar(image, label="% of the day's sounds", pad=0.01)
    day_axis(axes, first, last, 10)
    axes.set_ylabel(FEATURES["duration_ms"])
    return figure


def development(found: Development) -> Figure | None:
    if not found.maps:
        return None
    is_one_day = len(found.shown_days) == 1
    columns = min(len(found.maps), 4) if is_one_day else len(found.shown_days)
    rows = math.ceil(len(found.maps) / columns) if is_one_day else len(found.maps)
    figure = Figure((min(WIDTH, 0.8 + 2.7 * columns), 0.7 + 2 * rows))
    for row, (feature, edges, counts) in enumerate(found.maps):
        for column, day in enumerate(found.shown_days):
            axes = figure.add_subplot(rows, columns, row * len(found.shown_days) + column + 1)
            _heat_map(axes, counts[column], (0, found.duration_edges[-1], edges[0], edges[-1]))
            axes.locator_params(nbins=3)
            axes.set_ylabel(FEATURES[feature].replace("Frequency modulation", "FM"))
            axes.yaxis.set_visible(not column)
            if not row and np.isfinite(day):
                axes.set_title(DAY.text(day), weight="bold")
    figure.supxlabel(FEATURES["duration_ms"], size=11)
    return figure


def _heat_map(axes: Axes, counts: Floats, extent: tuple[float, float, float, float]) -> AxesImage:
    norm = PowerNorm(0.5, vmin=0)
    return axes.imshow(
        counts.T, "Blues", norm, aspect="auto", interpolation="none", origin="lower", extent=extent
    )


def _widen(axes: Axes) -> None:
    """An axis that spans under a hundredth of its values would make much of nothing."""
    low, high = axes.get_ylim()
    margin = max(0, abs(low + high) / 400 - (high - low) / 2)
    axes.set_ylim(low - margin, high + margin)


def _time_axis(axes: Axes, by: str, periods: Floats, ticks: int) -> Floats:
    """Gives the middle of each period on the axis."""
    (day_axis if by == "day" else hour_axis)(axes, periods[0], periods[-1], ticks)
    return periods + 0.5
