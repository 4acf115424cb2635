"""The process that records one sound card."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from songbox.capture.clock import CardClock
from songbox.capture.devices import choose_format, reopen_device
from songbox.capture.ring import Block, LevelMeter, RingBuffer
from songbox.capture.streams import STOPPED, split_alsa_buffer, start_stream, use_real_time_priority
from songbox.errors import SongboxError

BUFFER_S = 0.05
LONGEST_BLOCK_MS = 8


def record_card(
    name: str,
    highest_channel: int,
    others: Sequence[str],
    step_ms: int,
    is_quick: bool,
    ring: RingBuffer,
    report: Callable[[int, str], None],
) -> None:
    """Fill the ring with the card's inputs until it stops. `others` names the config's other cards.

    `is_quick` is for a card with targets: its audio is handed on in the shortest blocks.
    """
    header = ring.header
    device = reopen_device(name, highest_channel, others, "input", header.card)
    rate, width = choose_format(device, highest_channel, "input")
    timekeeper, meter = CardClock(ring, rate, width, is_quick), LevelMeter(ring, rate)
    size = _quick_block(rate) if is_quick else rate * min(step_ms // 2, LONGEST_BLOCK_MS) // 1000
    if is_quick:
        split_alsa_buffer(round(BUFFER_S * rate / size) + 1)
        use_real_time_priority()

    def take(frames: Block, _count: int, _times: Any, flags: Any) -> None:
        block = frames.T.copy()
        timekeeper.write(block, time.monotonic(), flags.input_overflow or flags.input_underflow)
        meter.measure(block)

    _, stopped = start_stream(
        device, "input", samplerate=rate, channels=width, blocksize=size, latency=BUFFER_S, callback=take
    )
    header.card, header.channels, header.is_quick = device.make.encode(), device.channels, is_quick
    header.inputs = width
    stopped.wait()
    raise SongboxError(STOPPED)


def _quick_block(rate: int) -> int:
    """At most 2 ms, and a power of two, as a sound server's own blocks are."""
    return 1 << (rate // 500).bit_length() - 1
