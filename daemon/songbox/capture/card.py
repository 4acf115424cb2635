"""The process that owns one sound card, in both directions."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from songbox.capture.clock import CardClock
from songbox.capture.devices import choose_format, leave_portaudio, portaudio, reopen_device
from songbox.capture.output import OutputBuffer
from songbox.capture.ring import Block, LevelMeter, RingBuffer
from songbox.capture.streams import set_alsa_periods, start_stream, use_real_time_priority
from songbox.errors import SongboxError
from songbox.support.processes import RETRY_S, Report

INPUT_BUFFER_S = 0.05
OUTPUT_BUFFER_S = 0.004
LONGEST_BLOCK_MS = 8
STOPPED = "the card stopped; is it plugged in?"
OUTPUT_FAULT = "output"
"""The key under which a card that goes on recording reports that it cannot play."""


class CardSide(NamedTuple):
    """What is wanted of a card's inputs or outputs. `cards` names all of the config's cards on that side."""

    highest_channel: int
    cards: Sequence[str]


class CardSettings(NamedTuple):
    """A card with targets `is_low_latency`: it hands on its audio in the shortest blocks."""

    name: str
    step_ms: int
    is_low_latency: bool
    inputs: CardSide | None
    outputs: CardSide | None
    output: OutputBuffer | None


def run_card(card: CardSettings, ring: RingBuffer, report: Report) -> None:
    """Fill the ring and play what is asked for, until the card stops or is told to."""
    if card.is_low_latency or card.output:
        use_real_time_priority()
    input_stopped = _start_recording(card, card.inputs, ring) if card.inputs else None
    while card.outputs and card.output:
        try:
            _play(card.name, card.outputs, card.output)
            leave_portaudio()
            return
        except SongboxError as error:
            report(OUTPUT_FAULT, str(error))
            if not input_stopped or input_stopped.wait(RETRY_S):  # playback must never cost the recording
                raise
    if input_stopped:
        input_stopped.wait()
    raise SongboxError(STOPPED)


def _start_recording(card: CardSettings, side: CardSide, ring: RingBuffer) -> threading.Event:
    """Returns an event that is set when the recording stops."""
    header = ring.header
    device = reopen_device(card.name, *side, "input", header.card)
    rate, width = choose_format(device, side.highest_channel, "input")
    clock, meter = CardClock(ring, rate, width, card.is_low_latency), LevelMeter(ring, rate)
    size = rate * min(card.step_ms // 2, LONGEST_BLOCK_MS) // 1000
    if card.is_low_latency:
        size = 1 << (rate // 500).bit_length() - 1  # at most 2 ms, and a power of two as a sound server's are
        set_alsa_periods(round(INPUT_BUFFER_S * rate / size) + 1)

    def on_input(frames: Block, _count: int, _times: Any, flags: Any) -> None:
        block = frames.T.copy()
        clock.write(block, time.monotonic(), flags.input_overflow or flags.input_underflow)
        meter.measure(block)

    options = {"samplerate": rate, "channels": width, "blocksize": size, "latency": INPUT_BUFFER_S}
    _, stopped = start_stream(device, "input", on_input, **options)
    header.card, header.channels, header.inputs = device.make.encode(), device.channels, width
    return stopped


def _play(name: str, side: CardSide, output: OutputBuffer) -> None:
    """Until the daemon asks it to stop."""
    header = output.header
    device = reopen_device(name, *side, "output", header.card)
    rate, width = choose_format(device, side.highest_channel, "output")
    header.rate, header.latency_s = rate, math.inf

    def on_output(block: Block, *_: Any) -> None:
        now = time.monotonic()
        output.fill(block, now + max(header.latency_s, len(block) / rate))
        if header.latency_s < math.inf:
            header.heartbeat = now
        if header.is_stopping:
            raise portaudio().CallbackStop

    set_alsa_periods()
    # The card chooses the blocks, so that each call comes at its own time and not in a burst.
    options = {"samplerate": rate, "channels": width, "latency": OUTPUT_BUFFER_S}
    stream, stopped = start_stream(device, "output", on_output, **options)
    header.card, header.channels = device.make.encode(), width
    # For a JACK port that states no latency, PortAudio's figure wraps round to days.
    header.latency_s = stream.latency if stream.latency < 3600 else 0
    stopped.wait()
    if not header.is_stopping:
        stream.close()  # so that the output can be opened again. If this hangs, the card has gone.
        raise SongboxError(STOPPED)
