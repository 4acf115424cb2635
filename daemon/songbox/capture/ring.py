"""The memory that a capture process shares with the daemon. The writer never waits for the reader."""

import ctypes
import secrets
import time
from functools import cached_property
from multiprocessing.heap import BufferWrapper

import numpy as np
from numpy.typing import NDArray

from songbox.song import SAMPLE_RATE
from songbox.support.processes import PROCESSES

CAPACITY = 3 * SAMPLE_RATE
MAX_BLOCK = SAMPLE_RATE // 4
NO_END = 2**63 - 1
CLIPPED = 0.999

Block = NDArray[np.float32]
"""Audio with a row for each input or file."""


class _Header(ctypes.Structure):
    _fields_ = (
        ("start", ctypes.c_int64),  # the first sample after the latest loss
        ("end", ctypes.c_int64),  # the sample after the newest
        ("origin", ctypes.c_double),  # time.perf_counter() at sample 0
        ("invalid", ctypes.c_int64),  # how many blocks have had invalid samples
        ("inputs", ctypes.c_int64),  # how many of a card's inputs are open
        ("channels", ctypes.c_int64),  # how many it has
        ("is_duplex", ctypes.c_bool),  # whether the stream that records also plays
        ("is_low_latency", ctypes.c_bool),  # set by the daemon: each block is to be handed on at once
        ("card", ctypes.c_char * 1024),  # the card that was opened first
    )


class RingBuffer:
    """The last few seconds of a source, addressed by sample number."""

    def __init__(self, rows: int) -> None:
        self.rows, self.id = rows, secrets.randbits(62) + 1
        self.header = PROCESSES.RawValue(_Header)
        # Unlike a RawArray, this takes no memory for the rows that are never written.
        self._audio = BufferWrapper(rows * CAPACITY * ctypes.sizeof(ctypes.c_float))
        # For each row: the sample at which its file ends, and the meter's readings.
        self.ends = PROCESSES.RawArray(ctypes.c_int64, [NO_END] * rows)
        self.rms = PROCESSES.RawArray(ctypes.c_double, rows)
        self.peak = PROCESSES.RawArray(ctypes.c_double, rows)
        self.clipped = PROCESSES.RawArray(ctypes.c_double, rows)
        # A running count of the samples that came as NaN or the like, and were replaced by silence.
        self.invalid = PROCESSES.RawArray(ctypes.c_int64, rows)
        self._masks = PROCESSES.RawArray(ctypes.c_int64, 2 * rows)

    def mask(self, row: int) -> tuple[int, int]:
        """The samples in which the row's latest presentation may be heard. Targets must not react to them."""
        return self._masks[2 * row], self._masks[2 * row + 1]

    def set_mask(self, row: int, start: int, end: int) -> None:
        self._masks[2 * row + 1] = end  # first, so that a reader in between sees more masked, and not less
        self._masks[2 * row] = start

    def write(self, block: Block) -> None:
        """Append at most MAX_BLOCK samples to the first rows."""
        written = 0
        for span in self._spans(self.header.end, block.shape[1]):
            span[: len(block)] = block[:, written : written + span.shape[1]]
            written += span.shape[1]
        self.header.end += written

    def skip_to(self, sample: int) -> None:
        """Mark everything up to this sample as lost."""
        self.header.start = sample
        self.header.end = sample

    def read(self, rows: list[int], start: int, stop: int) -> Block | None:
        """A copy of these samples, or None if they were lost or overwritten."""
        spans = self._spans(start, min(stop - start, CAPACITY))
        block = spans[0][rows] if len(spans) == 1 else np.concatenate([span[rows] for span in spans], axis=1)
        # Checked after the copy, as the writer may have moved on during it.
        return block if start >= max(self.header.start, self.header.end + MAX_BLOCK - CAPACITY) else None

    def present_sample(self) -> int:
        """The sample that is sounding now."""
        return int((time.perf_counter() - self.header.origin) * SAMPLE_RATE)

    def readable_until(self) -> int:
        """Files are written ahead of time, but are read only as each sample falls due."""
        return min(int(self.header.end), self.present_sample())

    def monotonic_time(self, sample: int) -> float:
        return float(self.header.origin) + sample / SAMPLE_RATE

    @cached_property
    def _array(self) -> Block:
        return np.frombuffer(self._audio.create_memoryview(), np.float32).reshape(self.rows, CAPACITY)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_array"}  # or it would be copied

    def _spans(self, start: int, length: int) -> list[Block]:
        first = start % CAPACITY
        wrapped = first + length - CAPACITY
        span = self._array[:, first : first + length]
        return [span, self._array[:, :wrapped]] if wrapped > 0 else [span]


class LevelMeter:
    """Puts the levels of each quarter second, and a running count of clipped samples, in the ring."""

    def __init__(self, ring: RingBuffer, rate: int) -> None:
        self._ring, self._window = ring, rate // 4
        self._blocks: list[Block] = []
        self._samples = 0

    def measure(self, block: Block) -> None:
        self._blocks.append(block)
        self._samples += block.shape[1]
        if self._samples >= self._window:
            audio = np.concatenate(self._blocks, axis=1) if len(self._blocks) > 1 else block
            peaks = np.maximum(audio.max(axis=1), -audio.min(axis=1))
            self._ring.rms[: len(audio)] = np.sqrt(np.vecdot(audio, audio) / self._samples).tolist()
            self._ring.peak[: len(audio)] = peaks.tolist()
            for row in np.flatnonzero(peaks >= CLIPPED).tolist():
                self._ring.clipped[row] += int(np.count_nonzero(np.abs(audio[row]) >= CLIPPED))
            self._blocks, self._samples = [], 0
