"""The memory through which other processes have a card play sounds.

`OutputBuffer.play` asks for a sound, and its `Playback` tells when the sound began and whether it played
whole. `SoundQueue` is the card's side. Targets, playlists and sync pulses all play this way.
"""

import ctypes
import time
from multiprocessing.heap import BufferWrapper
from typing import Literal

import numpy as np
import soxr
from numpy.typing import NDArray

from songbox.capture.ring import RingBuffer
from songbox.config.tables import MAX_SOUND_MS
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.processes import PROCESSES

MIN_CHANNELS = 32  # so that a reload seldom needs a larger buffer, which would reopen the card
BUFFER_FRAMES = MAX_SOUND_MS * 192
"""A target's sound fits at the highest rate that cards have. A longer sound is handed over in parts."""
MAX_SLIP_MS = 5
"""A sound that suddenly falls this far behind is cut off."""
MAX_DRIFT = 0.005
"""A card's clock that is slower than the computer's by up to this share is not taken for a slip."""
ANSWER_TIMEOUT_S = 0.25

PlaybackState = Literal["waiting", "playing", "played", "interrupted", "late", "failed"]


class _OutputHeader(ctypes.Structure):
    _fields_ = (
        ("heartbeat", ctypes.c_double),  # when the card last took a block; 0 until it works
        ("delay_s", ctypes.c_double),  # the longest time from a request to its sound, at present
        ("max_delay_s", ctypes.c_double),  # a longer one would make the sounds late
        ("rate", ctypes.c_int64),
        ("channels", ctypes.c_int64),  # how many outputs are open
        ("card_channels", ctypes.c_int64),  # how many the card has
        ("ring_id", ctypes.c_int64),  # of the input that is on the same sample clock, or 0
        ("has_sync", ctypes.c_bool),  # as in the card's settings
        ("is_stopping", ctypes.c_bool),
        ("card", ctypes.c_char * 1024),  # the card that was opened first
    )


class _Request(ctypes.Structure):
    """One channel's latest request, and the card's answers. Each side writes a request's number last."""

    _fields_ = (
        ("frames", ctypes.c_int64),
        ("written", ctypes.c_int64),  # how many of them have been put in the buffer
        ("deadline", ctypes.c_double),
        ("asked", ctypes.c_int64),
        ("taken", ctypes.c_int64),  # how many have gone to the card
        ("start_s", ctypes.c_double),  # on the card's clock
        ("origin", ctypes.c_double),  # time.perf_counter() at that clock's zero
        ("started", ctypes.c_int64),
        ("answered", ctypes.c_int64),  # it has started, or it was too late
        ("whole", ctypes.c_int64),
        ("ended", ctypes.c_int64),  # it has played whole, or it was interrupted
    )


class OutputBuffer:
    """A channel has one sound at a time, so sounds never add up past their level. Channels count from 1."""

    def __init__(self, highest_channel: int) -> None:
        self.channels = max(highest_channel, MIN_CHANNELS)
        self.header = PROCESSES.RawValue(_OutputHeader)
        self.requests = PROCESSES.RawArray(_Request, self.channels)
        # Unlike a RawArray, this takes no memory for the part that is never written.
        self._sounds = BufferWrapper(self.channels * BUFFER_FRAMES * ctypes.sizeof(ctypes.c_float))

    def play(self, channel: int, sound: Audio, deadline: float) -> "Playback":
        """Ask for a sound at the card's rate, which must begin by time.perf_counter() == deadline.

        It takes the place of the channel's last sound. It never waits.
        """
        request = self.requests[channel - 1]
        written = min(len(sound), BUFFER_FRAMES)
        self.sound(channel - 1)[:written] = sound[:written]
        request.frames, request.written, request.deadline = len(sound), written, deadline
        request.asked += 1
        return Playback(self, channel, sound)

    def is_busy(self, channel: int) -> bool:
        request = self.requests[channel - 1]
        return bool(request.asked != request.answered or request.started != request.ended)

    def sound(self, column: int) -> Audio:
        return np.frombuffer(self._sounds.create_memoryview(), np.float32).reshape(self.channels, -1)[column]  # type: ignore[no-any-return]


