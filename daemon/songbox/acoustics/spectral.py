"""Sound Analysis Pro's spectral features (Tchernichovski et al. 2000), averaged over a sound.

They are published for windows of 400 samples at 44.1 kHz. The window here is as long in time, and the band
and the scales are the same. Each lane of a vector holds another frame.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from songbox.song import SAMPLE_RATE, Audio
from songbox.support.fft import Floats, Indexes, fft, fft_tables, real_bin, store_sample
from songbox.support.jit import inline, jit
from songbox.support.simd import (
    LANES,
    aligned,
    broadcast,
    load,
    load_broadcast,
    load_transposed,
    log,
    maximum,
    sqrt,
    store,
)

PUBLISHED_RATE, PUBLISHED_WINDOW = 44_100, 400
WINDOW = round(PUBLISHED_WINDOW * SAMPLE_RATE / PUBLISHED_RATE)
HALF_BANDWIDTH = 1.5
FFT_SAMPLES = 512
BIN_HZ = SAMPLE_RATE / FFT_SAMPLES
LOW_HZ, HIGH_HZ = 380, 11_025
FIRST_BIN, END_BIN = math.ceil(LOW_HZ / BIN_HZ), int(HIGH_HZ / BIN_HZ)
SHORTEST_PERIOD = SAMPLE_RATE // 1830
BASELINE_DB = 70.0
MAX_HOP = WINDOW // 3  # The published tenth of a window gives the same means.
FRAMES_AT_ONCE = 16  # This is a multiple of LANES on every processor, so that all take the same frames.
POWER_FLOOR = 1e-24
SILENT_POWER = 1e-18
_LOADED = math.ceil(WINDOW / FRAMES_AT_ONCE) * FRAMES_AT_ONCE
MARGIN_SAMPLES = _LOADED - WINDOW // 2
"""The frames reach no further than this past a sound's edges."""


class SpectralFeatures(NamedTuple):
    amplitude_db: float
    mean_frequency_hz: float
    wiener_entropy: float
    goodness_of_pitch: float
    frequency_modulation_deg: float


def spectral_features(audio: Audio, onset: int, offset: int) -> SpectralFeatures | None:
    """The means over frames that are centred evenly from `onset` to `offset`, or None for digital silence.

    `audio` must be contiguous and writeable, and reach MARGIN_SAMPLES past both.
    """
    frames, *means = _mean_features(audio, onset, offset, *_tables())
    return SpectralFeatures(*means) if frames else None


