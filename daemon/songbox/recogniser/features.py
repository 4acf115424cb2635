"""Computes the network's input, which is a log spectrogram."""

from functools import cache

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from songbox.model.manifest import Features
from songbox.song import Audio
from songbox.support.jit import jit

Floats = NDArray[np.float32]

POWER_FLOOR = 1e-14
MAX_LEVEL = np.float32(2**31)  # No recorder writes more, and far more would overflow the power.
BLOCK_FRAMES = 128  # The windows and spectra of this many frames fit in the processor's cache.


def extract(audio: Audio, starts: NDArray[np.int64], settings: Features) -> Floats:
    """Return a row of features for each window of `audio` that begins at one of `starts`."""
    power: Floats = np.empty((len(starts), settings.bands), np.float32)
    for first in range(0, len(starts), BLOCK_FRAMES):
        block = slice(first, first + BLOCK_FRAMES)
        windows = _tapered_windows(audio, starts[block], _taper(settings.window_samples))
        spectra = scipy.fft.rfft(windows, overwrite_x=True)
        _band_power(spectra, settings.first_bin, settings.bins_per_band, power[block])
    np.log(power, out=power)
    return power


@cache
def _taper(samples: int) -> Floats:
    # This is Kaiser's closed form of the zeroth DPSS taper with half-bandwidth 4 / samples, at unit energy.
    taper = np.kaiser(samples, 4 * np.pi)
    return np.asarray(taper / np.linalg.norm(taper), np.float32)


@jit
def _tapered_windows(audio: Audio, starts: NDArray[np.int64], taper: Floats) -> Floats:
    windows = np.empty((len(starts), len(taper)), np.float32)
    for frame, start in enumerate(starts):
        samples, window = audio[start : start + len(taper)], windows[frame]
        for i in range(len(taper)):
            # The test also fails for NaN, which would stay in the network's caches and the decoder for ever.
            window[i] = samples[i] * taper[i] if abs(samples[i]) <= MAX_LEVEL else np.float32(0)
    return windows


@jit
def _band_power(spectra: NDArray[np.complex64], first_bin: int, width: int, power: Floats) -> None:
    for frame in range(len(spectra)):
        row = power[frame]
        row[:] = POWER_FLOOR
        for within in range(width):
            bins = spectra[frame, first_bin + within :: width]
            for band in range(len(row)):
                row[band] += bins[band].real ** 2 + bins[band].imag ** 2
