"""Resamples a card's audio to 32 kHz."""

import math

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from songbox.song import SAMPLE_RATE

REACH_S = 0.001
CUTOFF = 0.475  # of the lower rate
KAISER_BETA = 7.0

Frames = NDArray[np.float32]
"""Audio with a column for each input."""


class CardResampler:
    """Uses soxr, which is cheap but holds audio back for up to 18 ms, until the card needs a low latency.

    A `QuickResampler` then goes on from the very next sample.
    """

    def __init__(self, rate: int, inputs: int) -> None:
        self._soxr, self._quick = soxr.ResampleStream(rate, SAMPLE_RATE, inputs), QuickResampler(rate, inputs)
        self.clear()

    def clear(self) -> None:
        self._soxr.clear()
        self._quick.clear()
        self._is_quick, self._frames, self._samples = False, 0, 0
        self._recent: list[Frames] = []

    def resample_chunk(self, frames: Frames, is_low_latency: bool) -> Frames:
        self._is_quick |= is_low_latency and not self._frames
        if self._is_quick:
            return self._quick.resample_chunk(frames)
        samples: Frames = self._soxr.resample_chunk(frames)
        self._frames, self._samples = self._frames + len(frames), self._samples + len(samples)
        self._recent = [*self._recent, frames] if is_low_latency else []
        if self._recent:
            recent, needed = np.concatenate(self._recent), self._frames - self._quick.seek(self._samples)
            if needed <= len(recent):
                self._is_quick = True
                return np.concatenate([samples, self._quick.resample_chunk(recent[len(recent) - needed :])])
        return samples


class QuickResampler:
    """A windowed sinc, with a delay of 1 ms."""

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

    def seek(self, sample: int) -> int:
        """Make this the next output sample. Returns the frame at which the next input must begin."""
        frame, self._place = divmod(sample * self._down, self._up)
        self._held = self._held[:0]
        return frame + 1 - self._reach

    def resample_chunk(self, frames: Frames) -> Frames:
        held, width = np.concatenate([self._held, frames]), 2 * self._reach
        places = np.arange(self._place, (len(held) - width + 1) * self._up, self._down)
        used, self._place = divmod(self._place + len(places) * self._down, self._up)
        self._held = held[used:]
        if not len(places):
            return held[:0]
        windows = sliding_window_view(held, width, axis=0)[places // self._up]
        return np.asarray(np.vecdot(windows, self._weights[places % self._up, None]), np.float32)
