"""Measures each sound's cepstrum, whether it is voiced, and whether it is part of a song."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.ndimage
from numpy.typing import NDArray

from songbox.grammar.bouts import is_bout_gap
from songbox.model.manifest import Features
from songbox.recogniser.features import Floats, extract
from songbox.song import SAMPLE_RATE
from songbox_training.discovery.segments import HIGH_HZ, LOW_HZ, STEP_SAMPLES, Piece, Spans, overlaps

HOP_SAMPLES = 64
BANDS = 32
BAND_KNEE_HZ = 10_000  # Bands widen in proportion to their frequency plus this.
RANGE_DB = 25.0
CEPSTRA = 13
MAX_FRAMES = 40
VOICED_RIPPLE = 0.75  # Noise has 0.5 to 0.65.
SONG_SOUNDS = 4
SONG_VOICED_SHARE = 0.08


class Cepstrum(NamedTuple):
    """The cosine transform of a sound's spectrum in decibels, which does not depend on its level."""

    frames: Floats
    """The first CEPSTRA terms, which give the smoothed spectrum, for each frame."""
    harmonics: Floats
    """The mean of the other terms, which tell the pitch."""


class Sounds:
    """The sounds of some pieces, in order. Every attribute but `pieces` has an entry for each sound."""

    def __init__(self, pieces: Sequence[Piece], spans: Sequence[Spans]) -> None:
        voiced = list(map(are_voiced, pieces, spans))
        self.pieces = pieces
        self.piece_index = np.repeat(np.arange(len(pieces)), list(map(len, spans)))
        self.spans: Spans = np.concatenate(spans)
        self.lengths = self.spans[:, 1] - self.spans[:, 0]
        self.cepstra = [cepstrum for found in map(cepstra, pieces, spans) for cepstrum in found]
        self.voiced = np.concatenate(voiced)
        self.in_song = np.concatenate(list(map(are_song, spans, voiced)))
        self.follows = np.concatenate(list(map(_follows, spans)))
        self.masked = np.concatenate(
            [overlaps(s, p.masks).any(axis=1) for p, s in zip(pieces, spans, strict=True)]
        )


def cepstra(piece: Piece, spans: Spans) -> list[Cepstrum]:
    quiet = np.flatnonzero(piece.decibels <= np.percentile(piece.decibels, 20))[::8]
    background = np.exp(_spectrogram(piece, STEP_SAMPLES * quiet)).mean(axis=0)
    # Adding the mean background once more smooths out its random changes.
    return [_cepstrum(np.exp(spectrogram) + background) for spectrogram in _spectrograms(piece, spans)]


def are_voiced(piece: Piece, spans: Spans) -> NDArray[np.bool_]:
    return np.array([_is_voiced(spectrogram) for spectrogram in _spectrograms(piece, spans)], bool)


def _spectrogram(piece: Piece, centres: NDArray[np.int64]) -> Floats:
    settings = Features(low_hz=LOW_HZ, high_hz=min(HIGH_HZ, piece.highest_hz), bins_per_band=1)
    audio = np.pad(piece.audio, settings.window_samples // 2)
    # At full scale, even the quietest recording lies above the floor of the features.
    return extract(audio / max(np.abs(audio).max(), np.float32(1e-12)), centres, settings)


def _spectrograms(piece: Piece, spans: Spans) -> list[Floats]:
    centres = [np.arange(onset + HOP_SAMPLES // 2, offset, HOP_SAMPLES) for onset, offset in spans]
    joined = _spectrogram(piece, np.concatenate([np.zeros(0, np.int64), *centres]))
    return np.split(joined, np.cumsum(list(map(len, centres)), dtype=int))[:-1]


def _cepstrum(power: Floats) -> Cepstrum:
    count = np.clip(len(power) // 2, 1, MAX_FRAMES)
    starts = np.arange(count + 1) * len(power) // count
    frames = np.add.reduceat(power @ _bands(power.shape[1]), starts[:-1]) / np.diff(starts)[:, None]
    harmonics = _transform(power)[:, CEPSTRA:].mean(axis=0)
    return Cepstrum(_transform(frames.astype(np.float32))[:, :CEPSTRA], harmonics)


def _transform(power: Floats) -> Floats:
    decibels = 10 * np.log10(power / power.mean() + 10 ** (-RANGE_DB / 10))
    return np.asarray(scipy.fft.dct(decibels, norm="ortho") / power.shape[1] ** 0.5, np.float32)


def _is_voiced(spectrogram: Floats) -> bool:
    """Whether harmonics stand out of the spectrum by more than the chance ripples of noise do."""
    magnitude = np.exp(spectrogram / 2)
    envelope = scipy.ndimage.uniform_filter1d(magnitude, 17, axis=1)
    ripple = np.average((magnitude / envelope - 1) ** 2, axis=1, weights=envelope) ** 0.5
    return bool(np.percentile(ripple, 70) > VOICED_RIPPLE)


def _follows(spans: Spans) -> NDArray[np.bool_]:
    """Whether each sound is in the same bout as the one before it."""
    return ~is_bout_gap(np.r_[-np.inf, spans[:-1, 1]], spans[:, 0])


def are_song(spans: Spans, voiced: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Song is a run of sounds of which some are voiced. A call is alone, and wing flaps are not voiced."""
    runs = np.cumsum(~_follows(spans))
    sounds, voices = np.bincount(runs), np.bincount(runs, voiced)
    return np.asarray(((sounds >= SONG_SOUNDS) & (voices >= SONG_VOICED_SHARE * sounds))[runs])


@cache
def _bands(bins: int) -> Floats:
    hertz = LOW_HZ + np.arange(bins) * SAMPLE_RATE / Features().window_samples
    pitch = np.log(hertz + BAND_KNEE_HZ)
    centres, width = np.linspace(pitch[0], pitch[-1], BANDS, retstep=True)
    weights = np.exp(-(((pitch[:, None] - centres) / (0.6 * width)) ** 2) / 2)
    return np.asarray(weights / weights.sum(axis=0), np.float32)
