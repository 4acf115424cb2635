"""The spectral features, on sounds with known values and beside Sound Analysis Tools."""

import math

import numpy as np
import pytest
from scipy.signal.windows import dpss

from songbox.acoustics.spectral import MARGIN_SAMPLES, WINDOW, dpss_tapers, spectral_features
from songbox.recordings.audio import read_audio

TIME_S = np.arange(16_000) / 32_000


def features(audio):
    return spectral_features(np.asarray(audio, np.float32), MARGIN_SAMPLES, len(audio) - MARGIN_SAMPLES)


def tone(hz, sweep_hz_per_s=0.0):
    return 0.1 * np.sin(2 * np.pi * (hz + sweep_hz_per_s * TIME_S / 2) * TIME_S)


def test_the_tapers_are_scipys():
    np.testing.assert_allclose(dpss_tapers(WINDOW, 1.5), dpss(WINDOW, 1.5, 2), atol=1e-6)


@pytest.mark.parametrize("hz", [1000, 3210, 9000])
def test_a_tone_has_its_frequency_little_entropy_and_no_modulation(hz):
    found = features(tone(hz))
    assert found.mean_frequency_hz == pytest.approx(hz, rel=0.005)
    assert found.wiener_entropy < -5 and found.frequency_modulation_deg < 2


def test_white_noise_has_the_values_that_theory_gives():
    found = features(np.random.default_rng(0).normal(0, 0.01 * math.sqrt(32 / 44.1), 160_000))
    # This is as dense as noise of 0.01 at 44.1 kHz, where the band has 96.5 bins.
    # The two tapers give independent Rayleigh amplitudes, and the power is the square of their sum.
    power = np.random.default_rng(1).rayleigh(0.01 / math.sqrt(2), (2, 10**5)).sum(axis=0) ** 2
    assert found.amplitude_db == pytest.approx(70 + 10 * math.log10(96.5 * power.mean()), abs=0.15)
    assert found.wiener_entropy == pytest.approx(np.log(power).mean() - np.log(power.mean()), abs=0.02)
    assert found.mean_frequency_hz == pytest.approx((380 + 11_025) / 2, rel=0.01)
    assert found.frequency_modulation_deg == pytest.approx(45, abs=5)


def test_only_the_amplitude_depends_on_the_gain():
    sound = tone(2000, 8000) + np.random.default_rng(0).normal(0, 0.003, len(TIME_S))
    loud, soft = features(sound), features(sound / 1000)
    assert loud.amplitude_db - soft.amplitude_db == pytest.approx(60, abs=1e-3)
    assert loud[1:] == pytest.approx(soft[1:], rel=1e-3)


def test_a_steeper_sweep_has_more_modulation_and_hum_adds_none():
    sweeps = [tone(1500, slope)[:3200] for slope in (0, 10_000, 30_000, 80_000)]
    angles = [features(sweep).frequency_modulation_deg for sweep in sweeps]
    assert min(np.diff(angles)) > 10
    assert features(sweeps[2] + tone(50)[:3200]).frequency_modulation_deg == pytest.approx(angles[2], abs=1)


def test_a_harmonic_stack_has_the_best_pitch():
    noise = np.random.default_rng(0).normal(0, 0.001, len(TIME_S))
    stack = sum(tone(640 * harmonic) for harmonic in range(1, 18))
    others = features(noise), features(tone(3000) + noise)
    assert features(stack + noise).goodness_of_pitch > 3 * max(each.goodness_of_pitch for each in others)


def test_digital_silence_is_left_out_and_windows_stay_in_the_audio():
    assert features(np.zeros(2000)) is None
    assert features(np.r_[tone(3000), np.zeros(16_000)]) == pytest.approx(
        features(tone(3000)), rel=0.03, abs=1
    )
    with pytest.raises(IndexError):
        spectral_features(np.ones(2000, np.float32), 0, 2000)


def test_it_agrees_with_sound_analysis_tools(shared):
    audio = read_audio(shared / "references/sat/simple.flac")
    table = np.genfromtxt(shared / "references/sat/simple.features.csv", delimiter=",", names=True)
    table["FM"] = np.degrees(table["FM"])
    table["amplitude"] -= 10 * math.log10(1024 / 400)  # It sums a spectrum that is padded to 1,024 points.
    ours, theirs = [], []
    for first in range(55, 1150, 55):
        ours.append(
            spectral_features(audio, *(round((at - 0.5) * 40 / 44.1 * 32) for at in (first, first + 55)))
        )
        names = "amplitude", "mean_frequency", "entropy", "goodness", "FM"
        theirs.append([table[name][first : first + 55].mean() for name in names])
    assert np.all(np.abs(np.subtract(ours, theirs)).mean(axis=0) < [0.25, 60, 0.1, 0.03, 5])


def test_a_recorders_dc_offset_changes_nothing():
    audio = 0.002 * np.sin(2 * np.pi * 3000 * TIME_S) + np.random.default_rng(0).normal(0, 1e-4, len(TIME_S))
    assert features(audio + 0.02) == pytest.approx(features(audio), rel=0.001)
