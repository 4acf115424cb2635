"""A recording under review, and what the review measures in its sound."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recordings.audio import read_stretch
from songbox.recordings.labelled import LabelledRecording
from songbox.song import SAMPLE_RATE, Audio, Segment
from songbox.web.media import MAX_CLIP_S, ROWS, WINDOW_SAMPLES, Decibels, spectrogram
from songbox.web.review.syllables import ReviewItem

Floats = NDArray[np.float32]
Times = NDArray[np.float64]

_MARGIN_S = WINDOW_SAMPLES / SAMPLE_RATE
_LEVEL_STEP_S = 0.001
_HUM_ROWS = 8  # Below 500 Hz, a room is often louder than its bird.
_AUDIBLE_DB = 8.0
_CONTRAST_EXAMPLES = 40

_TIME_BINS, _FRAMES_PER_BIN = 8, 2
_BAND_EDGES = np.unique(np.geomspace(_HUM_ROWS, ROWS * 0.85, 25).astype(int))  # They span 0.5 to 10 kHz.
FEATURE_COUNT = _TIME_BINS * (len(_BAND_EDGES) - 1) + 1
_RANGE_DB = 45.0
_DURATION_WEIGHT = 120.0  # A duration that is 10% off counts as much as about 1 dB in every cell.
_MAX_SYLLABLE_S = 2.0  # A `?` may cover a whole file.
_BATCH_S = 10.0


class Recording(NamedTuple):
    source: LabelledRecording
    name: str
    duration_s: float

    def audio(self, start_s: float, end_s: float) -> Audio:
        return read_stretch(self.source.audio, start_s, end_s, self.source.channel)

    def spectrogram(self, times_s: Times) -> Decibels:
        start_s = max(0.0, times_s.min() - _MARGIN_S)
        audio = self.audio(start_s, times_s.max() + _MARGIN_S)
        return spectrogram(audio, np.round((times_s - start_s) * SAMPLE_RATE).astype(np.int64))

    def features(self, syllables: list[ReviewItem]) -> Iterator[tuple[list[ReviewItem], Floats]]:
        """Yields batches of the syllables, which must be in time order, with a feature vector for each.

        A vector is a coarse spectrogram, scaled to one length and one loudness, and the duration.
        """
        frames = _TIME_BINS * _FRAMES_PER_BIN
        for _, group in groupby(syllables, lambda each: each.onset_s // _BATCH_S):
            batch = list(group)
            onsets, offsets = np.transpose([each.span for each in batch])
            durations = np.minimum(offsets - onsets, _MAX_SYLLABLE_S)
            times_s = onsets[:, None] + durations[:, None] * (np.arange(frames) + 0.5) / frames
            power = np.exp(self.spectrogram(times_s.ravel()) / 4.343)
            bands = np.add.reduceat(power, _BAND_EDGES, axis=1)[:, :-1]
            bins = bands.reshape(len(batch), _TIME_BINS, _FRAMES_PER_BIN, -1).sum(axis=2)
            levels = 10 * np.log10(bins).reshape(len(batch), -1)
            levels = np.maximum(levels, levels.max(axis=1, keepdims=True) - _RANGE_DB)
            levels -= levels.mean(axis=1, keepdims=True)
            yield batch, np.column_stack([levels, _DURATION_WEIGHT * np.log(durations / 0.1)])

    def loudest_sound(self, start_s: float, end_s: float) -> tuple[float, float]:
        """Finds the onset and offset of the loudest sound in a gap."""
        # The neighbouring syllables still sound at the ends of the gap.
        times_s, levels = self._levels(start_s + _MARGIN_S, end_s - _MARGIN_S)
        peaks = 1 + np.flatnonzero((levels[1:-1] >= levels[:-2]) & (levels[1:-1] > levels[2:]))
        if not len(peaks) or (height := levels[peaks].max() - np.percentile(levels, 10)) < _AUDIBLE_DB:
            raise SongboxError("No sound stands out in the next gap. Drag across the song to add a syllable.")
        peak = peaks[levels[peaks].argmax()]
        return _run_around(peak, times_s, levels >= levels[peak] - min(0.6 * height, 25))

    def deepest_dip(self, start_s: float, end_s: float) -> tuple[float, float]:
        """Finds the start and end of the quietest part of a syllable, away from its ends."""
        fifth_s = (end_s - start_s) / 5
        times_s, levels = self._levels(start_s + fifth_s, end_s - fifth_s)
        depth = levels.max() - levels.min()
        threshold = levels.min() + 0.4 * depth * (depth > _AUDIBLE_DB)
        return _run_around(levels.argmin(), times_s, levels <= threshold)

    def _levels(self, start_s: float, end_s: float) -> tuple[Times, Decibels]:
        end_s = min(max(end_s, start_s + _LEVEL_STEP_S), start_s + MAX_CLIP_S)
        times_s = np.arange(start_s, end_s, _LEVEL_STEP_S)
        power = 10 ** (self.spectrogram(times_s)[:, _HUM_ROWS:] / 10)
        return times_s, 10 * np.log10(power.sum(axis=1))


def sound_features(source: LabelledRecording, segments: list[Segment]) -> Floats:
    """The features of these segments, which must be in time order."""
    batches = Recording(source, "", 0).features([ReviewItem(0, 0, *segment) for segment in segments])
    return np.concatenate([np.zeros((0, FEATURE_COUNT), np.float32), *(rows for _, rows in batches)])


def fit_contrast(recordings: list[Recording], syllables: list[ReviewItem]) -> tuple[float, float]:
    """Chooses one dark and one bright level for all pictures, so that faint noise stays faint."""
    examples = []
    for each in syllables[:: len(syllables) // _CONTRAST_EXAMPLES + 1]:
        times_s = np.linspace(each.onset_s - 0.05, min(each.offset_s, each.onset_s + 1) + 0.05, 60)
        with suppress(SongboxError):  # Damage is reported when the whole recording is measured.
            examples.append(recordings[each.recording].spectrogram(times_s)[:, _HUM_ROWS:])
    if not examples:
        return -90.0, -25.0
    bright_db = float(np.percentile([example.max() for example in examples], 75)) - 3
    return float(np.clip(np.percentile(examples, 35), bright_db - 65, bright_db - 25)), bright_db


def _run_around(frame: np.intp, times_s: Times, inside: NDArray[np.bool_]) -> tuple[float, float]:
    run = times_s[inside & (np.cumsum(~inside) == np.count_nonzero(~inside[:frame]))]
    return float(run[0]), float(run[-1])
