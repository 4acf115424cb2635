"""Each statistic beside a plain computation from its definition, and its rate of false positives."""

import itertools
import math

import neurons
import numpy as np
import pytest
from scipy import stats

from songbox.analysis.spikes import regression
from songbox.analysis.spikes.regression import can_regress, regress_heard, regress_sung
from songbox.analysis.spikes.responses import d_prime, t_test
from songbox.analysis.spikes.timing import timing
from songbox.grammar.bouts import Song

TAU_S = 0.15
SUNG, SUNG_S = neurons.sing(12)
SEGMENTS = SUNG[0][2]
PLAYED = [("forward", 5.0 + 8 * trial, SEGMENTS) for trial in range(10)]
ONSETS_S = np.array([onset_s for _, onset_s, _ in PLAYED])


def song(segments, origin_s=0.0):
    onsets_s, offsets_s, labels = zip(*segments, strict=True)
    return Song(labels, np.add(onsets_s, origin_s).tolist(), np.add(offsets_s, origin_s).tolist())


def plain_rows(segments, times_s, origins_s):
    """The mean traces, found by sampling them, and the rate of each interval."""
    edges_s = [onset_s for onset_s, _, _ in segments] + [segments[-1][1] + 0.1]
    for start_s, end_s in [(-0.1, 0), *itertools.pairwise(edges_s)]:
        samples_s = start_s + (np.arange(200) + 0.5) / 200 * (end_s - start_s)
        traces = dict.fromkeys("abcdefg", 0.0)
        for onset_s, _, label in segments:
            traces[label] += np.exp((onset_s - samples_s) / TAU_S).mean() * (onset_s <= start_s)
        count = np.mean([((t + start_s <= times_s) & (times_s < t + end_s)).sum() for t in origins_s])
        yield [1, *traces.values(), count / (end_s - start_s)]


def test_d_prime_and_the_t_test():
    first, second = np.array([1.0, 2, 6]), np.array([0.0, 2])
    assert d_prime(first, second) == pytest.approx(2 * (3 - 1) / math.sqrt(7 + 2))
    assert t_test(first) == pytest.approx(stats.ttest_1samp(first, 0).pvalue)
    steady, silent = np.array([5, 5 + 1e-12]), np.zeros(2)
    assert (d_prime(steady, silent), d_prime(silent, steady), t_test(steady)) == (math.inf, -math.inf, 0)
    assert (
        d_prime(silent, silent) is t_test(silent) is d_prime(first[:1], second) is t_test(first[:1]) is None
    )


def test_timing_is_the_mean_correlation_and_its_z_is_against_shifts():
    random = np.random.default_rng(0)
    trials = [np.sort([*random.uniform(0.1, 0.9, 6), random.normal(0.4, 0.004)]) for _ in range(6)]
    distances_s = np.arange(0, 1, 0.001) - np.array(trials)[..., None]
    rates = (0.5 ** ((distances_s / 0.010) ** 2)).sum(axis=1)

    def correlation(shifts):
        shifted = [np.roll(rate, shift) for rate, shift in zip(rates, shifts, strict=True)]
        return np.corrcoef(shifted)[np.triu_indices(6, 1)].mean()

    observed, null = correlation([0] * 6), list(map(correlation, random.integers(1000, size=(500, 6))))
    times_s = np.concatenate([3 * number + own for number, own in enumerate(trials)])
    found = timing(times_s, 3.0 * np.arange(7), 1.0, seed=0)  # The seventh trial is silent.
    assert (found.correlation, found.trials) == (pytest.approx(observed, abs=1e-4), 6)
    assert found.z == pytest.approx((observed - np.mean(null)) / np.std(null), rel=0.1)
    assert timing(times_s[:7], 3.0 * np.arange(7), 1.0, seed=0) is None


@pytest.mark.parametrize("is_sung", [False, True])
def test_the_regression_is_least_squares_on_the_mean_traces(is_sung):
    sounds = SUNG[:4] if is_sung else PLAYED
    times_s = neurons.history({"c": 30, "e": 60}, TAU_S)(sounds, 90, np.random.default_rng(0))
    units = [times_s, np.array([])]
    if is_sung:
        rows = [row for _, onset_s, own in sounds for row in plain_rows(own, times_s, [onset_s])]
        found, silent = regress_sung(units, [song(own, t) for _, t, own in sounds], TAU_S, seed=0)
    else:
        rows = list(plain_rows(SEGMENTS, times_s, ONSETS_S))
        found, silent = regress_heard(units, song(SEGMENTS), ONSETS_S, TAU_S, seed=0)
    traces, rates_hz = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    weights = np.linalg.lstsq(traces, rates_hz)[0]
    assert found.r_squared == pytest.approx(1 - np.var(rates_hz - traces @ weights) / np.var(rates_hz), 1e-4)
    assert [found.intercept_hz, *found.weights_hz.values()] == pytest.approx(weights, abs=0.01)
    assert found.p < 0.001 and silent is None


def test_the_shuffle_test_agrees_with_shuffling_the_rates():
    random = np.random.default_rng(3)
    times_s = neurons.poisson()(PLAYED, 90, random)
    rows = np.array(list(plain_rows(SEGMENTS, times_s, ONSETS_S)))
    rates_hz = np.column_stack([rows[:, -1], *(random.permutation(rows[:, -1]) for _ in range(3000))])
    errors = np.var(rates_hz - rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rates_hz)[0], axis=0)
    [found] = regress_heard([times_s], song(SEGMENTS), ONSETS_S, TAU_S, seed=0)
    assert found.p_shuffle == pytest.approx(np.mean(errors <= errors[0]), abs=0.03)


def test_a_song_without_repeated_classes_has_no_regression():
    def songs(labels):
        return [song([(place, place + 0.5, label) for place, label in enumerate(labels)])]

    assert can_regress(songs("abcab")) and not can_regress(songs("abc?a")) and not can_regress([])


@pytest.mark.slow
def test_units_without_the_tuning_are_rarely_significant(monkeypatch):
    """The bound is 5% of 120 units, and three standard deviations more. The shuffle alone breaks it."""
    monkeypatch.setattr(regression, "SHUFFLES", 300)
    songs, random = [song(own, onset_s) for _, onset_s, own in SUNG], np.random.default_rng(0)
    for neuron in (neurons.poisson(), neurons.drifting(), neurons.bursty(), neurons.driven({"forward": 20})):
        units = [neuron(PLAYED, 90, random) for _ in range(120)]
        heard = regress_heard(units, song(SEGMENTS), ONSETS_S, TAU_S, 0)
        timings = [timing(times_s, ONSETS_S, 1.0, 0) for times_s in units]
        sung = regress_sung([neuron(SUNG, SUNG_S, random) for _ in range(120)], songs, TAU_S, 0)
        for results in (heard, timings, sung):
            assert sum(own.p < 0.05 for own in results if own) <= 13
    assert min(sum(own.p_shuffle < 0.05 for own in results) for results in (heard, sung)) > 13
