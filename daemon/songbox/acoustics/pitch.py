"""The pitch of a whole syllable, and of a target's window.

Samples are indexes of `audio`, which counts as silent beyond its ends.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.harmonics import MIN_CLARITY, estimator
from songbox.acoustics.timing import ONSET_REACH_SAMPLES, excerpt, find_onset, spread_over_sound
from songbox.model.series import CONTOUR_STEP_MS, SYLLABLE_FRAMES, HarmonicSeries
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.jit import jit

MARGIN_SAMPLES = ONSET_REACH_SAMPLES
"""No audio further than this from a syllable is read."""
FRAME_SAMPLES = 512
FULL_RANGE_HZ = (400.0, 10_000.0)
SERIES_FACTOR = 1.33
"""A pitch is sought within this factor of its class's usual one. That is under an octave in all."""
MIN_PITCHED_SHARE = 0.25

Floats = NDArray[np.float64]


def syllable_pitch(audio: Audio, onset: int, offset: int, series: HarmonicSeries | None) -> float | None:
    """The median pitch of a syllable's frames, or of those in which its class has a pitch."""
    if series and not series.has_pitch:
        return None
    ranges_hz, least = _frame_ranges(series)
    return _median(syllable_frames(audio, onset, offset, ranges_hz), least) or None


def syllable_frames(audio: Audio, onset: int, offset: int, ranges_hz: Floats | None = None) -> Floats:
    """The pitches and clarities of SYLLABLE_FRAMES frames, which are spread over a syllable's sound."""
    centres = spread_over_sound(audio, onset, offset, SYLLABLE_FRAMES)
    ranges_hz = _frame_ranges(None)[0] if ranges_hz is None else ranges_hz
    return frame_pitches(audio, centres - FRAME_SAMPLES // 2, FRAME_SAMPLES, ranges_hz)


def frame_pitches(
    audio: Audio, starts: NDArray[np.int64], samples: int, ranges_hz: Floats | None = None
) -> Floats:
    """A row of pitches and a row of clarities, 0 where there is no pitch. `starts` must be in order."""
    frames, first = estimator(samples), int(starts[0])
    ranges_hz = np.tile(FULL_RANGE_HZ, (len(starts), 1)) if ranges_hz is None else ranges_hz
    return frames.estimate(
        excerpt(audio, first, int(starts[-1]) + frames.fft_samples), starts - first, ranges_hz
    )


def measure_pitch(window: Audio, low_hz: float, high_hz: float) -> float | None:
    """The pitch of up to 64 ms of sound, or None if it has none in this range."""
    found = frame_pitches(window, np.zeros(1, np.int64), len(window), np.array([[low_hz, high_hz]], float))
    return float(found[0, 0]) or None


def search_range(
    series: HarmonicSeries | None, window_ms: tuple[float, float], range_hz: tuple[float, float]
) -> tuple[float, float]:
    """Where to seek a window's pitch. A range under an octave, or without the series, stays as it is."""
    low_hz, high_hz = range_hz
    if not (series and series.contour_hz) or high_hz < 2 * low_hz:
        return range_hz
    step = min(round(sum(window_ms) / 2 / CONTOUR_STEP_MS), len(series.contour_hz) - 1)
    if not low_hz <= (usual_hz := series.contour_hz[step]) <= high_hz:
        return range_hz
    return max(usual_hz / SERIES_FACTOR, low_hz), min(usual_hz * SERIES_FACTOR, high_hz)


def warm_up(window_samples: int = FRAME_SAMPLES) -> None:
    """Load the compiled code and its tables. That takes far longer than a target may wait for its sound."""
    tone = np.sin(2 * np.pi * 1000 * np.arange(2048) / SAMPLE_RATE).astype(np.float32)
    syllable_pitch(tone, find_onset(tone, 0), len(tone), None)
    measure_pitch(tone[:window_samples], *FULL_RANGE_HZ)


@lru_cache(maxsize=4096)
def _frame_ranges(series: HarmonicSeries | None) -> tuple[Floats, int]:
    """Each frame's range, and the number of frames that must have a pitch."""
    if not series:
        return np.tile(FULL_RANGE_HZ, (SYLLABLE_FRAMES, 1)), math.ceil(MIN_PITCHED_SHARE * SYLLABLE_FRAMES)
    ranges_hz = np.outer(series.frames_hz, [1 / SERIES_FACTOR, SERIES_FACTOR])
    return ranges_hz, math.ceil(MIN_PITCHED_SHARE * np.count_nonzero(series.frames_hz))


@jit
def _median(found: Floats, least: int) -> float:
    """The weighted median of the pitches, or 0 if there are too few.

    A frame weighs as much as its clarity exceeds the least, so the result does not leap when one drops out.
    """
    pitches_hz, weights, count, total = found[0], found[1] - MIN_CLARITY, 0, 0.0
    for i in range(len(weights)):
        if pitches_hz[i]:
            count, total = count + 1, total + weights[i]
    if count < least:
        return 0.0
    lower_hz, lower_rank, upper_hz, upper_rank = 0.0, -np.inf, 0.0, np.inf
    for i in range(len(weights)):
        if pitches_hz[i]:
            rank = (weights[i] - total) / 2
            for j in range(len(weights)):
                if pitches_hz[j] and (pitches_hz[j], j) < (pitches_hz[i], i):
                    rank += weights[j]
            if lower_rank < rank <= 0:
                lower_hz, lower_rank = pitches_hz[i], rank
            elif 0 < rank < upper_rank:
                upper_hz, upper_rank = pitches_hz[i], rank
    if not (lower_hz and upper_hz):
        return lower_hz or upper_hz
    share = lower_rank / (lower_rank - upper_rank)
    if upper_hz > SERIES_FACTOR * lower_hz:  # Between two notes lies no pitch that was sung.
        return upper_hz if share > 0.5 else lower_hz
    return lower_hz + share * (upper_hz - lower_hz)
