"""Intervals that resample bouts."""

import numpy as np
import pytest

from songbox.analysis.acoustic.resampling import moment_sums, moments, proportion


def test_one_value_a_bout_gives_students_interval():
    values, none = np.array([3.0, 5, 4, 9, np.nan]), np.zeros(5, bool)
    found = moments(moment_sums(np.arange(5), values, none, none)[1])
    margin = 3.182446 * np.std(values[:4], ddof=1) / 2
    assert found.mean.interval()[:, 0] == pytest.approx([5.25, 5.25 - margin, 5.25 + margin])
    assert found.cv.value == pytest.approx(np.std(values[:4], ddof=1) / 5.25)


@pytest.mark.parametrize("bouts", [5, 40])
def test_intervals_hold_the_truth_when_bouts_differ(bouts):
    dice, groups = np.random.default_rng(0), np.repeat(np.arange(1000), bouts)
    lengths = dice.integers(3, 20, len(groups))
    bout_of = np.repeat(np.arange(len(groups)), lengths)
    values, none = dice.normal(size=len(groups))[bout_of] + dice.normal(size=len(bout_of)), bout_of < 0
    means = moments(moment_sums(bout_of, values, none, none)[1], groups).mean.interval()
    shares = proportion(np.array([dice.binomial(lengths, dice.beta(1.4, 0.6, len(groups))), lengths]), groups)
    for (_, lows, highs), truth in ((means, 0), (shares, 0.7)):
        assert 0.92 < np.mean((lows < truth) & (truth < highs)) < 0.98


def test_a_way_that_was_never_taken_may_still_exist():
    share, low, high = proportion(np.array([[0.0] * 30, [5] * 30]), np.zeros(30, int))[:, 0]
    assert (share, low) == (0, 0)
    assert 0.05 < high < 0.15
