import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.model.manifest import Features
from songbox.recogniser.features import POWER_FLOOR, Bands, extract

AUDIO = np.random.default_rng(0).normal(0, 0.1, 5000).astype(np.float32)


@given(
    window=st.sampled_from([128, 256, 512, 4096]),
    low_hz=st.integers(0, 8000),
    high_hz=st.integers(12_000, 16_000),
    width=st.integers(1, 16),
    starts=st.lists(st.integers(0, len(AUDIO) - 4096), max_size=40),
)
def test_the_bands_are_those_of_numpys_fft(window, low_hz, high_hz, width, starts):
    settings, starts = Features(window, 64, low_hz, high_hz, width), np.array(starts, int)
    taper = np.kaiser(window, 4 * np.pi)
    bins = np.abs(np.fft.rfft(AUDIO[starts[:, None] + np.arange(window)] * taper)) ** 2 / np.sum(taper**2)
    bins = bins[:, settings.first_bin :][:, : settings.bands * width]
    wanted = bins.reshape(len(starts), settings.bands, width).sum(axis=2) + POWER_FLOOR
    np.testing.assert_allclose(Bands(settings, taper).power(AUDIO, starts), wanted, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("start", [-1, len(AUDIO) - 511])
def test_a_window_outside_the_audio_is_refused(start):
    with pytest.raises(IndexError):
        extract(AUDIO, np.array([0, start]), Features())
