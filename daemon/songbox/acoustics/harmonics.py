"""Finds the pitch of short frames of sound, from the spacing of their harmonics.

The fundamental itself may be weak or missing.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.config.tables import MIN_PERIODS
from songbox.model.manifest import Features
from songbox.recogniser.features import Bands, Floats, Indexes
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.jit import inline, jit
from songbox.support.simd import LANES, aligned, broadcast, load, load_broadcast, relu, store

BAND_HZ = (250, 12_250)  # Its bins fill whole vectors.
LOWEST_CANDIDATE_HZ = 190.0
CANDIDATE_STEP = 0.01
CANDIDATES = 424
AT_ONCE = 4 * LANES
ABOVE_NOISE = 2.0
NEARLY_BEST, AS_GOOD = 0.85, 0.98
HALF_WIDTH_HZ = 500.0
"""Power further than this from a harmonic is not part of it."""
REFINEMENTS = 3
MIN_CLARITY = 0.35


class PitchEstimator:
    """For frames of one length, which may be up to 64 ms."""

    def __init__(self, samples: int) -> None:
        self.fft_samples = max(512, 1 << (samples - 1).bit_length())
        settings = Features(self.fft_samples, low_hz=BAND_HZ[0], high_hz=BAND_HZ[1], bins_per_band=1)
        taper = np.hanning(samples + 2)[1:-1]
        self._bands = Bands(settings, np.pad(taper, (0, self.fft_samples - samples)))
        bins_hz = (settings.first_bin + np.arange(settings.bands)) * SAMPLE_RATE / self.fft_samples
        periods_s = np.exp(-CANDIDATE_STEP * np.arange(CANDIDATES + AT_ONCE)) / LOWEST_CANDIDATE_HZ
        # A spectrum times these cosines is the autocorrelation, which the taper lowers at long periods.
        kept = np.correlate(taper, taper, "full")[samples - 1 :] / (taper @ taper)
        kept_at_periods = np.interp(periods_s * SAMPLE_RATE, np.arange(samples), kept).clip(min=0.1)
        cosines = np.cos(2 * np.pi * np.outer(bins_hz, periods_s)) / kept_at_periods
        self._tables = bins_hz.astype(np.float32), cosines.astype(np.float32).ravel()
        self._lowest_hz = MIN_PERIODS * SAMPLE_RATE / samples

    def estimate(self, audio: Audio, starts: Indexes, ranges_hz: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return a row of pitches and a row of clarities. Both are 0 where a frame has no pitch in its range.

        `ranges_hz` has the lowest and the highest pitch for each frame. The clarity is the share of the power
        that lies on the harmonics, beyond the share that white noise would have.
        """
        return _estimate(self._bands.power(audio, starts), ranges_hz, self._lowest_hz, *self._tables)


estimator = lru_cache(maxsize=1024)(PitchEstimator)


@jit
def _estimate(
    power: Floats, ranges_hz: NDArray[np.float64], lowest_hz: float, bins_hz: Floats, cosines: Floats
) -> NDArray[np.float64]:
    found = np.zeros((2, len(power)))
    peaks, lanes = aligned(np.empty(len(bins_hz) + 16, np.float32)), np.empty(LANES, np.float32)
    fit, numbers = np.empty(CANDIDATES + AT_ONCE, np.float32), np.empty(len(bins_hz), np.int64)
    for frame in range(len(power)):
        low_hz, high_hz = max(ranges_hz[frame, 0], lowest_hz), ranges_hz[frame, 1]
        if low_hz >= high_hz:
            continue
        _subtract_noise(power[frame], peaks, lanes)
        first, last = max(int(_candidate(low_hz)) - 1, 0), min(int(_candidate(high_hz)) + 2, CANDIDATES - 1)
        _autocorrelate(peaks, cosines, first, last, numbers, fit)
        # Every multiple of the period fits too, so take the shortest that fits about as well as any.
        pitch_hz = _highest_peak(fit, first, last, NEARLY_BEST if high_hz >= 2 * low_hz else AS_GOOD)
        if not pitch_hz:
            continue
        for _ in range(REFINEMENTS):
            pitch_hz = _refine(peaks, bins_hz, pitch_hz, lanes)
        clarity = _clarity(power[frame], bins_hz, pitch_hz, lanes)
        if clarity > MIN_CLARITY and low_hz <= pitch_hz <= high_hz:
            found[0, frame], found[1, frame] = pitch_hz, clarity
    return found