class Playback:
    """A sound that has been asked for. Call `poll` until it says neither `waiting` nor `playing`.

    Those calls also hand over the rest of a long sound, which is interrupted if they pause for seconds.
    """

    def __init__(self, output: OutputBuffer, channel: int, sound: Audio) -> None:
        self.played_s = 0.0
        """How much of the sound has gone to the card. An underrun may have lost the end of that."""
        self._output, self._channel, self._request = output, channel, output.requests[channel - 1]
        self._number, self._sound, self._rate = self._request.asked, sound, output.header.rate
        self._timeout = self._request.deadline + ANSWER_TIMEOUT_S
        self._start: tuple[float, float] | None = None
        self._state: PlaybackState = "waiting"

    def poll(self) -> PlaybackState:
        """A sound is `played` only once the card has given out its last sample without an underrun."""
        request, is_overdue = self._request, time.perf_counter() > self._timeout
        if self._state == "waiting" and request.answered >= self._number:
            if request.started == self._number:
                self._state, self._start = "playing", (request.start_s, request.origin)
                longest_s = (1 + MAX_DRIFT) * len(self._sound) / self._rate
                self._timeout = sum(self._start) + longest_s + ANSWER_TIMEOUT_S
                return self.poll()
            self._state = "late"
        elif self._state == "playing" and request.ended >= self._number:
            self._state = "played" if request.whole == self._number else "interrupted"
            self._count_played()
        elif is_overdue:
            self.stop()
        elif self._state == "playing":
            self._count_played()
            self._write_more()
        return self._state

    def stop(self) -> PlaybackState:
        """Cut the sound off, if it has not ended."""
        if self._state in ("waiting", "playing"):
            self._state = "failed" if self._state == "waiting" else "interrupted"
            self._count_played()
            if self._request.asked == self._number:
                self._output.play(self._channel, np.zeros(0, np.float32), 0)
        return self._state

    def is_on_clock_of(self, ring: RingBuffer) -> bool:
        """Whether one stream has both this sound and that input."""
        return bool(self._output.header.ring_id == ring.id)

    def first_sample(self, ring: RingBuffer) -> int | None:
        """The sample of this input at which the sound began, if it did.

        It is counted if one stream has both, and otherwise found through the computer's clock.
        """
        if not self._start:
            return None
        start_s, origin = self._start
        shift_s = 0 if self.is_on_clock_of(ring) else origin - ring.monotonic_time(0)
        return round((start_s + shift_s) * SAMPLE_RATE)

    def _count_played(self) -> None:
        taken = self._request.taken
        if self._request.started == self._number:
            self.played_s = taken / self._rate

    def _write_more(self) -> None:
        request = self._request
        if request.asked == self._number:
            first = request.written % BUFFER_FRAMES
            part = self._sound[request.written : request.taken + BUFFER_FRAMES][: BUFFER_FRAMES - first]
            self._output.sound(self._channel - 1)[first : first + len(part)] = part
            request.written += len(part)


def at_card_rate(sound: Audio, rate: int) -> Audio:
    """Resamples a sound from 32 kHz. Its peak does not rise."""
    if rate == SAMPLE_RATE:
        return sound
    peak = np.abs(sound).max()  # resampling can overshoot
    return np.asarray(soxr.resample(sound, SAMPLE_RATE, rate).clip(-peak, peak), np.float32)


class SoundQueue:
    """Turns the requests into blocks for the card. Times that end in `_s` are on the card's clock."""

    def __init__(self, output: OutputBuffer, rate: int, channels: int) -> None:
        self.header, self.rate, self.channels = output.header, rate, channels
        self._output, self._requests = output, output.requests[:channels]
        self._sounds: dict[int, tuple[int, float]] = {}  # by column: the frames left, and when they are due
        for request in self._requests:  # the card's last process may have died during a sound
            request.ended = request.started

    def fill(self, block: NDArray[np.float32], start_s: float, origin: float, late_s: float = 0) -> None:
        """The block will begin to sound at `start_s`, which is time.perf_counter() == origin + start_s.

        `late_s` is how far the card has fallen behind that time on the computer's clock.
        """
        block.fill(0)
        for column, request in enumerate(self._requests):
            if (asked := request.asked) != request.answered:
                self._end(column)
                if origin + late_s + start_s <= request.deadline:
                    self._sounds[column], request.taken = (request.frames, start_s + late_s), 0
                    request.start_s, request.origin, request.started = start_s, origin + late_s, asked
                request.answered = asked
        for column, (left, due_s) in list(self._sounds.items()):
            if left:
                self._continue(column, block, start_s + late_s - due_s)

    def confirm(self, until_s: float) -> None:
        """There has been no underrun up to this time."""
        for column, (left, end_s) in list(self._sounds.items()):
            if not left and end_s <= until_s:
                self._requests[column].whole = self._requests[column].started
                self._end(column)

    def interrupt(self) -> None:
        """There has been an underrun. The rest of each sound is dropped."""
        for column in list(self._sounds):
            self._end(column)

    def _continue(self, column: int, block: NDArray[np.float32], slip_s: float) -> None:
        request, (left, due_s) = self._requests[column], self._sounds[column]
        count, first = min(left, len(block)), request.taken % BUFFER_FRAMES
        if slip_s > MAX_SLIP_MS / 1000 or request.taken + count > request.written:
            self._end(column)
            return
        buffer, unwrapped = self._output.sound(column), min(count, BUFFER_FRAMES - first)
        block[:unwrapped, column] = buffer[first : first + unwrapped]
        block[unwrapped:count, column] = buffer[: count - unwrapped]
        request.taken += count
        length_s = count / self.rate
        drift_s = max(-MAX_DRIFT * length_s, min(slip_s, MAX_DRIFT * length_s))
        self._sounds[column] = left - count, due_s + length_s + drift_s

    def _end(self, column: int) -> None:
        if self._sounds.pop(column, None):
            self._requests[column].ended = self._requests[column].started
