"""Sound as a page shows and plays it."""

import io
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from songbox.song import SAMPLE_RATE, Audio
from songbox.web.routes import Response

Decibels = NDArray[np.float32]

WINDOW_SAMPLES = 320
TOP_HZ = 12_000  # static/song.js draws its axis to match
_FFT_SAMPLES = 512
ROWS = TOP_HZ * _FFT_SAMPLES // SAMPLE_RATE
_TAPER = (np.hanning(WINDOW_SAMPLES) * 4 / WINDOW_SAMPLES).astype(np.float32)  # a full-scale tone is 0 dB
_HUM_ROWS = 8  # below 500 Hz a room is often louder than its bird
_INKS = [(10, 9, 22), (48, 18, 92), (128, 36, 122), (208, 66, 100), (250, 146, 88), (253, 248, 190)]
_PALETTE = np.column_stack(
    [np.interp(np.arange(256), np.linspace(0, 255, len(_INKS)), part) for part in np.transpose(_INKS)]
).astype(np.uint8)
_FADE_SAMPLES = 64
_MAX_GAIN = 100.0


class Contrast(NamedTuple):
    """The levels that are drawn darkest and brightest."""

    dark_db: float = -90.0
    bright_db: float = -25.0

    @classmethod
    def fitting(cls, examples: list[Decibels]) -> "Contrast":
        """For song like these spectrograms, each of a syllable with some background around it."""
        heard = [example[:, _HUM_ROWS:] for example in examples if len(example)]
        if not heard:
            return cls()
        bright_db = float(np.percentile([example.max() for example in heard], 75)) - 3
        background_db = float(np.percentile(np.concatenate(heard), 35))
        return cls(float(np.clip(background_db, bright_db - 65, bright_db - 25)), bright_db)


def spectrogram(audio: Audio, centres: NDArray[np.int64]) -> Decibels:
    """ROWS levels, from 0 Hz to TOP_HZ, around each of these samples. Beyond the audio is silence."""
    padded = np.pad(audio, WINDOW_SAMPLES)
    starts = np.clip(centres + WINDOW_SAMPLES // 2, 0, len(padded) - WINDOW_SAMPLES)
    spectra = np.fft.rfft(sliding_window_view(padded, WINDOW_SAMPLES)[starts] * _TAPER, _FFT_SAMPLES)
    return np.asarray(20 * np.log10(np.abs(spectra[:, :ROWS]) + 1e-8), np.float32)


def picture(levels: Decibels, contrast: Contrast) -> Response:
    """A PNG with a column for each of the spectrogram's moments."""
    shades = (levels.T[::-1] - contrast.dark_db) * (255 / (contrast.bright_db - contrast.dark_db))
    image = Image.fromarray(np.clip(shades, 0, 255).astype(np.uint8))
    image.putpalette(_PALETTE.tobytes())
    image.save(file := io.BytesIO(), "PNG", compress_level=0)
    return Response(file.getvalue(), "image/png")


def snippet(audio: Audio) -> Response:
    """A WAV at a comfortable level, without a click at either end."""
    import soundfile  # here, as the daemon draws but does not play

    places = np.arange(len(audio))
    fade = np.minimum(1, np.minimum(places, places[::-1]) / _FADE_SAMPLES)
    gain = 0.5 / max(float(np.abs(audio).max(initial=0)), 0.5 / _MAX_GAIN)
    soundfile.write(file := io.BytesIO(), audio * fade * gain, SAMPLE_RATE, "PCM_16", format="WAV")
    return Response(file.getvalue(), "audio/wav")
