"""A threshold follows a bird that learns, and stays where it is for one that does not."""

from datetime import datetime

import numpy as np
import pytest

from songbox.config import Target
from songbox.feedback.threshold import MIN_PITCHES, RenditionPitch, ThresholdFollower

MORNING = datetime(2026, 1, 5, 7).timestamp()


def scatter(count, seed=0):
    """In standard deviations. The five renditions of a bout are somewhat alike."""
    rng = np.random.default_rng(seed)
    return 0.92 * rng.normal(size=count) + 0.4 * rng.normal(size=count)[np.arange(count) // 5]


def train(values, baseline=0, a_day=50_000, shift="up", start_hz=None, **keys):
    """Returns whether each rendition under training triggered, and the thresholds."""
    follower = ThresholdFollower(Target("t", "a", (12, 28), shift=shift, **keys))
    thresholds, triggers = [start_hz], []
    for place, hz in enumerate(2000 * np.exp(0.02 * values)):
        if place >= baseline and (estimate := follower.propose(thresholds[-1])):
            thresholds.append(estimate.threshold_hz)
        if thresholds[-1]:
            triggers.append(hz < thresholds[-1] if shift == "up" else hz > thresholds[-1])
        day, of_day = divmod(place / a_day, 1)
        follower.add(
            RenditionPitch(
                MORNING + 86_400 * day + 14 * 3600 * of_day, hz, triggers[-1] if thresholds[-1] else None
            )
        )
    return np.array(triggers), list(filter(None, thresholds))


@pytest.mark.parametrize(("shift", "sign", "share"), [("up", 1, 0.7), ("down", -1, 0.7), ("up", 1, 0.4)])
def test_the_share_stays_near_the_one_asked_for_while_a_bird_learns(shift, sign, share):
    values = scatter(1000) + sign * 0.004 * np.arange(1000)
    triggers, thresholds = train(values, shift=shift, trigger_share=share)
    assert len(triggers) == 1000 - MIN_PITCHES
    assert triggers[200:].mean() == pytest.approx(share, abs=0.08)
    assert len(thresholds) > 5 and all(sign * np.diff(thresholds) > 0)


@pytest.mark.parametrize(("rate", "count", "a_day"), [(0.001, 1000, 1000), (0.015, 300, 50_000)])
def test_a_slow_or_a_fast_learner_is_followed_on_its_first_day_without_a_baseline(rate, count, a_day):
    runs = [train(scatter(count, seed) + rate * np.arange(count), a_day=a_day)[0] for seed in range(4)]
    assert np.mean([each[count // 2 :] for each in runs]) == pytest.approx(0.7, abs=0.06)


def test_chance_octave_jumps_and_odd_bouts_do_not_push_the_threshold_on():
    values = scatter(2000)
    values[::15] += np.log(2) / 0.02
    values[1000:1020] += 3
    triggers, thresholds = train(values, baseline=200)
    assert len(thresholds) <= 2 and triggers.mean() < 0.75


@pytest.mark.parametrize("cycle", [0.7, -0.7])
def test_after_a_day_of_baseline_the_daily_cycle_is_not_taken_for_learning(cycle):
    values = scatter(2400) - cycle * np.cos(2 * np.pi * np.arange(2400) / 600)
    assert 0.6 < train(values, baseline=600, a_day=600)[0][-1200:].mean() < 0.76


def test_a_surplus_of_triggers_does_not_hold_the_threshold_back_for_long():
    values = scatter(1200) + np.clip((np.arange(1200) - 700) / 50, 0, 6)
    assert train(values, start_hz=2100)[0][-50:].mean() > 0.5


def test_a_threshold_moves_back_only_if_it_may():
    values = scatter(600)
    assert train(values, start_hz=2200)[1] == [2200]
    for keys in ({"start_hz": 2200, "move_back": True}, {"start_hz": 1900}):
        assert train(values, **keys)[0][200:].mean() == pytest.approx(0.7, abs=0.1)


def test_a_reversed_direction_does_not_go_by_the_pitches_of_long_ago():
    values = scatter(1100) + np.clip((np.arange(1100) - 500) / 50, 0, 4)
    assert train(values, baseline=900, shift="down")[0].mean() == pytest.approx(0.7, abs=0.1)


def test_a_bird_that_always_has_the_same_pitch_has_one_threshold():
    assert train(np.zeros(200))[1] == [2000]
