"""The process that records one sound card."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from songbox.capture.devices import Device, find_device, input_devices, portaudio
from songbox.capture.ring import Block, Meter, Ring
from songbox.capture.timekeeper import Timekeeper
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE

BUFFER_S = 0.05
LONGEST_BLOCK_MS = 8
WIDEST_SURROUND = 8
CLAIMED_BY_SERVERS = 32
FALLBACK_RATES = (48_000, 44_100, 96_000)


def record_card(
    name: str,
    highest_channel: int,
    others: Sequence[str],
    step_ms: int,
    ring: Ring,
    report: Callable[[int, str], None],
) -> None:
    """Fill the ring with the card's inputs until it stops. `others` names the config's other cards."""
    sounddevice = portaudio()
    device = find_device(name, highest_channel, input_devices(), others)
    if ring.header.card not in (b"", device.make.encode()):
        raise SongboxError(
            f"`device` {name!r} now matches another card, {device.name!r}; plug the first back in"
        )
    rate, width = _choose_format(device, highest_channel)
    timekeeper, meter = Timekeeper(ring, rate, width), Meter(ring, rate)
    stopped = threading.Event()

    def take(frames: Block, _count: int, _times: Any, flags: Any) -> None:
        block = frames.T.copy()
        timekeeper.write(block, time.monotonic(), flags.input_overflow or flags.input_underflow)
        meter.measure(block)

    try:
        # Never closed, as that can hang once a card is gone. The end of the process frees it.
        stream = sounddevice.InputStream(
            device=device.number,
            samplerate=rate,
            channels=width,
            dtype="float32",
            blocksize=rate * min(step_ms // 2, LONGEST_BLOCK_MS) // 1000,
            latency=BUFFER_S,
            callback=take,
            finished_callback=stopped.set,
        )
        stream.start()
    except sounddevice.PortAudioError as error:
        raise SongboxError(f"cannot open {device.name!r}: {error}; is another program using it?") from error
    ring.header.card, ring.header.channels, ring.header.inputs = device.make.encode(), device.channels, width
    stopped.wait()
    raise SongboxError("the card stopped; is it plugged in?")


def _choose_format(device: Device, highest_channel: int) -> tuple[int, int]:
    """A rate and a number of channels that the card accepts."""
    sounddevice = portaudio()
    # All the inputs are opened, so that a box can be added without a break in the others. A sound server
    # claims more than it has, and mixes birds if it is asked for too few or too many.
    width = device.channels if device.channels < CLAIMED_BY_SERVERS else max(highest_channel, WIDEST_SURROUND)
    for rate in (SAMPLE_RATE, *FALLBACK_RATES, device.default_rate):
        try:
            sounddevice.check_input_settings(device.number, width, "float32", samplerate=rate)
        except sounddevice.PortAudioError:
            continue
        return rate, width
    raise SongboxError(f"{device.name!r} accepts no sample rate; is another program using it?")
