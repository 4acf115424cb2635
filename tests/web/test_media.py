import io

import numpy as np
import pytest
import soundfile
from PIL import Image

from songbox.song import SAMPLE_RATE
from songbox.web import media


def test_a_tone_is_drawn_at_its_time_and_pitch_and_played_audibly():
    audio = np.zeros(SAMPLE_RATE, np.float32)
    audio[16_000:24_000] = 0.01 * np.sin(2 * np.pi * 3000 * np.arange(8000) / SAMPLE_RATE)
    levels = media.spectrogram(audio, np.arange(0, SAMPLE_RATE, 32))
    assert levels.max() == pytest.approx(-40, abs=0.2)
    assert np.flatnonzero(levels.max(axis=1) > -46)[[0, -1]] == pytest.approx([500, 750], abs=1)
    shades = np.array(Image.open(io.BytesIO(media.to_png(levels, -90, -25).body)))
    assert (media.ROWS - 1 - shades[:, 600].argmax()) / media.ROWS * media.TOP_HZ == 3000
    played, rate = soundfile.read(io.BytesIO(media.to_wav(audio).body))
    assert (len(played), rate, played.max()) == (len(audio), SAMPLE_RATE, pytest.approx(0.5, abs=0.01))
