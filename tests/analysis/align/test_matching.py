"""Pairing pulses, and the map between the clocks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neural_recorder import NeuralRecorder, random_pulses, spoil

from songbox.analysis.align.fitting import fit_clocks
from songbox.analysis.align.matching import AmbiguousError, MismatchError, match_pulses

seeds = st.integers(0, 10**6)
# From one sample to a minute, with many near the error that is allowed.
losses_s = st.one_of(st.integers(1, 12).map(lambda samples: samples / 30_000), st.floats(0.001, 60))


def errors(own, neural, own_probes, neural_probes):
    """Of the probes that are mapped, and the share of those."""
    pairs = match_pulses(own, neural, 1e-3)
    clocks = fit_clocks(own[pairs.own], neural[pairs.neural], np.zeros(len(pairs.own), int), 1e-4)
    is_mapped = clocks.intervals(clocks.own, own_probes) >= 0
    found = np.interp(own_probes, clocks.own, clocks.neural)
    return np.abs(found - neural_probes)[is_mapped], is_mapped.mean()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    seed=seeds,
    ppm=st.sampled_from([-100, 0, 100, 400]),
    rate=st.sampled_from([20_000, 30_000]),
    missing=st.sampled_from([0, 0.2]),
    spurious=st.sampled_from([0, 0.1]),
    own_loss_s=losses_s,
    neural_loss_s=losses_s,
)
def test_no_time_is_off_by_a_tenth_of_a_millisecond(
    seed, ppm, rate, missing, spurious, own_loss_s, neural_loss_s
):
    """Neither recording shows its gap."""
    rng = np.random.default_rng(seed)
    true_s, probes = random_pulses(rng, 1200), np.arange(100, 1100, 0.1)
    card = NeuralRecorder(32_000, 0, 0, drops=((rng.uniform(200, 500), own_loss_s),))
    recorder = NeuralRecorder(rate, ppm, drops=((rng.uniform(600, 900), neural_loss_s),))
    own = np.unique(card.digital_samples(spoil(rng, true_s, missing, spurious)) - 0.5) / 32_000
    neural = np.unique(recorder.digital_samples(spoil(rng, true_s[100:-100], missing, spurious))) / rate
    probes = probes[np.isfinite(card.times(probes))]
    # A probe in a drop of under 0.1 ms is as good as at its edge.
    neural_probes = np.nan_to_num(recorder.times(probes), nan=recorder.drops[0][0])
    off, share = errors(own, neural, card.times(probes), neural_probes)
    assert off.max() < 1e-4
    assert share > 0.97 - neural_loss_s / 900


@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=seeds, step_s=st.sampled_from([1e-6, 0.001, 0.05, 0.1]))
def test_another_session_never_matches_even_if_intervals_have_few_lengths(seed, step_s):
    rng = np.random.default_rng(seed)
    own, neural = (np.cumsum(np.round(rng.uniform(0.3, 1.3, n) / step_s) * step_s) for n in (10_000, 1000))
    assert match_pulses(own, neural, 1e-3) is None
    pairs = match_pulses(own, own[5000:5100] - 77, 1e-3)
    assert (pairs.own.tolist(), pairs.neural.tolist()) == (list(range(5000, 5100)), list(range(100)))


@pytest.mark.parametrize("interval_s", [(0.05, 0.2), (0.5, 9.5)])
def test_pulses_may_be_fast_or_slow_and_absent_for_a_while(interval_s):
    recorder, true_s = NeuralRecorder(), random_pulses(np.random.default_rng(1), 1500, interval_s)
    heard = true_s[(np.abs(true_s - 400) > 10) & (np.abs(true_s - 1000) > 100)]
    neural, probes = recorder.digital_samples(heard) / 30_000, np.arange(20, 880.0)
    off, share = errors(true_s, neural, probes, recorder.times(probes))
    assert off.max() < 1e-4
    assert share == 1
    assert errors(true_s, neural, np.arange(900, 1100.0), 0)[1] == 0


def test_a_few_dropped_samples_cannot_hide_where_pulses_are_absent():
    starts_s, probes = np.arange(200, 3500, 300), np.arange(0, 3600, 0.5)
    for seed in range(6):
        rng = np.random.default_rng(seed)
        recorder = NeuralRecorder(drops=tuple((start_s + 2, 4 / 30_000) for start_s in starts_s))
        true_s = random_pulses(rng, 3600)
        heard = true_s[(true_s - 200) % 300 > (27, 55)[seed % 2]]
        own, neural = np.rint(32_000 * true_s) / 32_000, recorder.digital_samples(heard) / 30_000
        off, _ = errors(own, neural, probes, recorder.times(probes))
        assert off.max() < 1e-4


def test_a_pattern_that_comes_twice_or_out_of_order_is_refused():
    once = random_pulses(np.random.default_rng(0), 100)
    twice = np.concatenate([once, once + 500])
    for own, neural in ((twice, once), (once, twice)):
        with pytest.raises(AmbiguousError):
            match_pulses(own, neural, 1e-3)
    with pytest.raises(MismatchError, match="another order"):
        match_pulses(once, np.concatenate([once[70:], once[:70] + 500]), 1e-3)
