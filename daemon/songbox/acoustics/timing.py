"""Finds places in a syllable from its sound alone.

The recogniser's onsets and offsets depend on how the audio falls into its frames, by up to 2 ms. In a fast
sweep that is several percent of the pitch, so they only say where to look.
"""

import numpy as np
from numpy.typing import NDArray

from songbox.song import Audio
from songbox.support.jit import inline, jit

SMOOTHING_SAMPLES = 128

ONSET_REACH_SAMPLES = 512
"""`find_onset` reads this far to either side of the rough onset."""
GAP_SAMPLES = 256
RISE_SAMPLES = 256
RISE_SHARE = 0.25  # of the way from the gap to the peak, in dB
ONSET_ROUNDS = 4

PADDING_SAMPLES = 128
STRIDE_SAMPLES = 4
SILENT_DB, LOUD_DB = -22.0, -10.0  # from the syllable's peak


def excerpt(audio: Audio, start: int, stop: int) -> Audio:
    """A copy of these samples that compiled code can take, with zeros for those that are missing."""
    if 0 <= start <= stop <= len(audio):
        return np.array(audio[start:stop], np.float32)
    padded = np.zeros(max(stop - start, 0), np.float32)
    part = audio[max(start, 0) : max(stop, 0)]
    padded[max(-start, 0) :][: len(part)] = part
    return padded


def find_onset(audio: Audio, rough_onset: int) -> int:
    """The sample at which the sound has risen a quarter of the way from the gap before it."""
    start = rough_onset - ONSET_REACH_SAMPLES
    return start + _rise(excerpt(audio, start, rough_onset + ONSET_REACH_SAMPLES))


def spread_over_sound(audio: Audio, onset: int, offset: int, count: int) -> NDArray[np.int64]:
    """This many samples, evenly spread over the loud parts of a syllable. Its faint ends have no say."""
    reach = PADDING_SAMPLES + SMOOTHING_SAMPLES
    return _quantiles(excerpt(audio, onset - reach, max(offset, onset) + reach), count, onset - reach)


@inline
def _envelope(audio: Audio) -> NDArray[np.float64]:
    """The power under a triangle. Item i is centred on sample i + SMOOTHING_SAMPLES."""
    sums, first, second = np.zeros(len(audio)), 0.0, 0.0
    for i in range(1, len(audio)):
        step = np.float64(audio[i] - audio[i - 1])  # The difference leaves out hum and rumble.
        first += step * step if abs(step) < 1e10 else 0.0  # NaN counts as silence.
        second += first
        sums[i] = second
    width = SMOOTHING_SAMPLES
    power = np.empty(len(audio) - 2 * width)
    before, at, after = sums[: len(power)], sums[width:], sums[2 * width :]
    for i in range(len(power)):
        power[i] = max(before[i] - 2 * at[i] + after[i], 1e-12)
    return power


@jit
def _rise(audio: Audio) -> int:
    power = _envelope(audio)
    onset = len(power) // 2
    # Each round looks around the last one's answer, and so forgets more of where the search began.
    for _ in range(ONSET_ROUNDS):
        gap = peak = onset
        for i in range(max(onset - GAP_SAMPLES, 0), onset):
            gap = i if power[i] < power[gap] else gap
        for i in range(onset, min(onset + RISE_SAMPLES, len(power))):
            peak = i if power[i] > power[peak] else peak
        level, onset = power[gap] * (power[peak] / power[gap]) ** RISE_SHARE, peak
        while onset > gap and power[onset] > level:
            onset -= 1
    return onset + SMOOTHING_SAMPLES


@jit
def _quantiles(audio: Audio, count: int, start: int) -> NDArray[np.int64]:
    power, peak = _envelope(audio)[::STRIDE_SAMPLES].astype(np.float32), np.float32(0)
    for each in power:
        peak = max(peak, each)
    silent, loud = 10 ** (SILENT_DB / 40), 10 ** (LOUD_DB / 40)
    weights, total = np.empty_like(power), 0.0
    for i in range(len(power)):
        weights[i] = min(max(np.sqrt(np.sqrt(power[i] / peak)), silent), loud) - silent
    for each in weights:
        total += each
    samples, i, passed = np.empty(count, np.int64), 0, 0.0
    for number in range(count):
        wanted = total * (number + 0.5) / count
        while passed + weights[i] < wanted:
            passed += weights[i]
            i += 1
        place = i - 0.5 + (wanted - passed) / weights[i]
        samples[number] = start + SMOOTHING_SAMPLES + round(STRIDE_SAMPLES * place)
    return samples
