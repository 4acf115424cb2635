"""Cuts audio into sounds by its loudness, at a threshold that the recordings themselves choose."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.typing import NDArray

from songbox.recogniser.features import Floats
from songbox.song import SAMPLE_RATE, Audio
from songbox_training.discovery.trills import are_in_trill, cut_trill, widen

Spans = NDArray[np.int64]
"""An onset and an offset sample in each row."""

NO_SPANS: Spans = np.zeros((0, 2), np.int64)
LOW_HZ, HIGH_HZ = 500, 10_000
STEP_SAMPLES = 16
MIN_GAP_SAMPLES = 3 * SAMPLE_RATE // 1000
MIN_SOUND_SAMPLES = 20 * SAMPLE_RATE // 1000
MIN_TRILLED_SAMPLES = 5 * SAMPLE_RATE // 1000
MIN_UNBROKEN_TRILL_SAMPLES = 300 * SAMPLE_RATE // 1000
ATTACHED_GAP_SAMPLES, ATTACHED_DB = 20 * SAMPLE_RATE // 1000, 6.0
THRESHOLDS_DB = (6.0, 7.5, 9.0, 10.5, 12.0, 15.0, 18.0, 21.0, 24.0, 27.0, 30.0)
DIPS_DB = (np.inf, 18.0, 15.0, 12.0)
DIP_STEPS = 70
THRESHOLD_CHANGE_DB, DIP_CHANGE_DB = 3.0, 2.0
CLEARLY_BETTER = 0.03
MAX_RANGE_DB = 55.0
_BAND = scipy.signal.butter(4, [LOW_HZ, HIGH_HZ], "bandpass", fs=SAMPLE_RATE, output="sos")


class Rule(NamedTuple):
    """A sound lies above the threshold. Echoes keep gaps above it too, so a deep dip also ends a sound."""

    threshold_db: float = 9.0
    dip_db: float = np.inf


RULES = tuple(Rule(threshold_db, dip_db) for dip_db in DIPS_DB for threshold_db in THRESHOLDS_DB)


class Piece:
    """A few seconds of a recording, and their loudness at every STEP_SAMPLES.

    `masks` are the spans in which the daemon played a sound over the song.
    """

    def __init__(self, audio: Audio, highest_hz: int, masks: Spans = NO_SPANS) -> None:
        self.audio, self.highest_hz, self.masks = audio, highest_hz, masks
        self.decibels = _decibels(audio)
        # A dip's depth counts from the lower of the peaks on either side.
        dips_db = scipy.ndimage.grey_closing(self.decibels, DIP_STEPS) - self.decibels
        self._dips_db = scipy.ndimage.grey_opening(dips_db, 8)

    def segment(self, rule: Rule) -> Spans:
        """Return the sounds that could be syllables. One as short as a click counts only in a trill."""
        spans = np.concatenate([NO_SPANS, *map(self._cut, self.loud_spans(rule, MIN_TRILLED_SAMPLES))])
        whole = (spans[:, 1] - spans[:, 0] >= MIN_SOUND_SAMPLES) | are_in_trill(spans)
        # A click that leads straight into a sound, and is about as loud, is the start of that syllable.
        leads = ~whole[:-1] & whole[1:] & (spans[1:, 0] - spans[:-1, 1] < ATTACHED_GAP_SAMPLES)
        for click in np.flatnonzero(leads):
            if self._loudness(spans[click]).max() > self._loudness(spans[click + 1]).max() - ATTACHED_DB:
                spans[click + 1, 0] = spans[click, 0]
        return widen(spans[whole], len(self.audio))

    def _cut(self, span: Spans) -> Spans:
        if span[1] - span[0] < MIN_UNBROKEN_TRILL_SAMPLES:
            return span[None]
        return np.asarray(span[0] + STEP_SAMPLES * cut_trill(self._loudness(span)))

    def _loudness(self, span: Spans) -> Floats:
        return self.decibels[span[0] // STEP_SAMPLES : span[1] // STEP_SAMPLES]

    def loud_spans(self, rule: Rule, min_samples: int = MIN_SOUND_SAMPLES) -> Spans:
        loud = (self.decibels > rule.threshold_db) & (self._dips_db < rule.dip_db)
        edges = STEP_SAMPLES * np.flatnonzero(np.diff(loud, prepend=False, append=False))
        gaps = edges[1:-1].reshape(-1, 2)
        gaps = gaps[gaps[:, 1] - gaps[:, 0] >= MIN_GAP_SAMPLES]
        spans: Spans = np.r_[edges[:1], gaps.ravel(), edges[-1:]].reshape(-1, 2)
        return spans[spans[:, 1] - spans[:, 0] >= min_samples]


def overlaps(these: Spans, those: Spans) -> NDArray[np.int64]:
    """Return the number of samples that each of `these` shares with each of `those`."""
    shared = np.minimum.outer(these[:, 1], those[:, 1]) - np.maximum.outer(these[:, 0], those[:, 0])
    return np.asarray(shared.clip(0))


def _decibels(audio: Audio) -> Floats:
    """Measure the loudness over the audio's own background, so that the gain does not matter."""
    steps = len(audio) // STEP_SAMPLES
    band = scipy.signal.sosfiltfilt(_BAND, audio, padtype=None)[: steps * STEP_SAMPLES]
    power = np.square(band).reshape(steps, -1).mean(axis=1)
    decibels = 10 * np.log10(scipy.ndimage.gaussian_filter1d(power, 2) + 1e-20)
    # A dropout or padding is not the room's background.
    nonzero = audio[: steps * STEP_SAMPLES].reshape(steps, -1).any(axis=1)
    if not nonzero.any():
        return np.zeros(steps, np.float32)
    background, peak = np.percentile(decibels[nonzero], [10, 99])
    # A recorder that silences every gap leaves no background at all.
    is_gated = np.count_nonzero(np.diff(nonzero)) > 4 * len(audio) / SAMPLE_RATE
    return np.asarray(decibels - max(-np.inf if is_gated else background, peak - MAX_RANGE_DB), np.float32)


def steadiest_rule(pieces: Sequence[Piece], rules: Sequence[Rule] = RULES) -> Rule:
    """Find the rule that could change a little with the fewest sounds splitting, joining or vanishing."""

    @cache
    def steadiness(rule: Rule) -> float:
        lax = Rule(rule.threshold_db - THRESHOLD_CHANGE_DB, rule.dip_db + DIP_CHANGE_DB)
        strict = Rule(rule.threshold_db + THRESHOLD_CHANGE_DB, rule.dip_db - DIP_CHANGE_DB)
        score = 0.0
        for piece in pieces:
            wholes, parts = piece.loud_spans(lax), piece.loud_spans(strict)
            counts = np.bincount(wholes[:, 0].searchsorted(parts[:, 0], "right") - 1)
            score += 2 * np.count_nonzero(counts == 1) - (len(wholes) + len(parts)) / 2
        return score

    best, *others = (
        max(same_dip, key=steadiness) for _, same_dip in groupby(rules, lambda rule: rule.dip_db)
    )
    for rule in others:
        # Syllables have dips of their own, so a shallower one has to be clearly better.
        if steadiness(rule) > steadiness(best) + CLEARLY_BETTER * abs(steadiness(best)):
            best = rule
    return best
