"""The fundamental frequency of a few milliseconds of song."""

import math
from functools import lru_cache

import numpy as np
import scipy  # which loads its FFT at first use, so the daemon is not slower to start
from numpy.typing import NDArray

from songbox.config.tables import MIN_PERIODS
from songbox.song import SAMPLE_RATE, Audio

FFT_SAMPLES = 4096
UPSAMPLING = 4  # a period of 8 kHz is only four samples
BIN_HZ = SAMPLE_RATE / FFT_SAMPLES
BAND_HZ = (190, 12_500)
ABOVE_NOISE = 2.2
NEARLY_BEST = 0.85
MIN_CLARITY = 0.35
REFINED_WITHIN = 0.03

Floats = NDArray[np.float64]


def measure_pitch(audio: Audio, low_hz: float, high_hz: float) -> float | None:
    """The pitch of up to 64 ms of sound, or None if it has none in this range.

    The spacing of the harmonics gives the period, so the fundamental itself may be weak or missing.
    """
    taper, taper_autocorrelation = _taper(len(audio))
    spectrum = np.abs(scipy.fft.rfft((audio - audio.mean()) * taper, FFT_SAMPLES))
    first, last = (round(hz / BIN_HZ) for hz in BAND_HZ)
    spectrum[:first] = spectrum[last:] = 0
    # Amplitudes and not powers, or one loud harmonic would pass for the fundamental.
    peaks = np.maximum(spectrum - ABOVE_NOISE * np.median(spectrum[first:last]), 0)
    if not peaks.any():
        return None

    rate = UPSAMPLING * SAMPLE_RATE
    longest = min(math.ceil(rate / low_hz), UPSAMPLING * len(audio) // MIN_PERIODS)
    lags = np.arange(math.floor(rate / high_hz), longest + 1)
    taper_loss = taper_autocorrelation[: longest + 2]
    autocorrelation = _autocorrelation(peaks)[: longest + 2] / taper_loss
    lags = lags[
        (autocorrelation[lags] > autocorrelation[lags - 1])
        & (autocorrelation[lags] >= autocorrelation[lags + 1])
    ]
    if not len(lags):
        return None
    # Every multiple of the period fits too, so take the first that fits about as well as any.
    lag = lags[np.argmax(autocorrelation[lags] >= NEARLY_BEST * autocorrelation[lags].max())]
    if _autocorrelation(spectrum**2)[lag] / taper_loss[lag] < MIN_CLARITY:
        return None
    before, at, after = autocorrelation[lag - 1 : lag + 2]
    pitch_hz = _refine(peaks**2, rate / (lag + (before - after) / (2 * (before - 2 * at + after))))
    # Whole lags, and the refining, reach a little past the range.
    return pitch_hz if low_hz <= pitch_hz <= high_hz else None


def warm_up() -> None:
    """Load what `measure_pitch` needs. That takes far longer than a target may wait for its sound."""
    tone = np.sin(2 * np.pi * 1000 * np.arange(512) / SAMPLE_RATE).astype(np.float32)
    measure_pitch(tone, 500, 2000)


def _autocorrelation(spectrum: Floats) -> Floats:
    """The autocorrelation that goes with a spectrum, scaled to 1 at no lag."""
    autocorrelation: Floats = scipy.fft.irfft(
        (spectrum / spectrum.max()).astype(np.float32), UPSAMPLING * FFT_SAMPLES
    )
    return autocorrelation[: len(autocorrelation) // 4] / float(autocorrelation[0])


@lru_cache
def _taper(samples: int) -> tuple[Floats, Floats]:
    taper = np.hanning(samples + 2)[1:-1]
    return taper, _autocorrelation(np.abs(scipy.fft.rfft(taper, FFT_SAMPLES)) ** 2)


def _refine(power: Floats, rough_hz: float) -> float:
    """The nearby pitch whose harmonics hold the most power."""
    tried = rough_hz * np.linspace(1 - REFINED_WITHIN, 1 + REFINED_WITHIN, 241)
    bins = np.outer(tried / BIN_HZ, np.arange(1, max(1, BAND_HZ[1] // rough_hz) + 1))
    nearest = np.rint(bins).astype(int)
    before, at, after, off = power[nearest - 1], power[nearest], power[nearest + 1], bins - nearest
    harmonic_power = at + off * (after - before) / 2 + off**2 * (before - 2 * at + after) / 2
    return float(tried[harmonic_power.sum(axis=1).argmax()])
