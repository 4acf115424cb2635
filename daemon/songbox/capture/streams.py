"""Starts a card's PortAudio stream."""

import ctypes
import gc
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from songbox.capture.devices import Device, Side, portaudio
from songbox.errors import SongboxError

_STREAMS: list[object] = []


def use_real_time_priority() -> None:
    """Put this thread, and those that it starts, ahead of ordinary work, if the system allows that."""
    gc.freeze()  # collecting the libraries' objects would take many blocks
    _go_real_time()


def has_real_time_priority() -> bool:
    """Found out on a thread that ends at once, as the limits alone do not tell."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_go_real_time).result()


def _go_real_time() -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
            return True
    return False


def set_alsa_periods(blocks: int = 4) -> None:
    """PortAudio takes a quarter of the buffer at a time by default, however short the blocks are."""
    with suppress(OSError, AttributeError):  # a system without ALSA
        ctypes.CDLL("libportaudio.so.2").PaAlsa_SetNumPeriods(blocks)


def start_stream(
    device: Device, side: Side, callback: Callable[..., None], **options: Any
) -> tuple[Any, threading.Event]:
    """Returns the stream, and an event that is set when it stops. The options are PortAudio's."""
    sounddevice, stopped = portaudio(), threading.Event()
    kind = sounddevice.InputStream if side == "input" else sounddevice.OutputStream
    try:
        stream = kind(
            device=device.number, dtype="float32", callback=callback, finished_callback=stopped.set, **options
        )
        stream.start()
    except sounddevice.PortAudioError as error:
        raise SongboxError(f"cannot open {device.name!r}: {error}; is another program using it?") from error
    # Kept for good, as closing can hang once a card is gone. The end of the process frees it.
    _STREAMS.append(stream)
    return stream, stopped
