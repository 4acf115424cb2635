"""Computes the network's input, which is a log spectrogram.

Each lane of a vector holds another frame, so the taper, the FFT and the bands are computed for several frames
at once, in the processor's first cache. This is twice as fast as a library's FFT with steps around it.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.model.manifest import Features
from songbox.song import Audio
from songbox.support.jit import inline, jit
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
Complex = tuple[Any, Any]
"""Vectors of real and of imaginary parts."""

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
        half, self.count = len(taper) // 2, settings.bands
        if len(taper) != settings.window_samples:
            raise ValueError("the taper is not as long as the window")
        # The taper gets unit energy, as `_bin_power` doubles each amplitude.
        taper = (taper / (2 * np.linalg.norm(taper))).astype(np.float32)
        twiddles = np.exp(-1j * np.pi * np.arange(half) / half).astype(np.complex64).view(np.float32)
        bit_reversed = np.arange(half, dtype=np.int64).reshape([2] * (half.bit_length() - 1)).T.flatten()
        self._tables = taper, twiddles, bit_reversed, settings.first_bin, settings.bins_per_band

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
def _load_complex(values: Floats, number: int) -> Complex:
    return load(values, 2 * number * LANES), load(values, (2 * number + 1) * LANES)


@inline
def _store_complex(values: Floats, number: int, value: Complex) -> None:
    store(values, 2 * number * LANES, value[0])
    store(values, (2 * number + 1) * LANES, value[1])


@inline
def _twiddle(twiddles: Floats, number: int) -> Complex:
    return load_broadcast(twiddles, 2 * number), load_broadcast(twiddles, 2 * number + 1)


@inline
def _butterfly(a: Complex, b: Complex, twiddle: Complex) -> tuple[Complex, Complex]:
    real, imag = b[0] * twiddle[0] - b[1] * twiddle[1], b[0] * twiddle[1] + b[1] * twiddle[0]
    return (a[0] + real, a[1] + imag), (a[0] - real, a[1] - imag)


@inline
def _fft(values: Floats, twiddles: Floats) -> None:
    """The Cooley-Tukey transform, in place, of complex numbers in bit-reversed order."""
    count = len(twiddles) // 2
    # Each pass does two stages, which halves the loads and stores. An odd stage goes first.
    span = 1 if count & 0x5555 else 2
    for first in range(0, count if span == 2 else 0, 2):
        a, b = _butterfly(
            _load_complex(values, first), _load_complex(values, first + 1), _twiddle(twiddles, 0)
        )
        _store_complex(values, first, a)
        _store_complex(values, first + 1, b)
    while span < count:
        stride = count // (2 * span)
        for first in range(0, count, 4 * span):
            for k in range(span):
                at, inner = first + k, _twiddle(twiddles, 2 * k * stride)
                a, b = _butterfly(_load_complex(values, at), _load_complex(values, at + span), inner)
                c, d = _butterfly(
                    _load_complex(values, at + 2 * span), _load_complex(values, at + 3 * span), inner
                )
                a, c = _butterfly(a, c, _twiddle(twiddles, k * stride))
                b, d = _butterfly(b, d, _twiddle(twiddles, (k + span) * stride))
                _store_complex(values, at, a)
                _store_complex(values, at + span, b)
                _store_complex(values, at + 2 * span, c)
                _store_complex(values, at + 3 * span, d)
        span *= 4


@inline
def _bin_power(spectra: Floats, twiddles: Floats, number: int) -> Any:
    """Separate the spectra of the even and the odd samples, and join them into a bin of the whole window."""
    count = len(twiddles) // 2
    (a_real, a_imag), (b_real, b_imag) = (
        _load_complex(spectra, number),
        _load_complex(spectra, -number & (count - 1)),
    )
    odd_real, odd_imag = a_imag + b_imag, b_real - a_real
    cos, sin = _twiddle(twiddles, number)
    real = a_real + b_real + odd_real * cos - odd_imag * sin
    imag = a_imag - b_imag + odd_real * sin + odd_imag * cos
    return real * real + imag * imag
