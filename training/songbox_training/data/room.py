"""Imitates a room and a sound card: echoes, noise, hum, knocks, gain and clipping."""

import numpy as np
import scipy.fft

from songbox.song import SAMPLE_RATE, Audio

GAIN_DB = 18.0
NOISE_DB = (-3.0, 17.0)
NOISY_SHARE = 0.5
HUMMING_SHARE = 0.25
ECHO_SHARE = 0.3
ECHO_S = (0.02, 0.3)  # The time in which an echo falls by 60 dB.
ECHO_DB = (-12.0, 3.0)
BANK_SAMPLES = 2**17


def random_gain(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a factor between two gains in decibels."""
    return float(10 ** (rng.uniform(low, high) / 20))


class RoomAugmenter:
    """Levels are relative to the recordings' own. Each method changes audio of up to 4 s in place."""

    def __init__(self, song_level: float, background_level: float, rng: np.random.Generator) -> None:
        self._song, self._rng = song_level, rng
        # Gated or very clean recordings must still prepare the network for a real room.
        self._background = min(max(background_level, song_level / 300), song_level / 20)
        self._noises = [_noise(slope, rng) for slope in (0, 0, 0.25, 0.5, 0.75, 1, 1, 1.25, 1.5)]
        self._hums = [_hum(hertz, rng) for hertz in (50, 60) * 6]

    def augment(self, audio: Audio, severity: float = 1.0) -> None:
        rng = self._rng
        if rng.random() < severity * ECHO_SHARE:
            self._echo(audio)
        if rng.random() < severity * NOISY_SHARE:
            self._add(audio, self._noises, self._background * random_gain(rng, *NOISE_DB))
        if rng.random() < HUMMING_SHARE:
            self._add(audio, self._hums, self._song * random_gain(rng, -20, 15))
        if rng.random() < 0.1:
            self._click(audio)
        # Usual gains are the likeliest, so that the level still helps to tell the bird from its neighbour.
        audio *= 10 ** (rng.triangular(-GAIN_DB, 0, GAIN_DB) / 20)
        np.clip(audio, -1, 1, out=audio)

    def add_cage_sounds(self, audio: Audio) -> None:
        """Add sounds that are not song: clicks, bursts of noise, an overdriven input, dropouts."""
        rng = self._rng
        for _ in range(rng.integers(4)):
            start = rng.integers(len(audio))
            stretch = audio[start : start + round(SAMPLE_RATE * 10 ** rng.uniform(-2.2, 0))]
            kind = rng.random()
            if kind < 0.2:
                self._click(audio)
            elif kind < 0.3:
                stretch[:] = 0
            elif kind < 0.4:
                self._add(stretch, self._hums, random_gain(rng, -10, 30))
            else:
                self._add(stretch, self._noises[:4], self._song * random_gain(rng, -20, 30))

    def _echo(self, audio: Audio) -> None:
        samples = round(SAMPLE_RATE * np.exp(self._rng.uniform(*np.log(ECHO_S))))
        response = np.zeros(samples, np.float32)
        self._add(response, self._noises[:2], 1)
        response *= np.exp(np.linspace(0, -np.log(1000), samples, dtype=np.float32))
        response *= random_gain(self._rng, *ECHO_DB) / np.linalg.norm(response)
        response[0] += 1
        size = scipy.fft.next_fast_len(len(audio) + samples, real=True)
        audio[:] = scipy.fft.irfft(scipy.fft.rfft(audio, size) * scipy.fft.rfft(response, size), size)[
            : len(audio)
        ]

    def _click(self, audio: Audio) -> None:
        start = self._rng.integers(len(audio))
        level = self._song * random_gain(self._rng, 0, 35)
        self._add(audio[start : start + self._rng.integers(1, 32)], self._noises[:1], level)

    def _add(self, audio: Audio, bank: list[Audio], level: float) -> None:
        start = self._rng.integers(BANK_SAMPLES - len(audio))
        audio += level * bank[self._rng.integers(len(bank))][start : start + len(audio)]


def _noise(slope: float, rng: np.random.Generator) -> Audio:
    """Make noise whose amplitude falls as frequency ** -slope, and whose first difference has level 1."""
    spectrum = scipy.fft.rfft(rng.standard_normal(BANK_SAMPLES))
    hertz = scipy.fft.rfftfreq(BANK_SAMPLES, 1 / SAMPLE_RATE)
    noise = scipy.fft.irfft(spectrum * np.maximum(hertz, 200) ** -slope)
    return np.asarray(noise / np.diff(noise).std(), np.float32)


def _hum(hertz: float, rng: np.random.Generator) -> Audio:
    phase = (2 * np.pi * hertz / SAMPLE_RATE * np.arange(BANK_SAMPLES)).astype(np.float32)
    fall = rng.uniform(1, 2)
    # A transformer hums in odd harmonics, a rectifier in all.
    numbers = range(1, rng.integers(8, 40), rng.integers(1, 3))
    harmonics = [np.sin(n * phase + rng.uniform(0, 7)) * rng.uniform(0.5, 1) / n**fall for n in numbers]
    return np.asarray(np.sum(harmonics, axis=0), np.float32)
