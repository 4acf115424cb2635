"""Runs a card under ALSA, through PortAudio's blocking calls.

With a callback, PortAudio keeps the output's buffer full, and restarts the input after each underrun of the
output. So a short delay would cost recordings. Here both buffers are deep, as a USB card wants them alike,
and only a little of the output's is filled. `read` and `write` each recover their own direction alone.
"""

import ctypes
import math
import signal
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from songbox.capture.card_input import CardInput
from songbox.capture.devices import portaudio
from songbox.capture.output import SoundQueue
from songbox.capture.resampler import Frames
from songbox.capture.streams import StreamFormat, open_stream
from songbox.errors import SongboxError

PERIOD_S = 0.002
BUFFER_PERIODS = (251, 127, 61, 31)  # primes, so that no longer period gives the same buffer
LONGEST_READ_S = 0.125
MAX_SPIN_S = 0.5
POSITION_ERROR_S = 0.001  # a USB card tells its position once a millisecond
SAME_POSITION_S = 0.00005
SLOWEST_START_S = 0.002
FIRST_CHECK_S = 4.0
WIDEST_MARGIN_S = 0.0105
SLOT_S = 0.25
SLOTS = 120
IGNORED_SLOTS = 2
DEEP_DELAY_S = 0.15
"""The delay of a card on which no target plays. A busy computer then seldom interrupts a long sound."""
ALIGNING_DELAY_S = 0.03
"""An output begins with at least this much silence if its start is to be counted, which takes a while."""


def open_alsa_stream(form: StreamFormat, period: int = 0) -> Any:
    """With the deepest buffer that the card has for this period. By default, every stream gets the same."""
    period = max(period, _period(form.rate))
    for periods in BUFFER_PERIODS[:-1]:
        with suppress(SongboxError):  # the card's other direction may be open with a smaller buffer
            stream = _open_with(form, period, periods)
            if round(np.ravel(stream.latency)[0] * form.rate) == periods * period:
                return stream
            stream.close()
    return _open_with(form, period, BUFFER_PERIODS[-1])


def record_and_play(stream: Any, card_input: CardInput, sounds: SoundQueue | None) -> None:
    """Raises PortAudioError when the input fails. If only the output does, the recording goes on."""
    stream.start()
    writer = _Writer(stream, sounds, card_input) if sounds else None
    while not (writer and sounds and sounds.header.is_stopping):
        _limit_spinning()
        if writer or not card_input.block_frames:
            card_input.write(*_read_latest(stream))
        else:
            frames, overflowed = _read_block(stream, card_input.block_frames)
            # Without what is still unread, a busy computer would make the card seem slow.
            card_input.write(frames, overflowed, stream.read_available / stream.samplerate)
        if writer:
            try:
                writer.top_up()
            except portaudio().PortAudioError:
                writer, card_input.ring.header.is_duplex = None, False


def play(stream: Any, sounds: SoundQueue) -> None:
    """Raises PortAudioError when the output fails."""
    stream.start()
    writer = _Writer(stream, sounds, None)
    while not sounds.header.is_stopping:
        _limit_spinning()
        writer.top_up()
        time.sleep(PERIOD_S - time.perf_counter() % PERIOD_S)


class OutputDelay:
    """How far ahead the output must be filled, going by how long this process has lately been held up."""

    def __init__(self) -> None:
        self._margin_s = 1.5 * POSITION_ERROR_S
        self._longest_waits = deque([PERIOD_S] * SLOTS, SLOTS)
        self._slot, self._wait_s = 0, PERIOD_S

    def add(self, wait_s: float, now_s: float) -> None:
        """The time since the output was last filled."""
        is_new_slot = (slot := int(now_s / SLOT_S)) != self._slot
        if is_new_slot:
            self._slot = slot
            self._longest_waits.append(PERIOD_S)
        if is_new_slot or wait_s > self._longest_waits[-1]:
            self._longest_waits[-1] = max(wait_s, PERIOD_S)
            # A rare long wait seldom meets a sound, and is not worth delaying every sound for.
            self._wait_s = sorted(self._longest_waits)[-1 - IGNORED_SLOTS]

    def widen_margin(self) -> None:
        """For a card that has underruns without any wait, as it takes frames well before they sound."""
        self._margin_s = min(self._margin_s + POSITION_ERROR_S, WIDEST_MARGIN_S)

    def seconds(self, at_most_s: float) -> float:
        """In whole milliseconds, so that it seldom changes."""
        wait_s = max(PERIOD_S, min(self._wait_s, at_most_s - self._margin_s))
        return round(wait_s + self._margin_s + 0.0002, 3)


