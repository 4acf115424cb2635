"""The memory through which other processes have a card play sounds. Times are time.monotonic()."""

import ctypes
from multiprocessing.heap import BufferWrapper

import numpy as np
from numpy.typing import NDArray

from songbox.config.tables import MAX_SOUND_MS
from songbox.song import Audio
from songbox.support.processes import PROCESSES

MIN_CHANNELS = 32  # so that a reload seldom needs a larger buffer, which would reopen the card
SOUND_SAMPLES = MAX_SOUND_MS * 192  # at the highest rate that cards have
MAX_SLIP_MS = 5
"""A sound that falls this far behind its own start is cut off."""


class _OutputHeader(ctypes.Structure):
    _fields_ = (
        ("heartbeat", ctypes.c_double),  # when the card last asked for a block; 0 until it works
        ("latency_s", ctypes.c_double),  # as the card states it
        ("rate", ctypes.c_int64),
        ("channels", ctypes.c_int64),  # how many outputs are open
        ("is_stopping", ctypes.c_bool),
        ("card", ctypes.c_char * 1024),  # the card that was opened first
    )


class _Request(ctypes.Structure):
    """A request for one channel's sound, and the card's answer. Each side writes its count last."""

    _fields_ = (
        ("samples", ctypes.c_int64),
        ("deadline", ctypes.c_double),  # the latest time for the sound to reach the output
        ("asked", ctypes.c_int64),
        ("start_time", ctypes.c_double),  # when it does, or 0 if it was too late
        ("answered", ctypes.c_int64),
    )


class OutputBuffer:
    """A channel has one sound at a time, so sounds never add up past their level. Channels count from 1."""

    def __init__(self, highest_channel: int) -> None:
        self.channels = max(highest_channel, MIN_CHANNELS)
        self.header = PROCESSES.RawValue(_OutputHeader)
        self._requests = PROCESSES.RawArray(_Request, self.channels)
        # Unlike a RawArray, this takes no memory for the part that is never written.
        self._sounds = BufferWrapper(self.channels * SOUND_SAMPLES * ctypes.sizeof(ctypes.c_float))
        self._playing: dict[int, tuple[Audio, float]] = {}  # by column: the rest, and when that is due

    def request(self, channel: int, sound: Audio, deadline: float) -> None:
        """Ask for a sound that is at the card's rate."""
        request = self._requests[channel - 1]
        self._sound(channel - 1)[: len(sound)] = sound
        request.samples, request.deadline = len(sound), deadline
        request.asked += 1

    def start_time(self, channel: int) -> float | None:
        """When the latest sound reaches the output: 0 if that was too late, and None until it is known."""
        request = self._requests[channel - 1]
        return request.start_time if request.answered == request.asked else None

    def fill(self, block: NDArray[np.float32], output_time: float) -> None:
        """The card's side. `output_time` is when the block's first sample will reach the output."""
        block.fill(0)
        for column, request in enumerate(self._requests[: block.shape[1]]):
            if (asked := request.asked) != request.answered:
                is_in_time = output_time <= request.deadline
                if is_in_time:
                    self._playing[column] = self._sound(column)[: request.samples], output_time
                request.start_time = output_time if is_in_time else 0
                request.answered = asked
        for column, (rest, due) in list(self._playing.items()):
            if len(rest) and output_time <= due + MAX_SLIP_MS / 1000:
                block[: len(rest), column] = rest[: len(block)]
                self._playing[column] = rest[len(block) :], due + len(block) / self.header.rate
            else:
                del self._playing[column]

    def _sound(self, column: int) -> Audio:
        return np.frombuffer(self._sounds.create_memoryview(), np.float32).reshape(self.channels, -1)[column]  # type: ignore[no-any-return]
