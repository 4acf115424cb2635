"""Runs a card through PortAudio's callback, under every host API but ALSA. The host sets the delay."""

import math
import threading
import time
from typing import Any

import numpy as np

from songbox.capture.card_input import CardInput
from songbox.capture.devices import portaudio
from songbox.capture.output import MAX_DRIFT, MAX_SLIP_MS, SoundQueue
from songbox.capture.resampler import Frames
from songbox.capture.streams import StreamFormat, open_stream

INPUT_BUFFER_S = 0.05
OUTPUT_BUFFER_S = 0.004
ONE_BUFFER_APIS = ("ASIO", "Core Audio")
"""Under these, a card has one buffer size for both directions, which is fixed while the card is open."""


class _Period:
    """The host's period. PortAudio hands over a JACK period of more than 1,024 frames in several calls."""

    def __init__(self, rate: int) -> None:
        self.length_s = self.done_s = 0.0
        self._rate, self._host_time = rate, math.nan

    def add(self, frames: int, host_time: float) -> bool:
        """Returns whether this call begins a period. The calls of one period have the same `host_time`."""
        if is_first := host_time != self._host_time:
            self._host_time, self.length_s, self.done_s = host_time, self.done_s, 0
        self.done_s += frames / self._rate
        self.length_s = self.done_s if math.isnan(host_time) else max(self.length_s, self.done_s)
        return is_first


class CallbackStream:
    def __init__(self, form: StreamFormat, card_input: CardInput | None, sounds: SoundQueue | None) -> None:
        self._input, self._sounds, self._stopped = card_input, sounds, threading.Event()
        self._blocks: list[Frames] = []
        self._last_call_s = self._latency_s = self._period_start_s = 0.0
        self._period_due_s, self._is_jack = -math.inf, form.device.host_api == "JACK"
        self._period = _Period(form.rate)
        is_short = form.device.host_api in ONE_BUFFER_APIS and card_input and not card_input.block_frames
        input_s = OUTPUT_BUFFER_S if is_short else INPUT_BUFFER_S
        options: dict[str, Any]
        # The card chooses an output's blocks, so that each call comes at its own time and not in a burst.
        if card_input and sounds:
            options = {"callback": self._on_both, "latency": (input_s, OUTPUT_BUFFER_S)}
        elif sounds:
            options = {"callback": self._on_output, "latency": OUTPUT_BUFFER_S}
        else:
            size = 1 << (form.rate // 500).bit_length() - 1  # at most 2 ms, and a power of two as JACK's are
            options = {"callback": self._on_input, "latency": input_s, "blocksize": size}
        self._stream = open_stream(form, finished_callback=self._stopped.set, **options)

    def run(self) -> None:
        """Until the card stops or is told to."""
        latency_s = float(np.ravel(self._stream.latency)[-1])
        # For a JACK port that states no latency, PortAudio's figure wraps round to days.
        self._latency_s = latency_s if latency_s < 3600 else 0
        self._stream.start()
        self._stopped.wait()

    def _on_input(self, frames: Frames, count: int, _times: Any, flags: Any) -> None:
        assert self._input
        if overflowed := flags.input_overflow or flags.input_underflow:
            self._blocks = []
        if overflowed or self._sounds or count * (len(self._blocks) + 1) >= self._input.block_frames // 2:
            self._input.write(np.concatenate([*self._blocks, frames]) if self._blocks else frames, overflowed)
            self._blocks = []
        else:
            self._blocks.append(frames.copy())

    def _on_both(self, frames: Frames, block: Frames, count: int, times: Any, flags: Any) -> None:
        assert self._input
        self._on_input(frames, count, times, flags)
        self._follow_period(count, times)
        origin = self._input.ring.header.origin
        heard_s = self._input.clock.heard_s + self._period.length_s - self._period.done_s
        late_s = time.perf_counter() - origin - heard_s
        self._fill(block, heard_s, origin, 0 if self._is_in_step(late_s) else late_s, times, flags)

    def _on_output(self, block: Frames, count: int, times: Any, flags: Any) -> None:
        """Periods come late but not early, so the earliest of them give the card's time."""
        if self._follow_period(count, times):
            self._period_start_s = time.perf_counter()
            if self._is_in_step(self._period_start_s - self._period_due_s):
                self._period_start_s = min(self._period_start_s, self._period_due_s)
        self._period_due_s = self._period_start_s + (1 + MAX_DRIFT) * self._period.done_s
        self._fill(block, self._period_start_s, 0, 0, times, flags)

    def _follow_period(self, count: int, times: Any) -> bool:
        return self._period.add(count, times.currentTime if self._is_jack else math.nan)

    def _is_in_step(self, late_s: float) -> bool:
        """Whether the host's buffer has covered for a call that is this late."""
        return late_s < self._delay_s + MAX_SLIP_MS / 1000

    def _fill(
        self, block: Frames, now_s: float, origin: float, late_s: float, times: Any, flags: Any
    ) -> None:
        assert self._sounds
        sounds, delay_s = self._sounds, self._delay_s
        # JACK states its latency to the frame in each call. The stream's own figure is a block short.
        latency_s = times.outputBufferDacTime - times.currentTime if self._is_jack else delay_s
        if flags.output_underflow:
            sounds.interrupt()
        sounds.confirm(self._last_call_s)  # a host flags an underrun in the call after it
        sounds.fill(block, now_s + latency_s, origin, late_s)
        self._last_call_s = now_s + late_s
        sounds.header.delay_s, sounds.header.heartbeat = max(delay_s, latency_s), time.perf_counter()
        if sounds.header.is_stopping:
            raise portaudio().CallbackStop

    @property
    def _delay_s(self) -> float:
        return max(self._latency_s, self._period.length_s)
