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
QUIETEST = 2.0**-30  # one step of 16-bit audio, squared
MIN_GAP_SAMPLES, MIN_SOUND_SAMPLES = 5 * STEP, 15 * STEP
_BAND = np.array(
    [
        (0.87033078, -1.74066156, 0.87033078, -1.72377617, 0.75754694),
        (0.35284212, 0.70568424, 0.35284212, 0.23039625, 0.18097223),
    ]
)
"""Second-order Butterworth filters, above 1 kHz and below 9 kHz. Each row is b0, b1, b2, a1 and a2."""


class SoundFinder:
    """A sound lies well above the background of the last ten seconds."""

    def __init__(self, start: int = 0) -> None:
        self._start = self._position = start
        self._left_over = np.zeros(0, np.float32)
        self._filter_state, self._last_powers, self._levels = np.zeros(4), np.zeros(2), np.zeros(0)
        self._growing: SampleSpan | None = None

    @property
    def settled_sample(self) -> int:
        """No sound that is still to come starts before this sample."""
        return self._growing[0] if self._growing else self._position - STEP

    def add(self, audio: Audio, is_last: bool = False) -> list[SampleSpan]:
        """Returns the sounds that are now known to have ended."""
        audio, block = np.concatenate([self._left_over, audio]), BLOCK_STEPS * STEP
        unit = LEVEL_STEPS * STEP if is_last else block
        length = len(audio) // unit * unit
        audio, self._left_over = audio[:length], audio[length:].copy()
        ended = []
        for first in range(0, length, block):
            for onset, offset in self._loud_spans(audio[first : first + block]):
                if self._growing and onset - self._growing[1] < MIN_GAP_SAMPLES:
                    onset = self._growing[0]
                elif self._growing:
                    ended.append(self._growing)
                self._growing = max(onset, self._start), offset
        if self._growing and (is_last or self._position - STEP - self._growing[1] >= MIN_GAP_SAMPLES):
            ended.append(self._growing)
            self._growing = None
        return [(onset, offset) for onset, offset in ended if offset - onset >= MIN_SOUND_SAMPLES]

    def _loud_spans(self, block: Audio) -> list[list[int]]:
        power = _band_power(block, _BAND, self._filter_state)
        new_levels = power.reshape(-1, LEVEL_STEPS).sum(axis=1) / LEVEL_STEPS
        self._levels = levels = np.concatenate([self._levels, new_levels])[-KEPT_LEVELS:]
        background, peak = np.sort(levels)[[len(levels) // 20, -1 - len(levels) // 100]]
        threshold = max(ABOVE_BACKGROUND * background, BELOW_PEAK * peak, QUIETEST)
        # Each step is averaged with its neighbours, so the last one waits for the next block.
        power = np.concatenate([self._last_powers, power])
        is_loud = np.zeros(len(power), bool)
        is_loud[1:-1] = power[:-2] + power[1:-1] + power[2:] > 3 * threshold
        edges = self._position + STEP * (np.flatnonzero(is_loud[1:] != is_loud[:-1]) - 1)
        self._last_powers, self._position = power[-2:], self._position + len(block)
        spans: list[list[int]] = edges.reshape(-1, 2).tolist()
        return spans


@jit
def _band_power(audio: Audio, band: NDArray[np.float64], state: NDArray[np.float64]) -> NDArray[np.float64]:
    """The mean power of each step of the filtered audio."""
    power = np.empty(len(audio) // STEP)
    (b0, b1, b2, a1, a2), (d0, d1, d2, c1, c2) = band[0], band[1]
    s0, s1, s2, s3 = state
    for step in range(len(power)):
        total = 0.0
        for at in range(step * STEP, (step + 1) * STEP):
            # The tiny offsets keep digital silence from decaying into denormal numbers, which are slow.
            x = audio[at] + 1e-20
            y = b0 * x + s0
            s0, s1 = b1 * x + s1 - a1 * y, b2 * x - a2 * y
            y += 1e-20
            z = d0 * y + s2
            s2, s3 = d1 * y + s3 - c1 * z, d2 * y - c2 * z
            total += z * z
        power[step] = total / STEP
    state[0], state[1], state[2], state[3] = s0, s1, s2, s3
    return power
