"""The acoustic report's charts of an experiment: the learning curve, and a branch over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from songbox.analysis.acoustic.arrays import Floats
from songbox.analysis.acoustic.branches import ALL, KINDS, BranchAnalysis
from songbox.analysis.acoustic.learning import EVERY_RENDITION, WITHOUT_NOISE, LearningAnalysis, LearningCurve
from songbox.analysis.acoustic.periods import DAY, local_seconds
from songbox.analysis.acoustic.targets import TRAINING
from songbox.analysis.display import short_names
from songbox.analysis.report.style import BLUE, COLOURS, GREEN, GREY, MARKERS, RED, WIDTH
from songbox.analysis.report.time_axes import day_axis, plot_band, plot_estimates, with_gaps

KIND_COLOURS = dict(zip(KINDS, (GREY, BLUE, RED, COLOURS[4], GREEN, COLOURS[3], BLUE), strict=True))
KIND_MARKERS = dict(zip(KINDS, f"{MARKERS}o", strict=True))
MANY_POINTS = 30
MIN_NAMED_SHARE = 0.06  # A phase that takes less of the axis has no room for its name.


def learning_curve(learning: LearningAnalysis, curve: LearningCurve) -> Figure:
    figure = Figure((WIDTH, 5.6))
    figure.set_layout_engine("constrained", rect=(0, 0, 0.98, 1))  # The outer axis needs a margin.
    pitch, share = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    x, periods = _dates(curve.times), curve.periods
    every, spared = curve.samples[EVERY_RENDITION], curve.samples[WITHOUT_NOISE]
    plot_band(pitch, x, periods, every.mean.value, every.sd.value, BLUE)
    pitch.axhline(learning.baseline_hz, color=GREY, lw=1, ls=":", label="Baseline")
    for name, hz in (("above", curve.above_hz), ("below", curve.below_hz)):
        if np.isfinite(hz).any():
            label = f"Threshold (triggers {name})"
            pitch.plot(
                *with_gaps(periods, x, hz),
                "_--",
                ms=4 if len(x) > MANY_POINTS else 10,
                lw=1.2,
                color=RED,
                label=label,
            )
    plot_estimates(pitch, x, periods, every.mean.interval(), color=BLUE, label="All renditions", zorder=3)
    if curve.has_enough_catch_trials:
        limits, aside = pitch.get_ylim(), min(np.ptp(x) / 120, curve.step.seconds / DAY.seconds / 4)
        line = {"color": GREEN, "mfc": "white", "ms": 4.5, "label": "Trials without noise"}
        # Without feedback the two samples are one, and many points twice over would be hard to read.
        is_drawn = (curve.feedback_share > 0) | (len(x) <= MANY_POINTS)
        plot_estimates(pitch, x + aside, periods, np.where(is_drawn, spared.mean.interval(), np.nan), **line)
        pitch.set_ylim(limits)  # A few catch trials give an interval that would flatten the curve.
    pitch.set_ylabel("Pitch (Hz)")
    _add_units(pitch, learning)
    plot_estimates(share, x, periods, curve.trigger_share, color=RED, label="Triggers", clip_on=False)
    share.plot(
        *with_gaps(periods, x, curve.feedback_share),
        ".-",
        lw=1,
        color=GREY,
        label="Given feedback",
        clip_on=False,
    )
    share.set(ylabel="Share", ylim=(0, 1))
    share.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)
    figure.legend(*pitch.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    first, last = _dates(learning.renditions.times[[0, -1]])
    _date_axis(share, first, last)
    for phase in learning.renditions.phases:
        start, end = _dates(np.array([phase.start_time, phase.end_time]))
        for axes in (pitch, share) if phase.name == TRAINING else ():
            axes.axvspan(start, end, color="#f0f0f0", zorder=0)
        if end - start >= MIN_NAMED_SHARE * (last - first):
            place = pitch.get_xaxis_transform()
            pitch.text(
                (start + end) / 2, 1.01, phase.name, ha="center", va="bottom", weight="bold", transform=place
            )
    return figure


def branch_course(branch: BranchAnalysis) -> Figure | None:
    """A panel for each next label, and in it a line for each kind of bout."""
    if not branch.step:
        return None
    figure = Figure((WIDTH, 0.8 + 2 * len(branch.next_labels)))
    panels = figure.subplots(len(branch.next_labels), sharex=True, squeeze=False)[:, 0]
    timed = [own for own in branch.courses if len(own.periods)]
    dates = np.concatenate([[], *(_dates(own.times) for own in timed)])
    if not len(dates):
        return None
    for way, (axes, name) in enumerate(zip(panels, short_names(branch.next_labels, 40), strict=True)):
        for own in timed:
            line = {
                "color": KIND_COLOURS[own.kind],
                "marker": KIND_MARKERS[own.kind],
                "ms": 5,
                "clip_on": False,
            }
            plot_estimates(
                axes, _dates(own.times), own.periods, own.period_probabilities[way], label=own.kind, **line
            )
        axes.set_title(f"Next is {name}", loc="left", weight="bold")
        axes.set(ylim=(0, 1), ylabel="Probability")
    _date_axis(panels[-1], dates.min(), dates.max())
    if [own.kind for own in timed] != [ALL]:
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def _dates(times: Floats) -> Floats:
    """Matplotlib's dates are days since 1970, and these are by the local clock."""
    return local_seconds(times) / DAY.seconds


def _date_axis(axes: Axes, first: float, last: float) -> None:
    margin = max((last - first) / 30, 5 / DAY.seconds)
    if last - first > 1:
        day_axis(axes, first // 1, last // 1, 10)
    else:
        axes.xaxis_date()
        axes.set_xlim(first - margin, last + margin)


def _add_units(axes: Axes, learning: LearningAnalysis) -> None:
    middle, sd = learning.baseline_hz, learning.baseline_sd_hz
    cents = (
        (lambda hz: learning.cents(np.maximum(hz, 1) - middle)),
        (lambda each: middle * 2 ** (each / 1200)),
    )
    axes.secondary_yaxis("right", cents).set_ylabel("Cents")
    if sd > 0:
        sds = (lambda hz: (hz - middle) / sd), (lambda each: middle + each * sd)
        axes.secondary_yaxis(1.1, sds).set_ylabel("Baseline SDs")
