"""The pitch of a window and of a syllable, and the harmonic series that keep it in one octave."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from songbox.acoustics.pitch import FULL_RANGE_HZ, measure_pitch, search_range, syllable_pitch
from songbox.acoustics.series import SeriesLearner
from songbox.acoustics.timing import find_onset
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import read_segments

SPECTRA = {
    "falling": lambda harmonics, _: 1 / harmonics,
    "weak fundamental": lambda harmonics, _: np.where(harmonics == 1, 0.03, 1 / harmonics),
    "no fundamental": lambda harmonics, _: (harmonics > 1) / harmonics,
    "nor second harmonic": lambda harmonics, _: (harmonics > 2) / harmonics,
    "weak odd harmonics": lambda harmonics, _: np.where(harmonics % 2, 0.25, 1) / harmonics,
    "one formant": lambda harmonics, hz: np.exp(-(((harmonics * hz - 3500) / 1500) ** 2)) + 0.05,
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize(("window_ms", "snr_db"), [(8, 20), (16, 10), (32, 10)])
def test_pitch_is_right_to_half_a_percent(spectrum, window_ms, snr_db):
    rng, time_s = np.random.default_rng(1), np.arange(32 * window_ms) / 32_000
    for hz in np.geomspace(450, 2700, 40):
        harmonics = np.arange(1, 11_000 // hz + 1)[:, None]
        waves = np.sin(2 * np.pi * hz * harmonics * time_s + rng.uniform(0, 7, harmonics.shape))
        stack = (SPECTRA[spectrum](harmonics, hz) * waves).sum(axis=0)
        sound = stack / stack.std() + rng.normal(0, 10 ** (-snr_db / 20), len(stack))
        assert measure_pitch(0.01 * sound.astype(np.float32), 400, 10_000) == pytest.approx(hz, rel=0.005)


@pytest.mark.parametrize(("low_hz", "high_hz"), [(1500, 2500), (600, 900), (5000, 8000)])
def test_a_pitch_never_falls_outside_its_range(low_hz, high_hz):
    tried_hz = np.outer([low_hz, high_hz], np.linspace(0.95, 1.05, 101)).ravel()
    whistles = (np.sin(2 * np.pi * hz * np.arange(512) / 32_000).astype(np.float32) for hz in tried_hz)
    found_hz = [hz for whistle in whistles if (hz := measure_pitch(whistle, low_hz, high_hz))]
    assert len(found_hz) > 80 and low_hz <= min(found_hz) and max(found_hz) <= high_hz


def test_a_whistle_has_a_pitch_and_noise_or_silence_has_none():
    for hz in np.geomspace(450, 9500, 40):
        whistle = np.sin(2 * np.pi * hz * np.arange(512) / 32_000).astype(np.float32)
        assert measure_pitch(whistle, 400, 10_000) == pytest.approx(hz, rel=0.005)
    for sound in (*np.random.default_rng(0).normal(0, 0.1, (50, 512)), np.zeros(512)):
        assert measure_pitch(sound.astype(np.float32), 400, 10_000) is None


ROOM = 1000


def syllable(*notes_hz, odd=1.0, ms=60, seed=0):
    """Returns audio, onset and offset. A note is a pitch, or a sweep's two. `odd` scales odd harmonics."""
    rng, length = np.random.default_rng(seed), 32 * ms // len(notes_hz)
    hz = np.concatenate([np.geomspace(*np.broadcast_to(note, 2), length) for note in notes_hz])
    numbers = np.arange(1, 7)[:, None]
    levels = np.where(numbers % 2, odd, 1) / numbers * (numbers * hz < 12_000)
    sound = (levels * np.sin(numbers * 2 * np.pi * np.cumsum(hz) / 32_000 + rng.uniform(0, 7, (6, 1)))).sum(0)
    fade = np.minimum(np.arange(len(hz)) / 160, 1)
    audio = np.pad(0.1 * sound * fade * fade[::-1], ROOM)
    return (audio + rng.normal(0, 0.001, len(audio))).astype(np.float32), ROOM, ROOM + len(hz)


def learn(syllables):
    learner = SeriesLearner()
    for each in syllables:
        learner.add("a", *each)
    return learner.series().get("a")


def test_a_syllables_pitch_is_that_of_its_middle():
    for hz in np.geomspace(450, 9000, 25):
        assert syllable_pitch(*syllable(hz), None) == pytest.approx(hz, rel=0.001)
    assert syllable_pitch(*syllable((3000, 1500)), None) == pytest.approx(np.sqrt(3000 * 1500), rel=0.01)


