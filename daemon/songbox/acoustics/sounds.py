"""Cuts audio into sounds by its loudness, where there is no model to find syllables.

The blocks count from the stream's start, so a file gives the same sounds as it does when it is heard live.
"""

import numpy as np
from numpy.typing import NDArray

from songbox.recordings.masks import SampleSpan
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.jit import jit

STEP = SAMPLE_RATE // 1000
BLOCK_STEPS = 512
LEVEL_STEPS = 8
KEPT_LEVELS = 20 * BLOCK_STEPS // LEVEL_STEPS  # about ten seconds
ABOVE_BACKGROUND = 10 ** (9 / 10)
BELOW_PEAK = 10 ** (-55 / 10)  # A recorder that silences the gaps leaves no background.
BELOW_NEARBY, NEARBY_STEPS = (
    10 ** (-38 / 10),
    64,
)  # In a quiet room, an echo keeps a gap above the background.
QUIETEST = 2.0**-30  # one step of 16-bit audio, squared
MIN_GAP_SAMPLES, MIN_SOUND_SAMPLES = 7 * STEP, 15 * STEP
GAIN, FEEDBACK = 0.30708936, (-1.49337992, 0.54136760, -0.13741964, 0.13709496)
"""Second-order Butterworth filters in series, above 1 kHz and below 9 kHz. Their zeros are at ±1."""

Floats = NDArray[np.float64]


class SoundFinder:
    """A sound lies well above the background of the last ten seconds, and not far below what is beside it."""

    def __init__(self, start: int = 0) -> None:
        self._start, self._undecided = start, start - NEARBY_STEPS * STEP
        self._left_over = np.zeros(0, np.float32)
        self._filter_state, self._levels, self._threshold = np.zeros(8), np.zeros(0), QUIETEST
        self._last_powers = np.zeros(2 * NEARBY_STEPS)  # The later half waits for the next block.
        self._growing: SampleSpan | None = None

    @property
    def settled_sample(self) -> int:
        """No sound that is still to come starts before this sample."""
        return self._growing[0] if self._growing else self._undecided

    def add(self, audio: Audio, is_last: bool = False) -> list[SampleSpan]:
        """Returns the sounds that are now known to have ended."""
        audio, block = np.concatenate([self._left_over, audio]), BLOCK_STEPS * STEP
        unit = LEVEL_STEPS * STEP if is_last else block
        length = len(audio) // unit * unit
        audio, self._left_over = audio[:length], audio[length:].copy()
        loud, ended = [], []
        for first in range(0, length, block):
            power = _band_power(audio[first : first + block], self._filter_state)
            self._update_threshold(power)
            loud += self._loud_spans(power)
        if is_last:
            loud += self._loud_spans(np.zeros(NEARBY_STEPS))
        for onset, offset in loud:
            if self._growing and onset - self._growing[1] < MIN_GAP_SAMPLES:
                onset = self._growing[0]
            elif self._growing:
                ended.append(self._growing)
            self._growing = max(onset, self._start), offset
        if self._growing and (is_last or self._undecided - self._growing[1] >= MIN_GAP_SAMPLES):
            ended.append(self._growing)
            self._growing = None
        return [(onset, offset) for onset, offset in ended if offset - onset >= MIN_SOUND_SAMPLES]

    def _update_threshold(self, power: Floats) -> None:
        new_levels = power.reshape(-1, LEVEL_STEPS).sum(axis=1) / LEVEL_STEPS
        self._levels = np.concatenate([self._levels, new_levels])[-KEPT_LEVELS:]
        levels = np.sort(self._levels)
        background, peak = levels[len(levels) // 20], levels[-1 - len(levels) // 100]
        self._threshold = max(ABOVE_BACKGROUND * background, BELOW_PEAK * peak, QUIETEST)

    def _loud_spans(self, new_power: Floats) -> list[list[int]]:
        power = np.concatenate([self._last_powers, new_power])
        edges = self._undecided + STEP * _loud_edges(power, self._threshold)
        self._last_powers = power[len(new_power) :]
        self._undecided += STEP * len(new_power)
        spans: list[list[int]] = edges.reshape(-1, 2).tolist()
        return spans


@jit
def _loud_edges(power: Floats, threshold: float) -> NDArray[np.int64]:
    """The steps at which sound starts and stops. NEARBY_STEPS at each end are only compared with."""
    smooth = np.empty(len(power) - 2)
    for i in range(len(smooth)):
        smooth[i] = (power[i] + power[i + 1] + power[i + 2]) / 3
    steps = len(power) - 2 * NEARBY_STEPS
    edges, count = np.empty(steps + 1, np.int64), 0
    for step in range(steps + 1):
        own, far_louder = smooth[step + NEARBY_STEPS - 1], 0
        if is_loud := step < steps and own > threshold:
            nearby = smooth[step : step + 2 * NEARBY_STEPS - 1]
            for i in range(len(nearby)):
                far_louder += BELOW_NEARBY * nearby[i] > own
        if (is_loud and not far_louder) != count % 2:
            edges[count] = step
            count += 1
    return edges[:count]


@jit
def _band_power(audio: Audio, state: Floats) -> Floats:
    """The mean power of each step of the filtered audio. `state` is the filter's last inputs and outputs."""
    power = np.empty(len(audio) // STEP)
    a1, a2, a3, a4 = FEEDBACK
    x1, x2, x3, x4, y1, y2, y3, y4 = state
    for step in range(len(power)):
        total, samples = 0.0, audio[step * STEP :]
        for at in range(STEP):
            x = np.float64(samples[at])
            # The tiny offset keeps digital silence from decaying into denormal numbers, which are slow.
            y = x - 2 * x2 + x4 + 1e-20 - a4 * y4 - a3 * y3 - a2 * y2 - a1 * y1
            x1, x2, x3, x4, y1, y2, y3, y4 = x, x1, x2, x3, y, y1, y2, y3
            total += y * y
        power[step] = total * GAIN**2 / STEP
    for i, each in enumerate((x1, x2, x3, x4, y1, y2, y3, y4)):
        state[i] = each
    return power
