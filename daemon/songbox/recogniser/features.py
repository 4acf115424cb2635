"""The network's input: a log spectrogram, and a finer loudness envelope that places boundaries."""

from functools import cache

import numpy as np
import scipy.fft
from numba import njit
from numpy.typing import NDArray

from songbox.model.manifest import Features
from songbox.song import Audio

Floats = NDArray[np.float32]

POWER_FLOOR = 1e-14
# The envelope is taken of x[n] - x[n - LAG], which drops hum and rumble and keeps the song's band.
LAG = 3


def extract(audio: Audio, starts: NDArray[np.int64], settings: Features) -> Floats:
    """One row of features for each window of `audio` that begins at one of `starts`."""
    power = np.empty((len(starts), settings.size), np.float32)
    windows = _cut(audio, starts, _taper(settings.window_samples))
    spectra = scipy.fft.rfft(windows, overwrite_x=True)
    _bands(spectra, settings.first_bin, settings.bins_per_band, settings.bands, power)
    if settings.envelope_points:
        middle = (settings.window_samples - settings.hop_samples) // 2
        _envelope(audio, starts + middle, settings.hop_samples, settings.bands, power)
    np.log(power, out=power)
    return power


@cache
def _taper(samples: int) -> Floats:
    # Kaiser's closed form of the zeroth DPSS taper with half-bandwidth 4 / samples, at unit energy.
    taper = np.kaiser(samples, 4 * np.pi)
    return (taper / np.sqrt(np.sum(taper**2))).astype(np.float32)


@njit(cache=True, nogil=True)
def _cut(audio: Audio, starts: NDArray[np.int64], taper: Floats) -> Floats:
    windows = np.empty((len(starts), len(taper)), np.float32)
    for frame, start in enumerate(starts):
        samples, window = audio[start : start + len(taper)], windows[frame]
        for i in range(len(taper)):
            window[i] = samples[i] * taper[i]
    return windows


@njit(cache=True, nogil=True)
def _bands(spectra: NDArray[np.complex64], first_bin: int, width: int, bands: int, power: Floats) -> None:
    for frame in range(len(spectra)):
        row = power[frame]
        row[:] = POWER_FLOOR
        for within in range(width):
            bins = spectra[frame, first_bin + within :: width]
            for band in range(bands):
                row[band] += bins[band].real ** 2 + bins[band].imag ** 2


@njit(cache=True, nogil=True, fastmath=True)
def _envelope(audio: Audio, starts: NDArray[np.int64], hop: int, first_column: int, power: Floats) -> None:
    points = power.shape[1] - first_column
    length = hop // points
    for frame, start in enumerate(starts):
        for point in range(points):
            at = start + point * length
            now, before = audio[at : at + length], audio[at - LAG : at - LAG + length]
            energy = np.float32(0)
            for i in range(length):
                energy += (now[i] - before[i]) ** 2
            power[frame, first_column + point] += energy / length
