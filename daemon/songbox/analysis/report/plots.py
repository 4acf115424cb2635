"""The grammar report's charts. Each returns None where there is nothing to draw."""

import math
from collections.abc import Callable
from datetime import date, datetime, timedelta

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from songbox.analysis.daytime import BranchOverTime
from songbox.analysis.display import (
    MIN_PLOTTED_SYLLABLES,
    MIN_PLOTTED_VISITS,
    common_branches,
    short_contexts,
    short_names,
)
from songbox.analysis.grammar import Analysis
from songbox.analysis.report.style import BLUE, COLOURS, GREY, MARKERS, RED, WIDTH, panel_grid
from songbox.analysis.summary import model_scores
from songbox.events import BranchPoint

PROBABILITY_AXIS = "Probability of the next syllable"
MAX_PANELS, MAX_BARS, MAX_LABELS = 9, 20, 30
BAR_LETTERS, LEGEND_LETTERS = 60, 32  # This many fit across a whole bar, and across a panel.


def branch_points(analysis: Analysis) -> Figure | None:
    points = analysis.overall.branch_points[:MAX_BARS]
    if not points:
        return None
    figure = Figure((WIDTH, 0.8 + 0.34 * len(points)))
    axes, usual, name = figure.subplots(), _usual_colours(analysis), _names(analysis, 8)
    for row, point in enumerate(points):
        left, colour = 0.0, _colours(common_branches(point), usual)
        for branch in sorted(point.branches, key=lambda branch: branch.label):
            share = branch.probability
            axes.barh(row, share, left=left, color=colour.get(branch.label, GREY), ec="white")
            texts = (f"{name[branch.label]} {share:.2f}", name[branch.label])
            if text := next((text for text in texts if len(text) <= share * BAR_LETTERS), None):
                axes.text(left + share / 2, row, text, ha="center", va="center", color="white", weight="bold")
            left += share
        axes.text(1.01, row, f"{point.entropy_bits:.2f} bits, n = {point.visits:,}", va="center", color=GREY)
    axes.set_yticks(range(len(points)), short_contexts([point.context for point in points]))
    axes.set(xlim=(0, 1), ylim=(len(points) - 0.5, -0.5), xlabel=PROBABILITY_AXIS, ylabel="After")
    return figure


def over_the_day(analysis: Analysis) -> Figure | None:
    first = analysis.time_of_day.first_hour if analysis.time_of_day else 0
    wraps = analysis.time_of_day is not None and first + analysis.time_of_day.light_hours > 24

    def draw(axes: Axes, own: BranchOverTime) -> dict[float, BranchPoint]:
        axes.set_xlabel("Hour of the day")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 3, 6]))
        axes.xaxis.set_major_formatter(lambda hour, _: f"{hour % 24:g}")
        axes.set_title("daily rhythm" * own.rhythm.significant, loc="right", color=RED)
        return {hour + 0.5 + 24 * (wraps and hour < first): point for hour, point in own.hours.items()}

    return _probabilities(analysis, draw)


def over_the_days(analysis: Analysis) -> Figure | None:
    def draw(axes: Axes, own: BranchOverTime) -> dict[float, BranchPoint]:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.xaxis.set_major_formatter(lambda day, _: f"{date.fromordinal(round(day)):%d %b}")
        axes.set_title("days differ" * own.by_day.significant, loc="right", color=RED)
        return {date.fromisoformat(day).toordinal(): point for day, point in own.days.items()}

    several = analysis.time_of_day and any(len(own.days) > 1 for own in analysis.time_of_day.branch_points)
    return _probabilities(analysis, draw) if several else None