class _QueueEnd:
    """Corrects the counted end of a queue by what the card reports.

    A sound server reports its position late, by up to tens of milliseconds, but never early. So only a
    lateness that lasts for a whole slot is real.
    """

    def __init__(self) -> None:
        self._least_late_s, self._slot_end_s = math.inf, -math.inf

    def correction_s(self, late_s: float, now_s: float) -> float:
        self._least_late_s = min(self._least_late_s, late_s)
        if late_s > 0 and now_s < self._slot_end_s:
            return 0
        correction_s, self._least_late_s, self._slot_end_s = self._least_late_s, math.inf, now_s + SLOT_S
        return correction_s


class _Writer:
    """Keeps the output filled for a few milliseconds ahead. Times are on the input's clock, if there is one.

    It counts frames, because asking a duplex stream for its queue after an underrun would restart the input.
    """

    def __init__(self, stream: Any, sounds: SoundQueue, card_input: CardInput | None) -> None:
        self._stream, self._sounds, self._input, self._delay = stream, sounds, card_input, OutputDelay()
        self._buffer_frames = stream.write_available
        self._is_running, self._check_after_s = False, FIRST_CHECK_S
        self._end_s = -math.inf  # when the queue will run out
        self._started_s = self._filled_s = 0.0
        self._was_held_up = False  # since the start
        self._must_align = self._began_aligning = False
        self._queue_end = _QueueEnd()

    def top_up(self) -> None:
        header, now_s = self._sounds.header, self._now_s()
        if self._is_running:
            self._delay.add(now_s - self._filled_s, now_s)
            self._was_held_up |= now_s > self._filled_s + 2 * PERIOD_S
        header.delay_s = self._delay.seconds(header.max_delay_s)
        if self._is_deep:
            header.delay_s = self._fitting_s(DEEP_DELAY_S)
        if self._is_running and now_s < self._end_s:
            if self._must_align:
                self._try_to_align(now_s)
            elif self._input and header.has_sync and not self._began_aligning:  # a reload has added it
                self._on_underrun(self._end_s)
            else:
                self._fill(now_s)
        elif self._is_running:
            self._on_underrun(self._end_s)
        elif now_s > self._end_s + 2 * POSITION_ERROR_S:
            self._start()

    @property
    def _is_deep(self) -> bool:
        return bool(self._sounds.header.max_delay_s == math.inf)

    def _fitting_s(self, delay_s: float) -> float:
        return min(delay_s, 0.75 * int(self._buffer_frames) / self._sounds.rate)

    def _fill(self, now_s: float) -> None:
        sounds, delay_s = self._sounds, self._sounds.header.delay_s
        block = self._silence(max(1 / sounds.rate, now_s + delay_s - self._end_s))
        sounds.fill(block, self._end_s, self._input.ring.header.origin if self._input else 0)
        if self._stream.write(block):  # the write before this one met an underrun, and started the card anew
            if now_s < self._started_s + SLOT_S and not self._was_held_up:
                self._delay.widen_margin()
            self._stream.write(self._silence(PERIOD_S))
            self._on_underrun(self._now_s() + 2 * delay_s + PERIOD_S)
            return
        sounds.confirm(self._filled_s - POSITION_ERROR_S)
        self._filled_s, self._end_s = now_s, self._end_s + len(block) / sounds.rate
        sounds.header.heartbeat = time.perf_counter()
        if not self._input:
            late_s = self._measure_end_s() - self._end_s
            self._end_s += self._queue_end.correction_s(late_s, now_s) if self._is_deep else late_s
        elif now_s > self._started_s + self._check_after_s:
            self._check_drift(now_s)

    def _try_to_align(self, now_s: float) -> None:
        """Counts where the output began on the input's clock, before any sound is put in it.

        A USB card starts at its next packet, so the moment of the start tells that only to a millisecond.
        """
        self._filled_s = now_s  # so that this pause does not count as a wait
        if now_s > (self._started_s + self._end_s) / 2:
            self._must_align = False
        elif now_s > self._started_s + SLOWEST_START_S + POSITION_ERROR_S:
            end_s = self._measure_end_s()
            if self._now_s() < now_s + SAME_POSITION_S:
                self._must_align = False
                if abs(end_s - self._end_s) < 3 * POSITION_ERROR_S:  # a sound server's queue tells nothing
                    self._end_s = end_s

    def _check_drift(self, now_s: float) -> None:
        """One name can stand for two cards, each with its own clock. With one card, checks become rare."""
        if (end_s := self._measure_end_s()) > self._end_s + 3 * POSITION_ERROR_S:
            self._end_s, self._started_s = end_s, now_s
            self._check_after_s = max(FIRST_CHECK_S, self._check_after_s / 2)
        else:
            self._check_after_s *= 2

    def _on_underrun(self, empty_s: float) -> None:
        """The queue is left to run out, as only a start from rest tells when a frame will sound."""
        self._sounds.interrupt()
        self._is_running, self._end_s = False, empty_s

    def _start(self) -> None:
        header = self._sounds.header
        # It holds a target's sounds back after each underrun, so it is done there only for sync pulses.
        self._must_align = self._began_aligning = bool(self._input and (self._is_deep or header.has_sync))
        delay_s = max(header.delay_s, self._fitting_s(ALIGNING_DELAY_S) * self._must_align)
        self._stream.write(self._silence(1 / self._sounds.rate))  # which clears the underrun
        before = time.perf_counter()
        self._stream.write(self._silence(delay_s))
        self._started_s = self._filled_s = self._now_s()
        self._is_running, self._was_held_up = time.perf_counter() < before + SLOWEST_START_S, False
        self._end_s = self._started_s + delay_s + 1 / self._sounds.rate

    def _now_s(self) -> float:
        if not self._input:
            return time.perf_counter()
        return self._input.clock.heard_s + int(self._stream.read_available) / self._sounds.rate

    def _measure_end_s(self) -> float:
        now_s = self._now_s()  # first, so that a wait between the two does not look like a slip
        return now_s + int(self._buffer_frames - self._stream.write_available) / self._sounds.rate

    def _silence(self, seconds: float) -> Frames:
        return np.zeros((round(seconds * self._sounds.rate), self._sounds.channels), np.float32)


