"""The recordings under review, and what the edits need to hear in them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recordings.audio import read_stretch
from songbox.recordings.segments import Labelled
from songbox.song import SAMPLE_RATE, Audio
from songbox.web.review.marks import Mark
from songbox.web.sound import WINDOW_SAMPLES, Contrast, Decibels, spectrogram

MAX_STRETCH_S = 60.0
_MARGIN_S = WINDOW_SAMPLES / SAMPLE_RATE
_LEVEL_STEP_S = 0.001
_SONG_ROWS = slice(8, None)  # above 500 Hz
_AUDIBLE_DB = 8.0
_CONTRAST_EXAMPLES = 40


class Recording(NamedTuple):
    source: Labelled
    name: str
    duration_s: float

    def audio(self, start_s: float, end_s: float) -> Audio:
        return read_stretch(self.source.audio, start_s, end_s, self.source.channel)

    def spectrogram(self, times_s: NDArray[np.float64]) -> Decibels:
        """A column at each of these rising times."""
        start_s = max(0.0, times_s[0] - _MARGIN_S)
        audio = self.audio(start_s, times_s[-1] + _MARGIN_S)
        return spectrogram(audio, np.round((times_s - start_s) * SAMPLE_RATE).astype(np.int64))


def recording_at(recordings: Sequence[Recording], index: int) -> Recording:
    if not 0 <= index < len(recordings):
        raise SongboxError(f"There is no recording {index}.")
    return recordings[index]


def fitting_contrast(recordings: Sequence[Recording], marks: Sequence[Mark]) -> Contrast:
    """One contrast for all, so that a faint noise does not look like a syllable."""
    examples = []
    for mark in marks[:: len(marks) // _CONTRAST_EXAMPLES + 1]:
        times_s = np.linspace(mark.onset_s - 0.05, min(mark.offset_s, mark.onset_s + 1) + 0.05, 60)
        with suppress(SongboxError):  # damage is reported when the whole recording is heard
            examples.append(recordings[mark.recording].spectrogram(times_s))
    return Contrast.fitting(examples)


def loudest_sound(recording: Recording, start_s: float, end_s: float) -> tuple[float, float]:
    """The onset and offset of the loudest sound in a gap."""
    # Clear of the ends, where the neighbours still sound.
    times_s, levels = _levels(recording, start_s + _MARGIN_S, end_s - _MARGIN_S)
    peaks = 1 + np.flatnonzero((levels[1:-1] >= levels[:-2]) & (levels[1:-1] > levels[2:]))
    if not len(peaks) or (height := levels[peaks].max() - np.percentile(levels, 10)) < _AUDIBLE_DB:
        raise SongboxError("No sound stands out in the next gap. Drag across the song to add a syllable.")
    peak = peaks[levels[peaks].argmax()]
    return _run_around(times_s, levels >= levels[peak] - min(0.6 * height, 25), peak)


def quietest_moment(recording: Recording, start_s: float, end_s: float) -> tuple[float, float]:
    """The start and end of the deepest dip in a syllable, away from its ends."""
    fifth_s = (end_s - start_s) / 5
    times_s, levels = _levels(recording, start_s + fifth_s, end_s - fifth_s)
    depth = levels.max() - levels.min()
    return _run_around(times_s, levels <= levels.min() + 0.4 * depth * (depth > _AUDIBLE_DB), levels.argmin())


def _levels(recording: Recording, start_s: float, end_s: float) -> tuple[NDArray[np.float64], Decibels]:
    times_s = np.arange(
        start_s, min(max(end_s, start_s + _LEVEL_STEP_S), start_s + MAX_STRETCH_S), _LEVEL_STEP_S
    )
    power = 10 ** (recording.spectrogram(times_s)[:, _SONG_ROWS] / 10)
    return times_s, 10 * np.log10(power.sum(axis=1))


def _run_around(
    times_s: NDArray[np.float64], inside: NDArray[np.bool_], place: np.intp
) -> tuple[float, float]:
    run = times_s[inside & (np.cumsum(~inside) == np.count_nonzero(~inside[:place]))]
    return float(run[0]), float(run[-1])
