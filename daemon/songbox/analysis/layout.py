"""Lays out the automaton: states in the order sung, with skips ahead on one side and returns on the other."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from msgspec import Struct

from songbox.analysis.automaton import Automaton, Edge
from songbox.analysis.display import are_letters, chunk_name, short_names

MAX_STATES = 60
GAP, HALF_HEIGHT, LETTER, LANE, MARGIN = 0.62, 0.22, 0.135, 0.3, 0.25
UPRIGHT_GAP, UPRIGHT_LANE = 0.42, 0.42
MAX_NAME = 80

Point = tuple[float, float]


class PlacedState(Struct, frozen=True):
    """A chunk of syllables, or else a song's start or end."""

    name: str
    left: float
    bottom: float
    width: float
    height: float
    is_chunk: bool


class Arrow(Struct, frozen=True):
    """Two points are a line. Eight are an arch: a line, a quadratic curve, a line, a curve and a line."""

    points: list[Point]
    probability: float
    text: str
    text_at: Point


class Layout(Struct, frozen=True):
    """Lengths are in inches, and y points upward."""

    nodes: list[PlacedState]
    arrows: list[Arrow]
    left: float
    right: float
    bottom: float
    top: float
    is_lettered: bool
    """Whether each letter of a name is a label."""


def lay_out(automaton: Automaton, labels: Sequence[str], upright: bool = False) -> Layout | None:
    """Goes from left to right, or if `upright` downward. Returns None for no states, or too many."""
    if not 0 < len(automaton.states) <= MAX_STATES:
        return None
    end = len(automaton.states) + 1
    edges = {
        (0 if t.source is None else t.source + 1, end if t.target is None else t.target + 1): t.probability
        for t in automaton.transitions
    }
    chunks = [chunk_name(state, labels) for state in automaton.states]
    names = ["start", *short_names(chunks, MAX_NAME), "end"]
    arcs = sorted((edge for edge in edges if edge[1] != edge[0] + 1), key=lambda e: abs(e[1] - e[0]))
    sides = {1: [(a, b) for a, b in arcs if b >= a], -1: [(a, b) for a, b in arcs if b < a]}
    busiest = [max(sum(own.count(n) for own in side) for side in sides.values()) for n in range(end + 1)]

    # Everything is placed as for a row, along it and across it. `on_page` turns it upright if need be.
    def on_page(along: float, across: float) -> Point:
        return (across, -along) if upright else (along, across)

    texts = [LETTER * len(name) + 0.36 for name in names]
    half = max(texts) / 2 if upright else HALF_HEIGHT
    gap, lane_width = (UPRIGHT_GAP, UPRIGHT_LANE) if upright else (GAP, LANE)
    least = [2 * HALF_HEIGHT] * len(names) if upright else texts
    widths = [max(own, 0.17 * anchors + 0.17) for own, anchors in zip(least, busiest, strict=True)]
    lefts = [sum(widths[:place]) + gap * place for place in range(len(names))]

    def arrow(edge: Edge, points: list[Point], text_at: Point) -> Arrow:
        text = f"{edges[edge]:.2f}" if edges[edge] >= 0.005 else "<0.01"
        return Arrow([on_page(*point) for point in points], edges[edge], text, on_page(*text_at))

    nodes, arrows = [], []
    for place, (name, left, width) in enumerate(zip(names, lefts, widths, strict=True)):
        box = (-half, -left - width, 2 * half, width) if upright else (left, -half, width, 2 * half)
        nodes.append(PlacedState(name, *box, 0 < place < end))
        if (place, place + 1) in edges:
            line = [(left + width, 0.0), (lefts[place + 1], 0.0)]
            text_at = (left + width + gap / 2 - 0.03, 0.28 if upright else 0.18)
            arrows.append(arrow((place, place + 1), line, text_at))

    reach = {}
    for side, own in sides.items():
        anchors = _anchors(own, lefts, widths)
        lanes: list[tuple[float, float, int]] = []
        for edge in own:  # Short arcs come first, so that long ones pass over them.
            start, stop = anchors[edge, 0], anchors[edge, 1]
            low, high = sorted((start, stop))
            inner = max((n for left, right, n in lanes if low < left and right < high), default=0)
            taken = {n for left, right, n in lanes if left < high and low < right}
            lane, is_loop = next(n for n in count(inner + 1) if n not in taken), edge[0] == edge[1]
            lanes.append((low, high, lane))
            if upright and is_loop:  # Its text stands beside it.
                lanes.append((low, high, lane + 1))
            top = side * (half + 0.08 + lane * lane_width)
            text_at = ((low + high) / 2, top + (0.24 if upright else 0.12) * is_loop)
            arrows.append(arrow(edge, _arch(start, stop, side * half, top), text_at))
        reach[side] = half + 0.08 + lane_width * max((n for *_, n in lanes), default=0) + MARGIN
    corners = on_page(-MARGIN, -reach[-1]), on_page(lefts[-1] + widths[-1] + MARGIN, reach[1])
    (left, right), (bottom, top) = (sorted(pair) for pair in zip(*corners, strict=True))
    return Layout(nodes, arrows, left, right, bottom, top, are_letters(labels))


def _anchors(arcs: list[Edge], lefts: list[float], widths: list[float]) -> dict[tuple[Edge, int], float]:
    """Where each end of each arc meets its box, ordered so that arcs from one box do not cross."""
    anchors = {}
    for state, (left, width) in enumerate(zip(lefts, widths, strict=True)):
        ends = sorted(
            (np.sign(edge[1 - end] - state), -edge[1 - end], end, edge)
            for edge in arcs
            for end in (0, 1)
            if edge[end] == state
        )
        for rank, (_, _, end, edge) in enumerate(ends, 1):
            anchors[edge, end] = left + width * rank / (len(ends) + 1)
    return anchors


def _arch(start: float, stop: float, base: float, top: float) -> list[Point]:
    run = min(max((stop - start) / 2, -0.2), 0.2)
    bend = top - 0.17 if top > 0 else top + 0.17
    rise = [(start, base), (start, bend), (start, top), (start + run, top)]
    return [*rise, (stop - run, top), (stop, top), (stop, bend), (stop, base)]
