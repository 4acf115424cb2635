"""Draws the automaton: states in the order sung, with skips ahead above them and returns below."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from songbox.analysis.report.plots import BLUE, GREY, short
from songbox.analysis.summary import chunk_name
from songbox.analysis.whole import Analysis

MAX_STATES = 60
# In inches.
GAP, HALF_HEIGHT, LETTER, LANE, MARGIN = 0.62, 0.22, 0.135, 0.3, 0.25


def syntax_diagram(analysis: Analysis) -> Figure | None:
    automaton = analysis.automaton
    if not 0 < len(automaton.states) <= MAX_STATES:
        return None
    end = len(automaton.states) + 1
    edges = {
        (0 if t.source is None else t.source + 1, end if t.target is None else t.target + 1): t.probability
        for t in automaton.transitions
    }
    names = ["start", *(short(chunk_name(state, analysis.labels), 40) for state in automaton.states)]
    names += ["end"] * any(target == end for _, target in edges)
    arcs = sorted((edge for edge in edges if edge[1] != edge[0] + 1), key=lambda e: abs(e[1] - e[0]))
    sides = {1: [(a, b) for a, b in arcs if b >= a], -1: [(a, b) for a, b in arcs if b < a]}
    busiest = [
        max(sum(own.count(state) for own in side) for side in sides.values()) for state in range(end + 1)
    ]
    widths = np.array(
        [max(LETTER * len(name) + 0.36, 0.17 * busiest[n] + 0.17) for n, name in enumerate(names)]
    )
    lefts = np.cumsum(widths + GAP) - widths - GAP

    figure = Figure()
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    for place, (name, left, width) in enumerate(zip(names, lefts, widths, strict=True)):
        sung = 0 < place < end
        corner, size = (left + 0.1, 0.1 - HALF_HEIGHT), (width - 0.2, 2 * HALF_HEIGHT - 0.2)
        fill, line = ("#e3eff8", BLUE) if sung else ("white", GREY)
        axes.add_patch(FancyBboxPatch(corner, *size, boxstyle="round,pad=0.1", fc=fill, ec=line, lw=1.5))
        font = {"size": 15, "weight": "bold"} if sung else {"size": 12, "color": GREY}
        axes.text(left + width / 2, 0, name, font, ha="center", va="center_baseline")
        if chance := edges.get((place, place + 1)):
            _arrow(axes, Path([(left + width, 0), (lefts[place + 1], 0)]), chance)
            axes.text(left + width + GAP / 2 - 0.03, 0.09, f"{chance:.2f}", ha="center", va="bottom")

    reach = {}
    for side, own in sides.items():
        feet = _feet(own, lefts.tolist(), widths.tolist())
        lanes: list[tuple[float, float, int]] = []
        for edge in own:  # short arcs first, so that long ones pass over them
            start, stop = feet[edge, 0], feet[edge, 1]
            low, high = sorted((start, stop))
            lane = 1 + max((n for left, right, n in lanes if left < high and low < right), default=0)
            lanes.append((low, high, lane))
            top = side * (HALF_HEIGHT + 0.08 + lane * LANE)
            _arrow(axes, _arch(start, stop, side * HALF_HEIGHT, top), edges[edge])
            box = {"fc": "white", "ec": "none", "pad": 1}
            lift = 0.12 * (edge[0] == edge[1])
            axes.text((low + high) / 2, top + lift, f"{edges[edge]:.2f}", ha="center", va="center", bbox=box)
        reach[side] = HALF_HEIGHT + 0.08 + LANE * max((n for *_, n in lanes), default=0) + MARGIN
    right = lefts[-1] + widths[-1] + MARGIN
    axes.set(xlim=(-MARGIN, right), ylim=(-reach[-1], reach[1]))
    figure.set_size_inches(right + MARGIN, reach[1] + reach[-1])
    return figure


def _feet(
    arcs: list[tuple[int, int]], lefts: list[float], widths: list[float]
) -> dict[tuple[tuple[int, int], int], float]:
    """Where each end of each arc meets its box, ordered so that arcs from one box do not cross."""
    feet = {}
    for state, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        ends = sorted(
            (np.sign(edge[1 - end] - state), -edge[1 - end], end, edge)
            for edge in arcs
            for end in (0, 1)
            if edge[end] == state
        )
        for rank, (_, _, end, edge) in enumerate(ends, 1):
            feet[edge, end] = left + width * rank / (len(ends) + 1)
    return feet


def _arch(start: float, stop: float, foot: float, top: float) -> Path:
    run = np.clip((stop - start) / 2, -0.2, 0.2)
    shoulder = top - np.sign(top) * 0.17
    points = [(start, foot), (start, shoulder), (start, top), (start + run, top)]
    points += [(stop - run, top), (stop, top), (stop, shoulder), (stop, foot)]
    line, curve = Path.LINETO, Path.CURVE3
    return Path(points, [Path.MOVETO, line, curve, curve, line, curve, curve, line])


def _arrow(axes: Axes, path: Path, chance: float) -> None:
    width = 0.7 + 2.3 * chance
    axes.add_patch(FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=13, lw=width, color="#444"))