@inline
def _candidate(hz: float) -> float:
    return math.log(hz / LOWEST_CANDIDATE_HZ) / CANDIDATE_STEP


@inline
def _sum(vector: Any, lanes: Floats) -> float:
    store(lanes, 0, vector)
    total = 0.0
    for lane in range(LANES):
        total += lanes[lane]
    return total


@inline
def _subtract_noise(power: Floats, peaks: Floats, lanes: Floats) -> None:
    """Amplitudes and not powers, or one loud harmonic would pass for the fundamental."""
    for i in range(len(power)):
        peaks[i] = np.sqrt(np.sqrt(np.sqrt(power[i])))
    total = broadcast(0.0)
    for i in range(0, len(power), LANES):
        total = total + load(peaks, i)
    # The mean of these roots is near the median, and needs no sorting.
    noise = np.float32(ABOVE_NOISE * (_sum(total, lanes) / len(power)) ** 4)
    for i in range(len(power)):
        square = peaks[i] * peaks[i]
        peaks[i] = max(square * square - noise, np.float32(0))


@inline
def _autocorrelate(
    peaks: Floats, cosines: Floats, first: int, last: int, numbers: Indexes, fit: Floats
) -> None:
    count = 0
    for number in range(len(peaks)):  # Most bins hold only noise, and are left out.
        numbers[count] = number
        count += peaks[number] > 0
    for at in range(first, last + 1, AT_ONCE):
        a = b = c = d = broadcast(0.0)
        for number in numbers[:count]:
            peak, row = load_broadcast(peaks, number), number * (CANDIDATES + AT_ONCE) + at
            a, b = a + peak * load(cosines, row), b + peak * load(cosines, row + LANES)
            c, d = c + peak * load(cosines, row + 2 * LANES), d + peak * load(cosines, row + 3 * LANES)
        store(fit, at, a)
        store(fit, at + LANES, b)
        store(fit, at + 2 * LANES, c)
        store(fit, at + 3 * LANES, d)


@inline
def _highest_peak(fit: Floats, first: int, last: int, share: float) -> float:
    """The highest pitch at which `fit` has a peak with this share of the greatest, or 0 if it has none."""
    best, place = 0.0, -1.0
    for i in range(first + 1, last):
        before, at, after = fit[i - 1], fit[i], fit[i + 1]
        if at > share * best / 2 and before < at >= after:
            step = (before - after) / (2 * (before - 2 * at + after))
            height = at - step * (before - after) / 4
            best = max(best, height)
            place = i + step if height >= share * best else place
    return LOWEST_CANDIDATE_HZ * math.exp(CANDIDATE_STEP * place) if place >= 0 else 0.0


@inline
def _nearest_harmonics(hz: Any, pitch_hz: float) -> tuple[Any, Any]:
    """For a vector of frequencies, each one's harmonic number, and a weight that falls with its distance."""
    one, rounder = broadcast(1.0), broadcast(1.5 * 2**23)  # Adding this drops a float's fraction.
    number = one + relu(hz * broadcast(1 / pitch_hz) + rounder - rounder - one)
    distance = (hz - number * broadcast(pitch_hz)) * broadcast(1 / min(pitch_hz / 2, HALF_WIDTH_HZ))
    nearness = relu(one - distance * distance)
    return number, nearness * nearness


@inline
def _refine(peaks: Floats, bins_hz: Floats, pitch_hz: float, lanes: Floats) -> float:
    """The least-squares fit of a pitch to the power around its harmonics."""
    above = below = broadcast(0.0)
    for i in range(0, len(bins_hz), LANES):
        hz, peak = load(bins_hz, i), load(peaks, i)
        number, nearness = _nearest_harmonics(hz, pitch_hz)
        weight = nearness * peak * peak * number
        above, below = above + weight * hz, below + weight * number
    total = _sum(below, lanes)
    return _sum(above, lanes) / total if total > 0 else pitch_hz


@inline
def _clarity(power: Floats, bins_hz: Floats, pitch_hz: float, lanes: Floats) -> float:
    on_harmonics = total = covered = broadcast(0.0)
    for i in range(0, len(bins_hz), LANES):
        nearness, each = _nearest_harmonics(load(bins_hz, i), pitch_hz)[1], load(power, i)
        on_harmonics, total, covered = on_harmonics + nearness * each, total + each, covered + nearness
    by_chance = _sum(covered, lanes) / len(bins_hz)
    return (_sum(on_harmonics, lanes) / _sum(total, lanes) - by_chance) / (1 - by_chance)