def dpss_tapers(samples: int, half_bandwidth: float) -> list[Floats]:
    """The first two Slepian sequences of an even length, with unit energy and a positive start.

    SciPy's would be slow to import. The first is even and the second odd, so half of each is enough to find.
    """
    n = np.arange(samples // 2)
    matrix = np.diag(((samples - 1) / 2 - n) ** 2 * math.cos(2 * math.pi * half_bandwidth / samples))
    matrix[n[1:], n[:-1]] = n[1:] * (samples - n[1:]) / 2
    centre, tapers = matrix[-1, -1], []
    for sign in (1, -1):
        matrix[-1, -1] = centre + sign * samples**2 / 8
        half = np.abs(np.linalg.eigh(matrix)[1][:, -1]) / math.sqrt(2)
        tapers.append(np.concatenate([half, sign * half[::-1]], dtype=np.float32))
    return tapers


@cache
def _tables() -> tuple[Floats, Floats, Floats, Indexes]:
    first, second = dpss_tapers(WINDOW, HALF_BANDWIDTH)
    half = np.float32(0.5)  # `real_bin` doubles each amplitude.
    return half * first, half * second, *fft_tables(FFT_SAMPLES)


@jit
def _mean_features(
    audio: Audio, onset: int, offset: int, taper1: Floats, taper2: Floats, twiddles: Floats, order: Indexes
) -> tuple[int, float, float, float, float, float]:
    if not MARGIN_SAMPLES <= onset <= offset <= len(audio) - MARGIN_SAMPLES:
        raise IndexError("a window lies outside the audio")
    size = FFT_SAMPLES * LANES
    scratch = aligned(np.empty(3 * size + (LANES + 2) * LANES, np.float32))
    first, second, samples = scratch[:size], scratch[size : 2 * size], scratch[2 * size : 3 * size]
    sums, starts = scratch[3 * size :], np.empty(LANES, np.int64)
    dc = _mean(audio, sums)  # The tapers would leak a recorder's DC offset into the band.
    frames = FRAMES_AT_ONCE * max(1, math.ceil((offset - onset) / (FRAMES_AT_ONCE * MAX_HOP)))
    count, amplitude, frequency, entropy, goodness, modulation = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for frame in range(0, frames, LANES):
        for lane in range(LANES):
            starts[lane] = onset + (2 * (frame + lane) + 1) * (offset - onset) // (2 * frames) - WINDOW // 2
        for at in range(0, WINDOW, LANES):
            load_transposed(audio, starts, at, samples[at * LANES :])
        store(sums, 6 * LANES, _subtract(samples, dc))
        _transform(samples, taper1, twiddles, order, first)
        _transform(samples, taper2, twiddles, order, second)
        _sum_band(first, second, twiddles, sums)
        store(sums, 5 * LANES, _cepstral_peak(first, twiddles, order, second))
        for lane in range(LANES):
            power, moment, log_power, by_time, by_frequency, peak, energy = sums[lane : 7 * LANES : LANES]
            if energy and power > SILENT_POWER:
                count += 1
                amplitude += 10 * math.log10(power * PUBLISHED_WINDOW / FFT_SAMPLES) + BASELINE_DB
                frequency += BIN_HZ * moment / power
                entropy += log_power / (END_BIN - FIRST_BIN) - math.log(power / (END_BIN - FIRST_BIN))
                # The published cepstrum is a mean over a wider band, whose upper part holds no harmonics.
                goodness += peak * SAMPLE_RATE / PUBLISHED_RATE
                modulation += math.degrees(math.atan2(by_time, by_frequency))
    return count, amplitude / count, frequency / count, entropy / count, goodness / count, modulation / count


@inline
def _mean(audio: Audio, lanes: Floats) -> float:
    """It is summed in the same order with vectors of any width."""
    total, count = 0.0, len(audio) // FRAMES_AT_ONCE * FRAMES_AT_ONCE
    for first in range(0, FRAMES_AT_ONCE, LANES):
        sums = broadcast(0.0)
        for at in range(first, count, FRAMES_AT_ONCE):
            sums = sums + load(audio, at)
        store(lanes, 0, sums)
        for lane in range(LANES):
            total += lanes[lane]
    return total / count


@inline
def _subtract(samples: Floats, dc: float) -> Any:
    """Returns the energy that each frame had."""
    energy = broadcast(0.0)
    for at in range(0, WINDOW * LANES, LANES):
        sample = load(samples, at)
        energy = energy + sample * sample
        store(samples, at, sample - broadcast(dc))
    return energy


@inline
def _transform(samples: Floats, taper: Floats, twiddles: Floats, order: Indexes, spectra: Floats) -> None:
    for at in range(WINDOW):
        store_sample(spectra, order, at, load(samples, at * LANES) * load_broadcast(taper, at))
    for at in range(WINDOW, FFT_SAMPLES):
        store_sample(spectra, order, at, broadcast(0.0))
    fft(spectra, twiddles)


@inline
def _sum_band(first: Floats, second: Floats, twiddles: Floats, sums: Floats) -> None:
    """Sums the power, its moment and its logarithm, and finds the largest of each derivative."""
    total = moment = log_total = by_time = by_frequency = broadcast(0.0)
    for number in range(FIRST_BIN, END_BIN):
        (a, b), (c, d) = real_bin(first, twiddles, number), real_bin(second, twiddles, number)
        one, other = a * a + b * b, c * c + d * d
        amplitude = sqrt(one) + sqrt(other)
        power = amplitude * amplitude + broadcast(POWER_FLOOR)
        total, moment, log_total = total + power, moment + power * broadcast(number), log_total + log(power)
        by_time = maximum(by_time, broadcast(0.0) - a * c - b * d)
        by_frequency = maximum(by_frequency, b * c - a * d)
    for row, vector in enumerate((total, moment, log_total, by_time, by_frequency)):
        store(sums, row * LANES, vector)


@inline
def _cepstral_peak(spectra: Floats, twiddles: Floats, order: Indexes, cepstra: Floats) -> Any:
    """The log spectrum is real and even, so its inverse transform is the forward one."""
    half = FFT_SAMPLES // 2
    for number in range(half):
        real, imag = real_bin(spectra, twiddles, number)
        log_power = log(real * real + imag * imag + broadcast(POWER_FLOOR))
        store_sample(cepstra, order, number, log_power)
        store_sample(cepstra, order, -number & (FFT_SAMPLES - 1), log_power)
    # The last bin stands in for the Nyquist frequency, which `real_bin` does not give.
    store_sample(cepstra, order, half, log_power)
    fft(cepstra, twiddles)
    peak = real_bin(cepstra, twiddles, SHORTEST_PERIOD)[0]
    for period in range(SHORTEST_PERIOD + 1, WINDOW // 2):
        peak = maximum(peak, real_bin(cepstra, twiddles, period)[0])
    # One factor of 2 is `real_bin`'s, and the other turns the log of a power into that of an amplitude.
    return peak * broadcast(1 / (4 * FFT_SAMPLES))
