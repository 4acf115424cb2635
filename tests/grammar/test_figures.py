import random

import msgspec
import numpy as np
import pytest
from known_grammars import days_of_song

from songbox.grammar.baseline import fit_baseline
from songbox.grammar.counts import Counts, tally
from songbox.grammar.figures import figures


def test_figures_of_a_window():
    result = figures(Counts(3, {"a": {"b": 10, "c": 30}, "b": {"a": 40}}, {"a": {1: 1, 4: 2}}), 1800)
    assert (result.bouts_per_hour, result.syllables_per_hour, result.repeats[0].mean_length) == (6, 160, 3)
    (point,) = result.branch_points
    assert (point.entropy_bits, result.entropy_bits) == pytest.approx((0.8113, 0.4056), abs=1e-4)
    assert msgspec.structs.astuple(point.branches[1])[1:] == pytest.approx(
        (10, 0.25, 0.1419, 0.4019), abs=1e-4
    )
    assert figures(Counts()).entropy_bits is None


@pytest.mark.parametrize(("chance", "visits"), [(0.5, 50), (0.3, 30), (0.15, 150)])
def test_intervals_have_their_stated_coverage(chance, visits):
    dice, covered = random.Random(0), []
    for _ in range(600):
        hits = sum(dice.random() < chance for _ in range(visits))
        window = figures(Counts(following={"f": {"a": hits, "d": visits - hits}}))
        branches = (b for p in window.branch_points if p.context == "f" for b in p.branches if b.label == "a")
        covered += [branch.low <= chance <= branch.high for branch in branches]
    assert len(covered) > 590 and 0.92 < np.mean(covered) < 0.98


def test_surprise_rises_with_the_distance_from_the_baseline():
    baseline = fit_baseline(days_of_song(2))
    same, moved = (
        figures(tally(baseline.tree, days_of_song(1, lambda *_, p=p: p, seed=1)), baseline=baseline)
        for p in (0.5, 1)
    )
    assert same.surprise_bits == pytest.approx(6 / 31, abs=0.01) and same.divergence_bits < 0.01
    assert moved.divergence_bits == pytest.approx(6 / 31, abs=0.03)
    assert [(b.label, b.probability) for b in moved.branch_points[0].branches] == [("a", 1), ("d", 0)]
