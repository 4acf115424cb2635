"""Finding sync pulses in a channel."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neural_recorder import barcodes, pulse_train, random_pulses
from scipy import signal

from songbox.acoustics.pulses import EdgeFinder, are_regular, pulse_onsets
from songbox.demo import synth

RATE = 32_000
SONG = synth.sing(0, 3, 1)[0][: 3 * RATE]


def edges_of(audio, block=8000):
    finder = EdgeFinder()
    return np.concatenate(
        [finder.add(audio[start : start + block].astype(np.float32)) for start in range(0, len(audio), block)]
    )


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    height=st.sampled_from([-0.9, -0.003, 0.003, 0.9]),
    width_s=st.sampled_from([0.001, 0.01, 0.15]),
    lowest_hz=st.sampled_from([2, 20, 150]),
    block=st.integers(2000, 70_000),
)
def test_onsets_are_found_to_a_tenth_of_a_sample_in_any_channel(seed, height, width_s, lowest_hz, block):
    rng = np.random.default_rng(seed)
    onsets_s = random_pulses(rng, 2.8, (0.17, 0.3))
    audio = pulse_train(onsets_s, 3, RATE, width_s, height)
    audio = signal.lfilter(*signal.butter(1, lowest_hz, "high", fs=RATE), audio)
    hum = np.sin(2 * np.pi * 50 * np.arange(len(audio)) / RATE)
    audio += abs(height) * (rng.normal(0, 0.005, len(audio)) + 0.2 * hum + 0.05 * SONG / SONG.max()) + 0.05
    # Until there are many pulses, wide ones may look like the gaps between them.
    *_, found = sorted(pulse_onsets(edges_of(audio, block)), key=lambda each: -each[0])
    assert found == pytest.approx(onsets_s * RATE, abs=0.1 if lowest_hz < 100 else 0.15)


def test_pulses_are_found_in_a_channel_that_is_filtered_for_spikes():
    onsets_s = random_pulses(np.random.default_rng(0), 2.8)
    audio = signal.lfilter(*signal.butter(2, 300, "high", fs=RATE), pulse_train(onsets_s, 3, RATE))
    assert pulse_onsets(edges_of(audio)) == [pytest.approx(onsets_s * RATE, abs=0.3)]


def test_noise_song_clicks_and_silence_have_no_edges():
    clicks = np.zeros(RATE)
    clicks[100::3000] = 1
    noise = np.random.default_rng(0).normal(0, 0.1, 20 * RATE)
    for audio in (noise, SONG, clicks, np.zeros(RATE), np.full(RATE, 0.3), np.zeros(10)):
        assert not len(edges_of(audio))


def test_faint_pulses_from_a_neighbouring_channel_are_left_out():
    rng = np.random.default_rng(0)
    own, other = random_pulses(rng, 9), random_pulses(rng, 9, (0.1, 0.3))
    audio = pulse_train(own, 10, RATE) + pulse_train(other, 10, RATE, height=0.01)
    assert pulse_onsets(edges_of(audio)) == [pytest.approx(own * RATE, abs=0.1)]


def test_a_line_that_toggles_at_random_gives_both_readings():
    places = np.cumsum(np.random.default_rng(0).uniform(100, 900, 60))
    rising, falling = pulse_onsets(np.column_stack([places, [1, -1] * 30]))
    assert (list(rising), list(falling)) == (list(places[::2]), list(places[1::2]))


def test_regular_pulses_are_known_even_with_many_missing():
    rng = np.random.default_rng(0)
    assert are_regular(np.flatnonzero(rng.random(300) < 0.7) + rng.normal(0, 1e-4, 1))
    assert not are_regular(np.cumsum(rng.integers(5, 16, 300) / 10))


def test_barcodes_are_regular_but_random_pulses_of_any_spread_are_not():
    rng = np.random.default_rng(0)
    for first in rng.integers(4000, size=20):
        assert are_regular(barcodes(first, 30)) and are_regular(barcodes(first * 999_983, 8, 32, 0.029, 31))
        for intervals in (rng.uniform(0.95, 1.05, 40), rng.exponential(0.5, 20), rng.uniform(0.3, 1, 10)):
            assert not are_regular(np.cumsum(intervals))
