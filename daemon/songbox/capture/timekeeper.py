"""Ties a card's count of samples to the computer's clock."""

import math

import numpy as np
import soxr

from songbox.capture.ring import Block, Ring
from songbox.song import SAMPLE_RATE

WINDOW_S = 1.0
MAX_SLIP_S = 0.03


class Timekeeper:
    """Writes a card's blocks to the ring at 32 kHz, numbered so that lost audio shifts no later time.

    Each block gives an estimate of when sample 0 was. Blocks come late but never early, so the earliest
    estimate in each second is the best. It follows a drifting card, and if it jumps, audio went missing.
    """

    def __init__(self, ring: Ring, rate: int) -> None:
        self._ring, self._rate = ring, rate
        self._resampler = soxr.ResampleStream(rate, SAMPLE_RATE, ring.rows) if rate != SAMPLE_RATE else None
        self._heard_s: float | None = None
        self._window_end = math.inf
        self._earliest = math.inf

    def write(self, block: Block, arrival: float, overflowed: bool) -> None:
        """Take a block that came at time.monotonic() == arrival; `overflowed` means a loss just before it."""
        header = self._ring.header
        duration_s = block.shape[1] / self._rate
        if not header.origin:
            header.origin, self._heard_s = arrival - duration_s, 0.0
        elif self._heard_s is None or overflowed:  # None: the card has been opened again
            self._heard_s = self._skip(arrival - duration_s - header.origin)
        elif arrival >= self._window_end:
            slip_s = self._earliest - header.origin
            if slip_s > MAX_SLIP_S:
                self._heard_s = self._skip(self._heard_s + slip_s)
            else:
                header.origin = self._earliest
            self._earliest = math.inf

        self._heard_s += duration_s
        if self._earliest == math.inf:
            self._window_end = arrival + WINDOW_S
        self._earliest = min(self._earliest, arrival - self._heard_s)
        header.origin = min(header.origin, self._earliest)
        if self._resampler:
            block = self._resampler.resample_chunk(np.ascontiguousarray(block.T)).T
        self._ring.write(block)

    def _skip(self, to_s: float) -> float:
        sample = max(round(to_s * SAMPLE_RATE), int(self._ring.header.end) + 1)
        self._ring.skip_to(sample)
        self._earliest = math.inf
        if self._resampler:
            self._resampler.clear()
        return sample / SAMPLE_RATE
