"""What is done with each block that a card has recorded."""

import time

from songbox.capture.clock import CardClock
from songbox.capture.priority import use_real_time_priority
from songbox.capture.resampler import Frames
from songbox.capture.ring import LevelMeter, RingBuffer
from songbox.capture.streams import StreamFormat

LONGEST_BLOCK_MS = 16


class CardInput:
    """Writes a card's frames to its ring buffer."""

    def __init__(self, ring: RingBuffer, form: StreamFormat, step_ms: int) -> None:
        self.ring, self.clock = ring, CardClock(ring, form.rate, form.inputs)
        self._meter = LevelMeter(ring, form.rate)
        self._usual_frames = form.rate * min(step_ms, LONGEST_BLOCK_MS) // 1000
        self._has_priority = False

    @property
    def block_frames(self) -> int:
        """How many frames may wait for one `write`. A reload can change that."""
        return 0 if self.ring.header.is_low_latency else self._usual_frames

    def write(self, frames: Frames, overflowed: bool, unread_s: float = 0) -> None:
        """`unread_s` is how much the card has recorded since the last of these frames."""
        arrival = time.perf_counter() - unread_s
        if self.ring.header.is_low_latency and not self._has_priority:
            use_real_time_priority()
            self._has_priority = True
        block = frames.T.copy()
        self.clock.write(block, arrival, overflowed)
        self._meter.measure(block)
