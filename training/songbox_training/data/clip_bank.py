"""Joins clips end to end, so that they can be played from any point at any speed."""

import numpy as np
import soxr
from numba import njit

from songbox.song import SAMPLE_RATE, UNKNOWN, Audio
from songbox_training.data.clips import FOREIGN, Clip

UNLABELLED = -1
# Cubic interpolation is clean only well below the Nyquist frequency.
OVERSAMPLING = 2


class ClipBank:
    """Holds the song, and then the quiet clips. Positions are in samples."""

    def __init__(self, song: list[Clip], quiet: list[Clip], labels: list[str]) -> None:
        clips = [*song, *quiet]
        edges = np.cumsum([0, *(len(clip.audio) for clip in clips)])
        audio = np.concatenate([clip.audio for clip in clips])
        self._oversampled: Audio = soxr.resample(audio, 1, OVERSAMPLING)
        self.song_end, self.end = int(edges[len(song)]), len(audio)

        codes = {label: code for code, label in enumerate(labels)} | {
            UNKNOWN: UNLABELLED,
            FOREIGN: len(labels),
        }
        placed = [(edge, s) for edge, clip in zip(edges, song, strict=False) for s in clip.segments]
        self.onsets = np.array([edge + s.onset_s * SAMPLE_RATE for edge, s in placed])
        self.offsets = np.array([edge + s.offset_s * SAMPLE_RATE for edge, s in placed])
        self.classes = np.array([codes[s.label] for _, s in placed])
        self.unknown_class = len(labels)

        # Levels are of the first difference, so that hum and rumble do not count.
        block = SAMPLE_RATE // 200
        levels = np.diff(audio, prepend=0)[: len(audio) // block * block].reshape(-1, block).std(axis=1)
        times = (np.arange(len(levels)) + 0.5) * block
        in_syllable = np.searchsorted(self.onsets, times) > np.searchsorted(self.offsets, times)
        self.song_level = _level(levels[in_syllable], 75, otherwise=0.01)
        self.background_level = _level(levels[~in_syllable], 30, otherwise=self.song_level / 300)

    def play(self, position: float, speed: float, gain: float, out: Audio) -> None:
        """Fill `out`, starting at `position`. A negative speed plays backwards."""
        _interpolate(self._oversampled, position * OVERSAMPLING, speed * OVERSAMPLING, np.float32(gain), out)


def _level(levels: Audio, percentile: float, otherwise: float) -> float:
    nonzero = levels[levels > 0]
    return float(np.percentile(nonzero, percentile)) if len(nonzero) else otherwise


@njit(cache=True, nogil=True, fastmath=True)
def _interpolate(audio: Audio, position: float, step: float, gain: np.float32, out: Audio) -> None:
    half, two, three = np.float32(0.5), np.float32(2), np.float32(3)
    for i in range(len(out)):
        at = position + i * step
        whole = int(at)
        if not 1 <= whole < len(audio) - 2:
            out[i] = 0
            continue
        t, first = np.float32(at - whole), np.uint64(whole - 1)
        a, b = audio[first], audio[first + np.uint64(1)]
        c, d = audio[first + np.uint64(2)], audio[first + np.uint64(3)]
        cubic = three * (b - c) + d - a
        out[i] = gain * (b + half * t * (c - a + t * (a - two * b + c - cubic + t * cubic)))
