"""Spectrograms and audio, in the formats that a page shows and plays."""

import io

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from songbox.song import SAMPLE_RATE, Audio
from songbox.web.routes import Response

Decibels = NDArray[np.float32]

MAX_CLIP_S = 60.0  # static/player.js has the same limit.
WINDOW_SAMPLES = 320
TOP_HZ = 12_000  # static/drawing.js draws its axis to match.
_FFT_SAMPLES = 512
ROWS = TOP_HZ * _FFT_SAMPLES // SAMPLE_RATE
_WINDOW = (np.hanning(WINDOW_SAMPLES) * 4 / WINDOW_SAMPLES).astype(np.float32)  # A full-scale tone is 0 dB.
_COLOURS = [(10, 9, 22), (48, 18, 92), (128, 36, 122), (208, 66, 100), (250, 146, 88), (253, 248, 190)]
_PALETTE = np.column_stack(
    [np.interp(np.arange(256), np.linspace(0, 255, len(_COLOURS)), part) for part in np.transpose(_COLOURS)]
).astype(np.uint8)
_FADE_SAMPLES = 64
_MAX_GAIN = 100.0


def spectrogram(audio: Audio, centres: NDArray[np.int64]) -> Decibels:
    """Returns ROWS levels, from 0 Hz to TOP_HZ, around each centre. The audio is padded with silence."""
    padded = np.pad(audio, WINDOW_SAMPLES)
    starts = np.clip(centres + WINDOW_SAMPLES // 2, 0, len(padded) - WINDOW_SAMPLES)
    spectra = np.fft.rfft(sliding_window_view(padded, WINDOW_SAMPLES)[starts] * _WINDOW, _FFT_SAMPLES)
    return np.asarray(20 * np.log10(np.abs(spectra[:, :ROWS]) + 1e-8), np.float32)


def to_png(levels: Decibels, dark_db: float, bright_db: float) -> Response:
    shades = (levels.T[::-1] - dark_db) * (255 / (bright_db - dark_db))
    image = Image.fromarray(np.clip(shades, 0, 255).astype(np.uint8))
    image.putpalette(_PALETTE.tobytes())
    image.save(file := io.BytesIO(), "PNG", compress_level=0)
    return Response(file.getvalue(), "image/png")


def to_wav(audio: Audio) -> Response:
    """Normalises the level, and fades both ends so that they do not click."""
    import soundfile  # The daemon's own process never needs it.

    samples = np.arange(len(audio))
    fade = np.minimum(1, np.minimum(samples, samples[::-1]) / _FADE_SAMPLES)
    gain = 0.5 / max(float(np.abs(audio).max(initial=0)), 0.5 / _MAX_GAIN)
    soundfile.write(file := io.BytesIO(), audio * fade * gain, SAMPLE_RATE, "PCM_16", format="WAV")
    return Response(file.getvalue(), "audio/wav")