def _probabilities(
    analysis: Analysis, draw: Callable[[Axes, BranchOverTime], dict[float, BranchPoint]]
) -> Figure | None:
    """A panel for each branch point, the most visited first. `draw` sets up its time axis."""
    if not analysis.time_of_day or not analysis.time_of_day.branch_points:
        return None
    shown = analysis.time_of_day.branch_points[:MAX_PANELS]
    overall = {point.context: point for point in analysis.overall.branch_points}
    figure, panels = panel_grid(len(shown))
    usual, name = _usual_colours(analysis), _names(analysis, 12)
    titles = short_contexts([own.context for own in shown], 18)
    for axes in panels[1:]:
        axes.sharex(panels[0])
    for axes, own, title in zip(panels, shown, titles, strict=True):
        points = {x: point for x, point in draw(axes, own).items() if point.visits >= MIN_PLOTTED_VISITS}
        colours = _colours(common_branches(overall[own.context]), usual)
        lines = [_plot_branch(axes, points, label, colour) for label, colour in colours.items()]
        axes.set_title(f"After {title}", loc="left", weight="bold")
        names = [name[label] for label in colours]
        columns = max(1, LEGEND_LETTERS // (max(map(len, names), default=0) + 5))
        axes.set(ylim=(0, 1 + 0.19 * math.ceil(len(names) / columns)), yticks=[0, 0.25, 0.5, 0.75, 1])
        axes.legend(
            lines, names, ncols=columns, loc="upper center", borderaxespad=0, handlelength=1, columnspacing=1
        )
    figure.supylabel(PROBABILITY_AXIS, size=11)
    return figure


def _plot_branch(axes: Axes, points: dict[float, BranchPoint], label: str, colour: str) -> Line2D:
    branches = ((x, branch) for x in sorted(points) for branch in points[x].branches if branch.label == label)
    x, middle, low, high = np.reshape([(x, b.probability, b.low, b.high) for x, b in branches], (-1, 4)).T
    axes.vlines(x, low, high, color=colour, lw=1.2)
    gaps = np.flatnonzero(np.diff(x) > 1) + 1  # No line crosses a time without song.
    x, middle = np.insert(x, gaps, np.nan), np.insert(middle, gaps, np.nan)
    return axes.plot(x, middle, f"{MARKERS[COLOURS.index(colour)]}-", ms=4, color=colour)[0]


def run_lengths(analysis: Analysis) -> Figure | None:
    repeated = [own for own in analysis.overall.repeats if own.mean_length >= 1.01]
    shown = sorted(repeated, key=lambda own: -own.mean_length)[:MAX_PANELS]
    if not shown:
        return None
    (figure, panels), name = panel_grid(len(shown)), _names(analysis, 10)
    for axes, own in zip(panels, shown, strict=True):
        counts = np.array(list(own.lengths.values()))
        axes.bar(list(own.lengths), counts / counts.sum(), color=BLUE)
        axes.set_title(name[own.label], loc="left", weight="bold")
        axes.set_title(f"mean {own.mean_length:.2f}, n = {counts.sum():,}", loc="right", color=GREY)
        axes.set(xlabel="Run length", xlim=(0.3, max(4, *own.lengths) + 0.7))
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    figure.supylabel("Share of runs", size=11)
    return figure


def thirds(analysis: Analysis) -> Figure:
    commonest = sorted(analysis.labels, key=lambda label: -sum(t.frequencies[label] for t in analysis.thirds))
    labels = sorted(commonest[:MAX_LABELS])
    figure = Figure((WIDTH, 2.8))
    axes = figure.subplots()
    for n, (name, third) in enumerate(zip(("First", "Middle", "Last"), analysis.thirds, strict=True)):
        places, heights = np.arange(len(labels)) + 0.27 * (n - 1), [third.frequencies[x] for x in labels]
        axes.bar(places, heights, 0.27, color=COLOURS[n], label=f"{name}: {third.divergence_bits:.3f} bits")
    crowded = len(labels) * max(map(len, labels)) > 80
    axes.set_xticks(range(len(labels)), short_names(labels, 12), rotation=60 * crowded)
    axes.set_ylabel("Share of syllables")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def models(analysis: Analysis) -> Figure | None:
    if not (scores := model_scores(analysis)):
        return None
    figure = Figure((WIDTH, 3.4))
    axes = figure.subplots()
    colours = [GREY] * 4 + [BLUE] * 4 + [RED]
    for row, (_, likelihood) in enumerate(scores):
        axes.plot(likelihood, row, "o", ms=9, color=colours[row])
        axes.annotate(f"{likelihood:.3f}", (likelihood, row), (9, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(scores)), [name for name, _ in scores])
    axes.set(xlabel="Held-out likelihood per syllable", ylim=(len(scores) - 0.5, -0.5), xmargin=0.15)
    return figure


def hour_by_hour(analysis: Analysis) -> Figure | None:
    if len(analysis.hours) < 2:
        return None
    figure = Figure((WIDTH, 4.6))
    rate, bits = figure.subplots(2, sharex=True)
    local, margin = datetime.fromtimestamp, timedelta(days=0.1)
    times = np.array([local(hour.start_time + 1800) for hour in analysis.hours])
    hours = [hour.figures for hour in analysis.hours]
    rate.vlines(times, 0, [hour.bouts for hour in hours], color=GREY, lw=2)
    rate.set(ylabel="Songs per hour", ylim=(0, None))
    full = np.array([hour.syllables >= MIN_PLOTTED_SYLLABLES for hour in hours])
    entropy, surprise = np.array([(hour.entropy_bits, hour.surprise_bits) for hour in hours], float)[full].T
    bits.plot(times[full], entropy, "o", ms=3.5, color=BLUE, label="Entropy")
    if baseline := analysis.baseline:
        bits.plot(times[full], surprise, "o", ms=3.5, color=COLOURS[4], label="Surprise")
        for axes in (rate, bits):
            axes.axvspan(local(baseline.start_time), local(baseline.end_time), color="#eeeeee", zorder=0)
    for change in analysis.changes or []:
        bits.axvline(local(change.time), color=RED, lw=1)
    bits.set(ylabel="Bits per syllable", xlim=(times[0] - margin, times[-1] + margin))
    bits.legend(loc="lower left", bbox_to_anchor=(0, 0.97), ncols=2)
    return figure


def _names(analysis: Analysis, length: int) -> dict[str, str]:
    return dict(zip(analysis.labels, short_names(analysis.labels, length), strict=True))


def _colours(labels: list[str], usual: dict[str, str]) -> dict[str, str]:
    """Gives each of a plot's first labels its usual colour, unless another label has taken that."""
    colour: dict[str, str] = {}
    for label in labels[: len(COLOURS)]:
        colour[label] = next(c for c in (usual[label], *COLOURS) if c not in colour.values())
    return colour


def _usual_colours(analysis: Analysis) -> dict[str, str]:
    """A label has one colour throughout, and as far as possible not that of a label that it competes with."""
    rivals = [common_branches(point) for point in analysis.overall.branch_points]
    colour: dict[str, str] = {}
    for label in dict.fromkeys(label for labels in rivals for label in labels):
        taken = [colour.get(rival) for labels in rivals if label in labels for rival in labels]
        colour[label] = min(
            (taken.count(c), [*colour.values()].count(c), n, c) for n, c in enumerate(COLOURS)
        )[-1]
    return colour
