"""Cuts audio into sounds by its loudness, at a threshold that the recordings themselves choose."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

from songbox.recogniser.features import Floats
from songbox.song import SAMPLE_RATE, Audio

Spans = NDArray[np.int64]
"""An onset and an offset sample in each row."""

LOW_HZ, HIGH_HZ = 500, 10_000
STEP_SAMPLES = 16
MIN_GAP_SAMPLES = 3 * SAMPLE_RATE // 1000
MIN_SOUND_SAMPLES = 20 * SAMPLE_RATE // 1000
THRESHOLDS_DB = (6.0, 7.5, 9.0, 10.5, 12.0, 15.0, 18.0, 21.0, 24.0, 27.0, 30.0)
DIPS_DB = (np.inf, 18.0, 15.0, 12.0)
DIP_STEPS = 70
THRESHOLD_PLAY_DB, DIP_PLAY_DB = 3.0, 2.0
CLEARLY_BETTER = 0.03
MAX_RANGE_DB = 55.0
_BAND = scipy.signal.butter(4, [LOW_HZ, HIGH_HZ], "bandpass", fs=SAMPLE_RATE, output="sos")


class Loudness(NamedTuple):
    """A value for every STEP_SAMPLES."""

    decibels: Floats
    """Above the audio's own background, so that the gain does not matter."""
    dips_db: Floats
    """Below the lower of the peaks on either side."""


def measure(audio: Audio) -> Loudness:
    decibels = _decibels(audio)
    dips_db = scipy.ndimage.grey_closing(decibels, DIP_STEPS) - decibels
    return Loudness(decibels, scipy.ndimage.grey_opening(dips_db, 8))


def _decibels(audio: Audio) -> Floats:
    steps = len(audio) // STEP_SAMPLES
    band = scipy.signal.sosfiltfilt(_BAND, audio, padtype=None)[: steps * STEP_SAMPLES]
    power = np.square(band).reshape(steps, -1).mean(axis=1)
    decibels = 10 * np.log10(scipy.ndimage.gaussian_filter1d(power, 2) + 1e-20)
    # A dropout or padding is not the room's background.
    heard = audio[: steps * STEP_SAMPLES].reshape(steps, -1).any(axis=1)
    if not heard.any():
        return np.zeros(steps, np.float32)
    background, peak = np.percentile(decibels[heard], [10, 99])
    # Unless the recorder gates every gap, and leaves no background at all.
    is_gated = np.count_nonzero(np.diff(heard)) > 4 * len(audio) / SAMPLE_RATE
    return np.asarray(decibels - max(-np.inf if is_gated else background, peak - MAX_RANGE_DB), np.float32)


class Rule(NamedTuple):
    """A sound lies above the threshold. Echoes keep gaps above it too, so a deep dip also ends a sound."""

    threshold_db: float = 9.0
    dip_db: float = np.inf


def cut(loudness: Loudness, rule: Rule) -> Spans:
    above = _runs((loudness.decibels > rule.threshold_db) & (loudness.dips_db < rule.dip_db))
    return np.asarray(above[above[:, 1] - above[:, 0] >= MIN_SOUND_SAMPLES], np.int64)


def steadiest_rule(pieces: Sequence[Loudness]) -> Rule:
    """The rule under which the most sounds would neither split, join nor vanish if it were a little off."""

    @cache
    def steadiness(rule: Rule) -> float:
        lax = Rule(rule.threshold_db - THRESHOLD_PLAY_DB, rule.dip_db + DIP_PLAY_DB)
        strict = Rule(rule.threshold_db + THRESHOLD_PLAY_DB, rule.dip_db - DIP_PLAY_DB)
        score = 0.0
        for piece in pieces:
            wholes, parts = cut(piece, lax), cut(piece, strict)
            counts = np.bincount(wholes[:, 0].searchsorted(parts[:, 0], "right") - 1)
            score += 2 * np.count_nonzero(counts == 1) - (len(wholes) + len(parts)) / 2
        return score

    best, *others = (max((Rule(db, dip_db) for db in THRESHOLDS_DB), key=steadiness) for dip_db in DIPS_DB)
    for rule in others:
        # Syllables have dips of their own, so a shallower one has to be clearly better.
        if steadiness(rule) > steadiness(best) + CLEARLY_BETTER * abs(steadiness(best)):
            best = rule
    return best


def _runs(loud: NDArray[np.bool_]) -> Spans:
    edges = STEP_SAMPLES * np.flatnonzero(np.diff(loud, prepend=False, append=False))
    onsets, offsets = edges[::2], edges[1::2]
    apart = onsets[1:] - offsets[:-1] >= MIN_GAP_SAMPLES
    return np.column_stack([np.r_[onsets[:1], onsets[1:][apart]], np.r_[offsets[:-1][apart], offsets[-1:]]])
