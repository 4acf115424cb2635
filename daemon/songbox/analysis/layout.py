"""Lays out the automaton: states in the order sung, with skips ahead above them and returns below."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from songbox.analysis.automaton import Automaton
from songbox.analysis.legible import short
from songbox.analysis.summary import are_letters, chunk_name

MAX_STATES = 60
GAP, HALF_HEIGHT, LETTER, LANE, MARGIN = 0.62, 0.22, 0.135, 0.3, 0.25

Point = tuple[float, float]


class Node(Struct, frozen=True):
    """A chunk of syllables, or else a song's start or end."""

    name: str
    left: float
    width: float
    is_sung: bool


class Arrow(Struct, frozen=True):
    """Two points are a line. Eight are an arch: a line, a quadratic curve, a line, a curve and a line."""

    points: list[Point]
    probability: float
    text_at: Point


class Layout(Struct, frozen=True):
    """In inches, with y upward from the middle of the nodes."""

    nodes: list[Node]
    arrows: list[Arrow]
    left: float
    right: float
    bottom: float
    top: float
    is_lettered: bool
    """Whether each letter of a name is a label."""
    half_height: float = HALF_HEIGHT


def lay_out(automaton: Automaton, labels: Sequence[str]) -> Layout | None:
    """None if there are no states, or too many to read."""
    if not 0 < len(automaton.states) <= MAX_STATES:
        return None
    end = len(automaton.states) + 1
    edges = {
        (0 if t.source is None else t.source + 1, end if t.target is None else t.target + 1): t.probability
        for t in automaton.transitions
    }
    names = ["start", *(short(chunk_name(state, labels), 40) for state in automaton.states)]
    names += ["end"] * any(target == end for _, target in edges)
    arcs = sorted((edge for edge in edges if edge[1] != edge[0] + 1), key=lambda e: abs(e[1] - e[0]))
    sides = {1: [(a, b) for a, b in arcs if b >= a], -1: [(a, b) for a, b in arcs if b < a]}
    busiest = [
        max(sum(own.count(state) for own in side) for side in sides.values()) for state in range(end + 1)
    ]
    widths = [max(LETTER * len(name) + 0.36, 0.17 * busiest[n] + 0.17) for n, name in enumerate(names)]
    lefts = [sum(widths[:place]) + GAP * place for place in range(len(names))]

    nodes, arrows = [], []
    for place, (name, left, width) in enumerate(zip(names, lefts, widths, strict=True)):
        nodes.append(Node(name, left, width, 0 < place < end))
        if chance := edges.get((place, place + 1)):
            line = [(left + width, 0.0), (lefts[place + 1], 0.0)]
            arrows.append(Arrow(line, chance, (left + width + GAP / 2 - 0.03, 0.18)))

    reach = {}
    for side, own in sides.items():
        feet = _feet(own, lefts, widths)
        lanes: list[tuple[float, float, int]] = []
        for edge in own:  # short arcs first, so that long ones pass over them
            start, stop = feet[edge, 0], feet[edge, 1]
            low, high = sorted((start, stop))
            lane = 1 + max((n for left, right, n in lanes if left < high and low < right), default=0)
            lanes.append((low, high, lane))
            top = side * (HALF_HEIGHT + 0.08 + lane * LANE)
            text_at = ((low + high) / 2, top + 0.12 * (edge[0] == edge[1]))
            arrows.append(Arrow(_arch(start, stop, side * HALF_HEIGHT, top), edges[edge], text_at))
        reach[side] = HALF_HEIGHT + 0.08 + LANE * max((n for *_, n in lanes), default=0) + MARGIN
    right = lefts[-1] + widths[-1] + MARGIN
    return Layout(nodes, arrows, -MARGIN, right, -reach[-1], reach[1], are_letters(labels))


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


def _arch(start: float, stop: float, foot: float, top: float) -> list[Point]:
    run = min(max((stop - start) / 2, -0.2), 0.2)
    shoulder = top - 0.17 if top > 0 else top + 0.17
    rise = [(start, foot), (start, shoulder), (start, top), (start + run, top)]
    return [*rise, (stop - run, top), (stop, top), (stop, shoulder), (stop, foot)]
