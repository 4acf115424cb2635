"""Resamples to 32 kHz with a delay of 1 ms. soxr is cheaper, but holds audio back for up to 18 ms."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from songbox.song import SAMPLE_RATE

REACH_S = 0.001
CUTOFF = 0.475  # of the lower rate
KAISER_BETA = 7.0

Frames = NDArray[np.float32]
"""Audio with a column for each input."""


class QuickResampler:
    """A windowed sinc. It has the methods of soxr's stream that the card's clock uses."""

    def __init__(self, rate: int, inputs: int) -> None:
        common = math.gcd(rate, SAMPLE_RATE)
        self._up, self._down, self._inputs = SAMPLE_RATE // common, rate // common, inputs
        self._reach = math.ceil(REACH_S * rate)
        # A row of weights for each place that an output sample can have between two input samples.
        away = np.arange(1 - self._reach, self._reach + 1) - np.arange(self._up)[:, None] / self._up
        taper = np.i0(KAISER_BETA * np.sqrt(1 - (away / self._reach) ** 2))
        weights = np.sinc(2 * CUTOFF * min(1, SAMPLE_RATE / rate) * away) * taper
        self._weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        self.clear()

    def clear(self) -> None:
        self._held = np.zeros((self._reach - 1, self._inputs), np.float32)
        self._place = 0  # of the next output sample's window in what is held, in steps of 1 / up

    def resample_chunk(self, frames: Frames) -> Frames:
        held, width = np.concatenate([self._held, frames]), 2 * self._reach
        places = np.arange(self._place, (len(held) - width + 1) * self._up, self._down)
        used, self._place = divmod(self._place + len(places) * self._down, self._up)
        self._held = held[used:]
        if not len(places):
            return held[:0]
        windows = sliding_window_view(held, width, axis=0)[places // self._up]
        return np.asarray(np.vecdot(windows, self._weights[places % self._up, None]), np.float32)
