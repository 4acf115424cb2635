"""The figure that shows all units together."""

import numpy as np
from matplotlib.figure import Figure

from songbox.analysis.display import short_names
from songbox.analysis.report.style import BLUE, GREY, RED, WIDTH
from songbox.analysis.spikes.heard import ALPHA, MIN_D_PRIME, PlaybackAnalysis
from songbox.analysis.spikes.summary import D_PRIME
from songbox.analysis.spikes.sung import SingingAnalysis

MAX_STIMULI = 24


def overview(result: PlaybackAnalysis | SingingAnalysis) -> Figure | None:
    """A point for each unit, in a row for each stimulus."""
    if isinstance(result, SingingAnalysis):
        fits = [unit.history for unit in result.units.values() if unit.history]
        points = {"History R²": {"Song": [(fit.r_squared, fit.p < ALPHA) for fit in fits]}}
    else:
        names, units = [stimulus.name for stimulus in result.stimuli[:MAX_STIMULI]], result.units.values()
        responses = {name: [unit.stimuli[name] for unit in units if name in unit.stimuli] for name in names}
        points = {
            "Response (Hz)": {
                name: [(r.response_hz, r.p is not None and r.p < ALPHA) for r in own]
                for name, own in responses.items()
            },
            D_PRIME: {
                name: [
                    (d, bool(unit.selective)) for unit in units if (d := unit.d_prime.get(name)) is not None
                ]
                for name in names
            },
            "Timing z": {
                name: [(r.timing.z, r.timing.p < ALPHA) for r in own if r.timing and r.timing.z is not None]
                for name, own in responses.items()
            },
            "History R²": {
                name: [(r.history.r_squared, r.history.p < ALPHA) for r in own if r.history]
                for name, own in responses.items()
            },
        }
    if not (points := {title: rows for title, rows in points.items() if any(rows.values())}):
        return None
    names = list(next(iter(points.values())))
    if isinstance(result, PlaybackAnalysis):
        names = [result.titles[name] for name in names]
    figure, random = Figure((WIDTH, 0.9 + 0.55 * len(names))), np.random.default_rng(0)
    panels = figure.subplots(1, len(points), sharey=True, squeeze=False)[0]
    for axes, (title, rows) in zip(panels, points.items(), strict=True):
        values, marked, places = np.array([(*p, row) for row, own in enumerate(rows.values()) for p in own]).T
        places += random.uniform(-0.3, 0.3, len(places))
        for is_marked, colour in enumerate((GREY, RED if title == D_PRIME else BLUE)):
            chosen = marked == is_marked
            fill = colour if is_marked else "none"
            axes.plot(values[chosen], places[chosen], "o", ms=4, mew=0.6, alpha=0.7, color=colour, mfc=fill)
        axes.axvline(MIN_D_PRIME * (title == D_PRIME), color=GREY, lw=0.8, ls=":")
        axes.set_xlabel(title)
    panels[0].set_yticks(range(len(names)), short_names(names))
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    return figure
