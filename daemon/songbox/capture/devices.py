"""Finding sound cards by name."""

import multiprocessing
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from songbox.capture.ring import PROCESSES
from songbox.errors import SongboxError

LIST_TIMEOUT_S = 20
ALSA_CARDS = Path("/proc/asound/cards")


class Device(NamedTuple):
    number: int
    name: str
    channels: int
    default_rate: int
    port: str = ""  # where it is plugged in
    has_twin: bool = False

    @property
    def make(self) -> str:
        """The name, without what changes when the card is plugged in elsewhere."""
        return re.sub(r"hw:\d+", "", self.name.replace(self.port, ""))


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
    devices = [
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
    return name_by_port(devices, ALSA_CARDS.read_text(errors="replace") if ALSA_CARDS.exists() else "")


def name_by_port(devices: Sequence[Device], alsa_cards: str) -> list[Device]:
    """Put each USB card's port in place of its number, which can change at a reboot.

    ALSA's list also has the cards that are busy, which PortAudio leaves out.
    """
    cards = re.findall(r"^ *(\d+) \[.*?\]: (.*)\n(?:.* at (usb-[^\s,]+))?", alsa_cards, re.MULTILINE)
    makes = [make for _, make, _ in cards]
    named = list(devices)
    for number, make, port in cards:
        for index, device in enumerate(devices):
            if f"(hw:{number}," in device.name:
                name = device.name.replace(f"hw:{number}", port) if port else device.name
                named[index] = device._replace(name=name, port=port, has_twin=makes.count(make) > 1)
    return named


def list_devices() -> list[Device]:
    """The cards that can record, as seen by a process that can be killed."""
    with PROCESSES.Pool(1) as pool:
        try:
            return pool.apply_async(input_devices).get(LIST_TIMEOUT_S)
        except multiprocessing.TimeoutError:
            raise NoSuchDeviceError("listing the sound cards hung; restart the sound server") from None


def find_device(name: str, channel: int, devices: Sequence[Device], others: Sequence[str] = ()) -> Device:
    """The one card with this name, or with this as a part of its name. Guessing could swap birds."""
    # With its own card unplugged, "mic" must not match "mic2", nor a card that another box names in full.
    part = re.compile(re.escape(name) + r"(?!(?<=[^\W_])(?:[^\W_]|\.\d))", re.IGNORECASE)
    exact = [device for device in devices if _is_named(device, name)]
    found = exact or [
        device
        for device in devices
        if part.search(device.name) and not any(_is_named(device, other) for other in others)
    ]
    names = ", ".join(repr(device.name) for device in found or devices) or "none"
    if not found:
        raise NoSuchDeviceError(
            f"`device` {name!r} matches no free sound card (found: {names}); plug it in, stop the program "
            "that is using it, or correct the name"
        )
    if len(found) > 1:
        raise SongboxError(f"`device` {name!r} matches several cards: {names}; give a name that only one has")
    if found[0].has_twin and not (found[0].port and found[0].port in name):
        raise SongboxError(
            f"`device` {name!r} fits {names} and another card of the same make; give its USB port, "
            "as `songbox devices` shows it, or a name of its own in /etc/asound.conf"
        )
    if channel > found[0].channels:
        raise SongboxError(f"`channel` is {channel}, but {names} has only inputs 1 to {found[0].channels}")
    return found[0]


def _is_named(device: Device, name: str) -> bool:
    return name in (device.name, device.name.rpartition(", ")[0])
