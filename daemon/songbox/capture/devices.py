"""Finding sound cards by name."""

import multiprocessing
from collections.abc import Sequence
from typing import Any, NamedTuple

from songbox.capture.ring import PROCESSES
from songbox.errors import SongboxError

LIST_TIMEOUT_S = 20


class Device(NamedTuple):
    number: int
    name: str
    channels: int
    default_rate: int


class NoSuchDeviceError(SongboxError):
    """The card is not there, but may come later."""


def portaudio() -> Any:
    """The sounddevice module. A sick sound server can hang it, so only child processes load it."""
    try:
        import sounddevice
    except OSError as error:
        raise SongboxError(
            f"cannot use sound cards: {error}; on Debian or Ubuntu, run `sudo apt-get install libportaudio2`"
        ) from error
    return sounddevice


def input_devices() -> list[Device]:
    """The cards that can record. Loads PortAudio into this process."""
    sounddevice = portaudio()
    return [
        Device(
            card["index"],
            # Windows lists each card once for every sound system, under one name.
            f"{card['name']}, {sounddevice.query_hostapis(card['hostapi'])['name']}",
            card["max_input_channels"],
            round(card["default_samplerate"]),
        )
        for card in sounddevice.query_devices()
        if card["max_input_channels"]
    ]


def list_devices() -> list[Device]:
    """The cards that can record, as seen by a process that can be killed."""
    with PROCESSES.Pool(1) as pool:
        try:
            return pool.apply_async(input_devices).get(LIST_TIMEOUT_S)
        except multiprocessing.TimeoutError:
            raise SongboxError("listing the sound cards hung; restart the sound server") from None


def find_device(name: str, channel: int, devices: Sequence[Device]) -> Device:
    """The one card with this name, or with this as a part of its name. Guessing could swap birds."""
    exact = [device for device in devices if name in (device.name, device.name.rpartition(", ")[0])]
    found = exact or [device for device in devices if name.casefold() in device.name.casefold()]
    names = ", ".join(repr(device.name) for device in found or devices) or "none"
    if not found:
        raise NoSuchDeviceError(
            f"`device` {name!r} matches no free sound card (found: {names}); plug it in, stop the program "
            "that is using it, or correct the name"
        )
    if len(found) > 1:
        raise SongboxError(f"`device` {name!r} matches several cards: {names}; give a name that only one has")
    if channel > found[0].channels:
        raise SongboxError(f"`channel` is {channel}, but {names} has only inputs 1 to {found[0].channels}")
    return found[0]