def test_the_series_prevents_jumps_and_does_not_pull_a_shifted_pitch():
    series = learn(syllable(1500, odd=0.02 if seed % 3 == 0 else 1, seed=seed) for seed in range(12))
    for hz in 1500 * np.array([0.8, 0.85, 0.99, 1, 1.01, 1.15, 1.25]):
        weak, plain = syllable(hz, odd=0.02), syllable(hz)
        assert syllable_pitch(*weak, None) == pytest.approx(2 * hz, rel=0.001)
        assert syllable_pitch(*weak, series) == pytest.approx(hz, rel=0.001)
        assert syllable_pitch(*plain, series) == pytest.approx(syllable_pitch(*plain, None), rel=1e-5)


def test_of_two_notes_the_syllable_has_the_longer_and_a_window_has_its_own():
    series = learn(syllable(3000, 700, 700, ms=120, seed=seed) for seed in range(6))
    audio, onset, offset = syllable(3300, 3300, 650, 650, 650, ms=120)
    assert syllable_pitch(audio, onset, offset, series) == pytest.approx(650, rel=0.001)
    for window_ms, hz in (((10, 26), 3300), ((70, 86), 650), ((90, 110), 650)):
        low_hz, high_hz = search_range(series, window_ms, FULL_RANGE_HZ)
        assert low_hz < hz < high_hz < 2 * low_hz
    assert search_range(series, (10, 26), (1400, 2350)) == (1400, 2350)


def test_noise_has_no_pitch_even_in_a_narrow_band():
    rng, hz = np.random.default_rng(0), np.fft.rfftfreq(4000, 1 / 32_000)
    for width_hz in (700, 5000):
        spectra = np.fft.rfft(rng.normal(0, 0.1, (30, 4000))) * np.exp(-(((hz - 1500) / width_hz) ** 2))
        noises = [(noise.astype(np.float32), ROOM, 2000) for noise in np.fft.irfft(spectra)]
        series = learn(noises)
        assert not series.has_pitch and syllable_pitch(*noises[0], series) is None


@pytest.mark.parametrize(
    "pitches_hz", [(600, 800, 1000, 1200, 1500), (500, 1000, 2000, 4000, 8000), (700, 2500)]
)
def test_a_class_of_many_pitches_or_few_renditions_gets_no_series(pitches_hz):
    assert learn(syllable(hz) for hz in pitches_hz * 4) is None
    assert learn([syllable(1000)] * 4) is None


def test_half_of_the_renditions_may_jump():
    song = [syllable(1500, odd=0.02 if seed % 2 else 1, seed=seed) for seed in range(9)]
    series = learn([*song, syllable(1500, odd=0), (np.zeros(4000, np.float32), ROOM, 3000)])
    assert np.ptp([syllable_pitch(*each, series) for each in song]) < 10


@pytest.mark.slow
def test_real_song_whose_every_sound_has_one_label_gets_no_series(shared):
    for folder in sorted((shared / "sound/boundaries").glob("zebra-*")):
        song = [(read_audio(each.audio), read_segments(each)) for each in find_labelled([folder])]
        assert (
            learn((a, round(32_000 * s[0]), round(32_000 * s[1])) for a, rows in song for s in rows) is None
        )


def test_rough_edges_do_not_move_the_measurement():
    audio, onset, offset = syllable((3000, 1500))
    errors = [(-64, 40), (-20, -30), (0, 0), (33, 64), (64, -17)]
    assert len({find_onset(audio, onset + error) for error, _ in errors}) == 1
    pitches_hz = [syllable_pitch(audio, onset + early, offset + late, None) for early, late in errors]
    assert np.ptp(pitches_hz) < 0.0005 * pitches_hz[0]


@settings(max_examples=60, deadline=None)
@given(
    st.integers(-600, 5000),
    st.integers(0, 3000),
    st.sampled_from([0, 1e-30, 1, 1e30, np.inf, np.nan]),
    st.integers(0, 4000),
)
def test_any_audio_and_any_span_give_a_pitch_in_range_or_none(onset, length, value, spoilt):
    audio = syllable(1000)[0]
    audio[spoilt:][:900] = value
    pitch_hz = syllable_pitch(audio, onset, onset + length, None)
    assert pitch_hz is None or 400 <= pitch_hz <= 10_000
    assert abs(find_onset(audio, onset) - onset) <= 512
    learn([(audio, onset, onset + length)] * 5)
