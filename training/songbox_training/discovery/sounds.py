"""What is measured of each sound: its shape, whether a voice made it, and whether it is part of a song."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from songbox.grammar.bouts import SILENCE_SAMPLES
from songbox.model.manifest import Features
from songbox.recogniser.features import Floats, extract
from songbox.song import SAMPLE_RATE, Audio
from songbox_training.discovery.segments import HIGH_HZ, LOW_HZ, STEP_SAMPLES, Loudness, Spans

HOP_SAMPLES = 64
BANDS = 32
BAND_KNEE_HZ = 10_000  # Bands widen in proportion to their frequency plus this.
RANGE_DB = 25.0
CEPSTRA = 13
MAX_FRAMES = 40
VOICED_RIPPLE = 0.75  # Noise has 0.5 to 0.65.
SONG_SOUNDS = 4
SONG_VOICED_SHARE = 0.08


class Shape(NamedTuple):
    """Cosine transforms of a sound's spectrum in decibels, whatever its level."""

    frames: Floats
    """The first CEPSTRA terms, which smooth it, through time."""
    harmonics: Floats
    """The mean of the other terms, which tell the pitch."""


@dataclass(frozen=True, eq=False)
class Piece:
    """A few seconds of a recording, with what is needed to describe the sounds in it."""

    audio: Audio
    loudness: Loudness
    highest_hz: int

    def spectrogram(self, centres: NDArray[np.int64]) -> Floats:
        """Log power, in the finest bins."""
        settings = Features(low_hz=LOW_HZ, high_hz=min(HIGH_HZ, self.highest_hz), bins_per_band=1)
        audio = np.pad(self.audio, settings.window_samples // 2)
        # At full scale, so that the floor of the features lies below the quietest recording.
        return extract(audio / max(np.abs(audio).max(), np.float32(1e-12)), centres, settings)

    def spectrograms(self, spans: Spans) -> list[Floats]:
        centres = [np.arange(onset + HOP_SAMPLES // 2, offset, HOP_SAMPLES) for onset, offset in spans]
        joined = self.spectrogram(np.concatenate([np.zeros(0, np.int64), *centres]))
        return np.split(joined, np.cumsum([len(own) for own in centres], dtype=int))[:-1]

    def voiced(self, spans: Spans) -> NDArray[np.bool_]:
        return np.array([_is_voiced(spectrogram) for spectrogram in self.spectrograms(spans)], bool)

    def shapes(self, spans: Spans) -> list[Shape]:
        decibels = self.loudness.decibels
        quiet = np.flatnonzero(decibels <= np.percentile(decibels, 20))[::8]
        background = np.exp(self.spectrogram(STEP_SAMPLES * quiet)).mean(axis=0)
        # Adding the background once more evens out its flicker.
        return [_shape(np.exp(spectrogram) + background) for spectrogram in self.spectrograms(spans)]


class Sounds(NamedTuple):
    """The sounds of all pieces, in order. Each field but the first has an entry for each sound."""

    sources: Sequence[Piece]
    pieces: NDArray[np.int64]
    spans: Spans
    shapes: list[Shape]
    voiced: NDArray[np.bool_]
    sung: NDArray[np.bool_]
    follows: NDArray[np.bool_]

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.spans[:, 1] - self.spans[:, 0]


def gather(pieces: Sequence[Piece], spans: Sequence[Spans]) -> Sounds:
    voiced = list(map(Piece.voiced, pieces, spans))
    return Sounds(
        pieces,
        np.repeat(np.arange(len(pieces)), list(map(len, spans))),
        np.concatenate(spans),
        [own for found in map(Piece.shapes, pieces, spans) for own in found],
        np.concatenate(voiced),
        np.concatenate(list(map(in_song, spans, voiced))),
        np.concatenate(list(map(follows, spans))),
    )


def _shape(power: Floats) -> Shape:
    count = min(len(power) // 2, MAX_FRAMES)
    starts = np.arange(count + 1) * len(power) // count
    frames = np.add.reduceat(power @ _bands(power.shape[1]), starts[:-1]) / np.diff(starts)[:, None]
    return Shape(_cepstra(frames.astype(np.float32))[:, :CEPSTRA], _cepstra(power)[:, CEPSTRA:].mean(axis=0))


def _cepstra(power: Floats) -> Floats:
    decibels = 10 * np.log10(power / power.mean() + 10 ** (-RANGE_DB / 10))
    return np.asarray(scipy.fft.dct(decibels, norm="ortho") / power.shape[1] ** 0.5, np.float32)


def _is_voiced(spectrogram: Floats) -> bool:
    """Whether harmonics stand out of the spectrum by more than the chance ripples of noise do."""
    magnitude = np.exp(spectrogram / 2)
    envelope = scipy.ndimage.uniform_filter1d(magnitude, 17, axis=1)
    ripple = np.average((magnitude / envelope - 1) ** 2, axis=1, weights=envelope) ** 0.5
    return bool(np.percentile(ripple, 70) > VOICED_RIPPLE)


def follows(spans: Spans) -> NDArray[np.bool_]:
    """Whether each sound comes after the one before it with less than a bout's pause."""
    return np.asarray(spans[:, 0] - np.r_[-SILENCE_SAMPLES, spans[:-1, 1]] < SILENCE_SAMPLES)


def in_song(spans: Spans, voiced: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Whether each sound is in a run with a voice in it. A call has no run, and wing flaps have no voice."""
    runs = np.cumsum(~follows(spans))
    sounds, voices = np.bincount(runs), np.bincount(runs, voiced)
    return np.asarray(((sounds >= SONG_SOUNDS) & (voices >= SONG_VOICED_SHARE * sounds))[runs])


@cache
def _bands(bins: int) -> Floats:
    hertz = LOW_HZ + np.arange(bins) * SAMPLE_RATE / Features().window_samples
    pitch = np.log(hertz + BAND_KNEE_HZ)
    centres, width = np.linspace(pitch[0], pitch[-1], BANDS, retstep=True)
    weights = np.exp(-(((pitch[:, None] - centres) / (0.6 * width)) ** 2) / 2)
    return np.asarray(weights / weights.sum(axis=0), np.float32)
