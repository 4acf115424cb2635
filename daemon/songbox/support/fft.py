"""The FFT of real samples, for `jit` functions. Each lane of a vector holds another window.

Put each sample in its place with `store_sample`, call `fft`, and read the spectrum with `real_bin`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.support.jit import inline
from songbox.support.simd import LANES, load, load_broadcast, store

Floats = NDArray[np.float32]
Indexes = NDArray[np.int64]
Complex = tuple[Any, Any]
"""Vectors of real and of imaginary parts."""


def fft_tables(samples: int) -> tuple[Floats, Indexes]:
    """The twiddle factors and the bit-reversed order, for a power of two."""
    half = samples // 2
    twiddles = np.exp(-1j * np.pi * np.arange(half) / half).astype(np.complex64).view(np.float32)
    return twiddles, np.arange(half, dtype=np.int64).reshape([2] * (half.bit_length() - 1)).T.flatten()


@inline
def store_sample(values: Floats, bit_reversed: Indexes, number: int, samples: Any) -> None:
    """Each two samples are taken as one complex number, which halves the FFT."""
    store(values, (2 * bit_reversed[number >> 1] + (number & 1)) * LANES, samples)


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
def fft(values: Floats, twiddles: Floats) -> None:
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
def real_bin(spectra: Floats, twiddles: Floats, number: int) -> Complex:
    """Separate the spectra of the even and the odd samples, and join them into twice a bin of the window."""
    count = len(twiddles) // 2
    (a_real, a_imag), (b_real, b_imag) = (
        _load_complex(spectra, number),
        _load_complex(spectra, -number & (count - 1)),
    )
    odd_real, odd_imag = a_imag + b_imag, b_real - a_real
    cos, sin = _twiddle(twiddles, number)
    real = a_real + b_real + odd_real * cos - odd_imag * sin
    imag = a_imag - b_imag + odd_real * sin + odd_imag * cos
    return real, imag
