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


class CallbackStream:
    def __init__(self, form: StreamFormat, card_input: CardInput | None, sounds: SoundQueue | None) -> None:
        self._input, self._sounds, self._stopped = card_input, sounds, threading.Event()
        self._blocks: list[Frames] = []
        self._last_call_s = self._latency_s = 0.0
        self._call_due_s, self._is_jack = -math.inf, form.device.host_api == "JACK"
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
        origin, heard_s = self._input.ring.header.origin, self._input.clock.heard_s
        late_s = time.perf_counter() - origin - heard_s
        self._fill(block, heard_s, origin, 0 if self._is_in_step(block, late_s) else late_s, times, flags)

    def _on_output(self, block: Frames, count: int, times: Any, flags: Any) -> None:
        """Calls come late but not early, so the earliest of them give the card's time."""
        assert self._sounds
        now_s = time.perf_counter()
        if self._is_in_step(block, now_s - self._call_due_s):
            now_s = min(now_s, self._call_due_s)
        self._call_due_s = now_s + (1 + MAX_DRIFT) * count / self._sounds.rate
        self._fill(block, now_s, 0, 0, times, flags)

    def _is_in_step(self, block: Frames, late_s: float) -> bool:
        """Whether the host's buffer has covered for a call that is this late."""
        return late_s < self._delay_s(block) + MAX_SLIP_MS / 1000

    def _fill(
        self, block: Frames, now_s: float, origin: float, late_s: float, times: Any, flags: Any
    ) -> None:
        assert self._sounds
        sounds, delay_s = self._sounds, self._delay_s(block)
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

    def _delay_s(self, block: Frames) -> float:
        return max(self._latency_s, len(block) / float(self._stream.samplerate))
