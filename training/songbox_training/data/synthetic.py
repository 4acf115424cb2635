"""Synthesises the syllables of birds that do not exist, to serve as neighbours."""

from functools import cache

import numpy as np
import scipy.fft

from songbox.song import SAMPLE_RATE, Audio

SYLLABLES = 500
NOTE_S = (0.012, 0.2)
PITCH_HZ = (400.0, 4500.0)
TOP_HZ = 15_000


@cache
def synthetic_syllables() -> list[Audio]:
    rng = np.random.default_rng(0)
    return [_syllable(rng) for _ in range(SYLLABLES)]


def _syllable(rng: np.random.Generator) -> Audio:
    """Return one to three notes. The first difference of the loudest has the level 1."""
    notes = [_note(rng) for _ in range(rng.choice([1, 1, 1, 2, 2, 3]))]
    gains = np.exp(rng.uniform(-1.5, 0, len(notes)))
    return np.concatenate(
        [note * gain for note, gain in zip(notes, gains / gains.max(), strict=True)], dtype=np.float32
    )


def _note(rng: np.random.Generator) -> Audio:
    """A train of pulses, which may be rough or breathy, goes through a filter as in a vocal tract."""
    samples = 64 * round(SAMPLE_RATE * _log_uniform(rng, *NOTE_S) / 64)
    pitch = _log_uniform(rng, *PITCH_HZ) * np.exp(
        _curve(rng, samples, rng.integers(2, 6)) * rng.uniform(0, 0.7) ** 2
    )
    pitch *= np.exp(_curve(rng, samples, samples // 32) * _log_uniform(rng, 0.003, 0.3))
    phase = np.cumsum(pitch) * (np.pi / SAMPLE_RATE)
    harmonics = max(1, int(TOP_HZ / pitch.max()))
    pulses = np.sin((2 * harmonics + 1) * phase) / (np.sin(phase) + 1e-12) - 1
    source = pulses / pulses.std() + _log_uniform(rng, 0.01, 3) * rng.standard_normal(samples)

    spectrum = scipy.fft.rfft(source.astype(np.float32))
    hertz = scipy.fft.rfftfreq(samples, 1 / SAMPLE_RATE)
    octaves = np.log2(np.maximum(hertz, 100) / _log_uniform(rng, 1200, 6000))
    spectrum *= np.exp(
        0.6 * _curve(rng, len(hertz), rng.integers(4, 30)) - rng.uniform(0.5, 3) * np.abs(octaves)
    )
    fade = np.sin(np.linspace(0, np.pi, samples)) ** rng.uniform(0.2, 1)
    note = scipy.fft.irfft(spectrum) * fade * np.exp(0.5 * _curve(rng, samples, rng.integers(2, 8)))
    return np.asarray(note / np.diff(note).std(), np.float32)


def _curve(rng: np.random.Generator, samples: int, knots: int | np.integer) -> Audio:
    return np.asarray(
        np.interp(np.linspace(0, knots - 1, samples), np.arange(knots), rng.standard_normal(knots)),
        np.float32,
    )


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
