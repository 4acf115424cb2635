"""Computes the network's input, which is a log spectrogram.

Each lane of a vector holds another frame, so the taper, the FFT and the bands are computed for several frames
at once, in the processor's first cache. This is twice as fast as a library's FFT with steps around it.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.model.manifest import Features
from songbox.song import Audio
from songbox.support.jit import inline, jit
from songbox.support.simd import LANES, broadcast, load, load_broadcast, load_transposed, store, zero_beyond

Floats = NDArray[np.float32]
Indexes = NDArray[np.int64]

TAPER_BETA = 4 * np.pi
"""This gives Kaiser's closed form of the zeroth DPSS taper with a half-bandwidth of 4 bins."""
POWER_FLOOR = 1e-14
MAX_LEVEL = 2.0**31  # No recorder writes more, and far more would overflow the power.


class _Tables(NamedTuple):
    taper: Floats
    twiddles: Floats
    """The real and the imaginary part of exp(-2 pi i k / window), for k up to half the window."""
    bit_reversed: Indexes


def extract(audio: Audio, starts: Indexes, settings: Features) -> Floats:
    """Return a row of features for each window of `audio` that begins at one of `starts`."""
    power = band_power(audio, starts, settings)
    return np.log(power, out=power)


def band_power(audio: Audio, starts: Indexes, settings: Features, taper_beta: float = TAPER_BETA) -> Floats:
    """Return what `extract` takes the logarithm of. A smaller `taper_beta` gives a wider Kaiser taper."""
    power: Floats = np.empty((len(starts), settings.bands), np.float32)
    # Every call has these types, so that the code is compiled once.
    audio, starts = np.require(audio, np.float32, ["C", "W"]), np.require(starts, np.int64, ["C", "W"])
    _band_power(
        audio,
        starts,
        *_tables(settings.window_samples, taper_beta),
        settings.first_bin,
        settings.bins_per_band,
        power,
    )
    return power


@cache
def _tables(samples: int, taper_beta: float) -> _Tables:
    taper = np.kaiser(samples, taper_beta)
    taper /= 2 * np.linalg.norm(taper)  # This gives unit energy, as `_bin_power` doubles each amplitude.
    twiddles = np.exp(-2j * np.pi * np.arange(samples // 2) / samples).astype(np.complex64)
    bits = samples.bit_length() - 2
    bit_reversed = np.arange(samples // 2, dtype=np.int64).reshape([2] * bits).T.flatten()
    return _Tables(taper.astype(np.float32), twiddles.view(np.float32), bit_reversed)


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
    spectra, square = np.empty(len(taper) * LANES, np.float32), np.empty(LANES * LANES, np.float32)
    lane_starts, bands = np.empty(LANES, np.int64), power.shape[1]
    for first in range(0, len(starts), LANES):
        for lane in range(LANES):
            lane_starts[lane] = starts[min(first + lane, len(starts) - 1)]
            if not 0 <= lane_starts[lane] <= len(audio) - len(taper):
                raise IndexError("a window lies outside the audio")
        # Each two samples are taken as one complex number, which halves the FFT.
        for offset in range(0, len(taper), LANES):
            load_transposed(audio, lane_starts, offset, square)
            for i in range(LANES):
                # NaN would stay in the network's caches and the decoder for ever.
                samples = zero_beyond(load(square, i * LANES), broadcast(MAX_LEVEL))
                place = 2 * bit_reversed[(offset + i) >> 1] + (i & 1)
                store(spectra, place * LANES, samples * load_broadcast(taper, offset + i))
        _fft(spectra, twiddles)
        for band in range(bands):
            total = broadcast(POWER_FLOOR)
            for number in range(first_bin + band * width, first_bin + (band + 1) * width):
                total = total + _bin_power(spectra, twiddles, number)
            store(square, 0, total)
            for lane in range(min(LANES, len(starts) - first)):
                power[np.uint64(first + lane), np.uint64(band)] = square[lane]


@inline
def _complex(values: Floats, number: int) -> tuple[Any, Any]:
    return load(values, 2 * number * LANES), load(values, (2 * number + 1) * LANES)


@inline
def _twiddle(twiddles: Floats, number: int) -> tuple[Any, Any]:
    return load_broadcast(twiddles, 2 * number), load_broadcast(twiddles, 2 * number + 1)


@inline
def _fft(values: Floats, twiddles: Floats) -> None:
    """The radix-2 Cooley-Tukey transform, in place, of complex numbers in bit-reversed order."""
    count, span = len(twiddles) // 2, 1
    while span < count:
        for k in range(span):
            cos, sin = _twiddle(twiddles, k * (count // span))
            for a in range(k, count, 2 * span):
                (a_real, a_imag), (b_real, b_imag) = _complex(values, a), _complex(values, a + span)
                real, imag = b_real * cos - b_imag * sin, b_real * sin + b_imag * cos
                store(values, 2 * a * LANES, a_real + real)
                store(values, (2 * a + 1) * LANES, a_imag + imag)
                store(values, 2 * (a + span) * LANES, a_real - real)
                store(values, (2 * (a + span) + 1) * LANES, a_imag - imag)
        span *= 2


@inline
def _bin_power(spectra: Floats, twiddles: Floats, number: int) -> Any:
    """Separate the spectra of the even and the odd samples, and join them into a bin of the whole window."""
    count = len(twiddles) // 2
    (a_real, a_imag), (b_real, b_imag) = _complex(spectra, number), _complex(spectra, -number & (count - 1))
    odd_real, odd_imag = a_imag + b_imag, b_real - a_real
    cos, sin = _twiddle(twiddles, number)
    real = a_real + b_real + odd_real * cos - odd_imag * sin
    imag = a_imag - b_imag + odd_real * sin + odd_imag * cos
    return real * real + imag * imag