def _open_with(form: StreamFormat, period: int, periods: int) -> Any:
    with suppress(OSError, AttributeError):  # by default, PortAudio makes a period a quarter of the buffer
        ctypes.CDLL("libportaudio.so.2").PaAlsa_SetNumPeriods(periods + 1)
    return open_stream(form, blocksize=period, latency=periods * period / form.rate)


def _read_block(stream: Any, count: int) -> tuple[Frames, bool]:
    """Also returns whether audio was lost before it. Sleeping is cheaper than waking for every period."""
    if (missing := count - stream.blocksize - stream.read_available) > 0:
        time.sleep(missing / stream.samplerate)
    frames, overflowed = stream.read(count)
    return frames, overflowed


def _read_latest(stream: Any) -> tuple[Frames, bool]:
    """All that has arrived, and at least a period."""
    frames, overflowed = stream.read(stream.blocksize)
    if waiting := min(stream.read_available, round(LONGEST_READ_S * stream.samplerate)):
        rest, has_overflowed = stream.read(waiting)
        return (rest, True) if has_overflowed else (np.concatenate([frames, rest]), overflowed)
    return frames, overflowed


def _period(rate: int) -> int:
    return round(PERIOD_S * rate)


def _limit_spinning() -> None:
    """PortAudio can poll an unplugged card for ever. The system ends this process if it does."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, MAX_SPIN_S)
