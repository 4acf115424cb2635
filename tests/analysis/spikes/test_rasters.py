import base64
import io

import numpy as np
from PIL import Image

from songbox.analysis.spikes.rasters import TimeAxis, draw_raster, draw_spectrogram, histogram_path


def pixels(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))


def test_a_spike_is_drawn_at_its_time_in_its_trial():
    axis, onsets_s = TimeAxis(-0.5, 1.5, 200), 10.0 * np.arange(1, 6)
    times_s = np.array([9.555, 20.005, 41.495, 45, 50.005])
    raster = draw_raster(times_s, [onsets_s[:3], onsets_s[3:]], ["red", "blue"], axis, max_rows=10)
    image = pixels(raster.image)
    assert np.argwhere(image).tolist() == [[0, 5], [1, 50], [3, 199], [4, 50]] and axis.x(0) == 50
    assert image[image > 0].tolist() == [1, 1, 2, 2]
    assert histogram_path(raster.rates_hz[1], top_hz=50) == "M0 0V0h25V30h1V0h73V30h1"
    sampled = draw_raster(times_s, [onsets_s], ["red"], axis, max_rows=2)
    assert np.argwhere(pixels(sampled.image)).tolist() == [[0, 5], [1, 50]]
    assert round(sampled.rates_hz[0].sum() * axis.bin_s * 5) == 4


def test_the_spectrogram_shows_a_tone_at_its_time_and_frequency():
    times_s = np.arange(64_000) / 32_000
    tone = np.sin(2 * np.pi * 2500 * times_s) * np.exp(-(((times_s - 1.5) / 0.01) ** 2))
    image = pixels(draw_spectrogram(tone.astype(np.float32), 200))
    np.testing.assert_allclose(np.argwhere(image == 0).mean(axis=0) / image.shape, [0.75, 0.75], atol=0.012)
