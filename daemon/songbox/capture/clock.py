"""Ties a card's count of samples to the computer's clock."""

import math

import numpy as np

from songbox.capture.resampler import CardResampler
from songbox.capture.ring import Block, RingBuffer
from songbox.song import SAMPLE_RATE

DRIFT_WINDOW_S = 1.0
MAX_SLIP_S = 0.03
LATE_WINDOW_S = 0.25
STEADY_S = 0.005
MAX_LATE_WINDOWS = 5
MAX_LEVEL = 1e6  # a sound server's floats can pass full scale, but never by this much


class CardClock:
    """Writes a card's blocks to the ring at 32 kHz, numbered so that lost audio shifts no later time.

    Blocks come late but never early, so the least lateness in each second shows how the card drifts. A block
    that is much later is held back. Either the card catches up, or it stays late because audio went missing.
    """

    def __init__(self, ring: RingBuffer, rate: int, inputs: int) -> None:
        self._ring, self._rate = ring, rate
        self._resampler = CardResampler(rate, inputs) if rate != SAMPLE_RATE else None
        self.heard_s = math.nan  # the card's time, counted from the ring's sample 0
        self._drift_window_end, self._earliest = 0.0, math.inf
        self._held: list[tuple[Block, float]] = []  # each with its lateness

    def write(self, block: Block, arrival: float, overflowed: bool) -> None:
        """Take a block that came at time.perf_counter() == arrival; `overflowed` means a loss just before it.

        Samples that are NaN, infinite or absurdly large are set to 0 in `block` itself.
        """
        if not np.abs(block).max(initial=0) <= MAX_LEVEL:  # false for NaN too
            self._silence_invalid(block)
        header = self._ring.header
        duration_s = block.shape[1] / self._rate
        if not header.origin:
            header.origin, self.heard_s = arrival - duration_s, 0.0
        elif math.isnan(self.heard_s) or overflowed:  # NaN: the card has been opened again
            self._skip(arrival - duration_s - header.origin)
        self.heard_s += duration_s
        origin = arrival - self.heard_s
        self._held.append((block, origin - header.origin))
        if origin > header.origin + MAX_SLIP_S:
            self._weigh_lateness(math.ceil(LATE_WINDOW_S * self._rate / self._held[0][0].shape[1]))
            return

        if self._earliest == math.inf:
            self._drift_window_end = arrival + DRIFT_WINDOW_S
        self._earliest = min(self._earliest, origin)
        header.origin = min(header.origin, origin)
        if arrival >= self._drift_window_end:
            header.origin, self._earliest = self._earliest, math.inf
        self._release()

    def _silence_invalid(self, block: Block) -> None:
        invalid = ~(np.abs(block) <= MAX_LEVEL)
        block[invalid] = 0
        counts = np.ceil(invalid.sum(axis=1) * SAMPLE_RATE / self._rate).astype(np.int64)
        np.asarray(self._ring.invalid)[: len(block)] += counts
        self._ring.header.invalid += 1

    def _weigh_lateness(self, window: int) -> None:
        if len(self._held) % window or len(self._held) < 2 * window:
            return
        last = self._held[-window:]
        before_s, late_s = (
            min(late for _, late in part) for part in (self._held[-2 * window : -window], last)
        )
        out_of_patience = len(self._held) >= MAX_LATE_WINDOWS * window
        if out_of_patience and late_s < before_s - STEADY_S:
            self._release()
        elif out_of_patience or abs(late_s - before_s) <= STEADY_S:
            # The loss lies somewhere before the last window, so only that window's times are sure.
            last_s = sum(block.shape[1] for block, _ in last) / self._rate
            self._skip(self.heard_s + late_s - last_s)
            self._held, self.heard_s = last, self.heard_s + last_s
            self._release()

    def _release(self) -> None:
        for block, _ in self._held:
            if self._resampler:
                frames = np.ascontiguousarray(block.T)
                block = self._resampler.resample_chunk(frames, self._ring.header.is_low_latency).T
            self._ring.write(block)
        self._held = []

    def _skip(self, to_s: float) -> None:
        sample = max(round(to_s * SAMPLE_RATE), int(self._ring.header.end) + 1)
        self._ring.skip_to(sample)
        self.heard_s, self._held, self._earliest = sample / SAMPLE_RATE, [], math.inf
        if self._resampler:
            self._resampler.clear()
