"""Computes the network's input, which is a log spectrogram.

Each lane of a vector holds another frame, so the taper, the FFT and the bands are computed for several frames
at once, in the processor's first cache. This is twice as fast as a library's FFT with steps around it.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from songbox.model.manifest import Features
from songbox.song import Audio
from songbox.support.fft import fft, fft_tables, real_bin, store_sample
from songbox.support.jit import jit
from songbox.support.simd import (
    LANES,
    aligned,
    broadcast,
    load,
    load_broadcast,
    load_transposed,
    store,
    zero_beyond,
)

Floats = NDArray[np.float32]
Indexes = NDArray[np.int64]

POWER_FLOOR = 1e-14
MAX_LEVEL = 2.0**31  # No recorder writes more, and far more would overflow the power.


def extract(audio: Audio, starts: Indexes, settings: Features) -> Floats:
    """Return a row of features for each window of `audio` that begins at one of `starts`."""
    power = _network_bands(settings).power(audio, starts)
    return np.log(power, out=power)


def network_taper(settings: Features) -> NDArray[np.floating]:
    """This is Kaiser's closed form of the zeroth DPSS taper with half-bandwidth 4 / samples."""
    return np.kaiser(settings.window_samples, 4 * np.pi)


@cache
def _network_bands(settings: Features) -> "Bands":
    return Bands(settings, network_taper(settings))


class Bands:
    """Measures the power in each band. White noise gives its own power for each bin of a band."""

    def __init__(self, settings: Features, taper: NDArray[np.floating]) -> None:
        self.count = settings.bands
        if len(taper) != settings.window_samples:
            raise ValueError("the taper is not as long as the window")
        # The taper gets unit energy, as `real_bin` doubles each amplitude.
        taper = (taper / (2 * np.linalg.norm(taper))).astype(np.float32)
        self._tables = taper, *fft_tables(len(taper)), settings.first_bin, settings.bins_per_band

    def power(self, audio: Audio, starts: Indexes) -> Floats:
        """Return a row for each window of `audio` that begins at one of `starts`."""
        power: Floats = np.empty((len(starts), self.count), np.float32)
        audio, starts = np.ascontiguousarray(audio, np.float32), np.ascontiguousarray(starts, np.int64)
        # A read-only array is another type, for which the code would be compiled again.
        _band_power(audio if audio.flags.writeable else audio.copy(), starts, *self._tables, power)
        return power


@jit
def _band_power(
    audio: Audio,
    starts: Indexes,
    taper: Floats,
    twiddles: Floats,
    bit_reversed: Indexes,
    first_bin: int,
    width: int,
    power: Floats,
) -> None:
    scratch = aligned(np.empty((len(taper) + LANES + 2) * LANES, np.float32))
    square, spectra = scratch[: LANES * LANES], scratch[LANES * LANES :]
    lane_starts, bands = np.empty(LANES, np.int64), power.shape[1]
    for first in range(0, len(starts), LANES):
        for lane in range(LANES):
            lane_starts[lane] = starts[min(first + lane, len(starts) - 1)]
            if not 0 <= lane_starts[lane] <= len(audio) - len(taper):
                raise IndexError("a window lies outside the audio")
        for offset in range(0, len(taper), LANES):
            load_transposed(audio, lane_starts, offset, square)
            for i in range(LANES):
                # NaN would stay in the network's caches and the decoder for ever.
                samples = zero_beyond(load(square, i * LANES), broadcast(MAX_LEVEL))
                store_sample(spectra, bit_reversed, offset + i, samples * load_broadcast(taper, offset + i))
        fft(spectra, twiddles)
        for band in range(bands):
            total = broadcast(POWER_FLOOR)
            for number in range(first_bin + band * width, first_bin + (band + 1) * width):
                real, imag = real_bin(spectra, twiddles, number)
                total = total + (real * real + imag * imag)
            store(square, 0, total)
            for lane in range(min(LANES, len(starts) - first)):
                power[np.uint64(first + lane), np.uint64(band)] = square[lane]
