"""Finding sound cards by name."""

import multiprocessing
import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from songbox.capture.listing_lock import listing_lock
from songbox.config.host_apis import DEFAULT_HOST_API, split_host_api
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE
from songbox.support.processes import PROCESSES

LIST_TIMEOUT_S = 20
ALSA_CARDS = Path("/proc/asound/cards")
WIDEST_SURROUND = 8
CLAIMED_BY_SERVERS = 32
FALLBACK_RATES = (48_000, 44_100, 96_000)
BAD_IO_COMBINATION = -9993  # PortAudio's paBadIODeviceCombination

Side = Literal["input", "output"]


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

    @property
    def may_be_server(self) -> bool:
        """A sound server claims many channels, and its name does not say where it is plugged in."""
        return self.channels >= CLAIMED_BY_SERVERS and not (self.port or "(hw:" in self.name)

    @property
    def host_api(self) -> str:
        return split_host_api(self.name)[1] or self.name.rpartition(", ")[2]


class NoSuchDeviceError(SongboxError):
    """The card is not there, but may come later."""


def enable_asio() -> None:
    """Has the processes that start from now on load the build of PortAudio with ASIO, on Windows.

    That build starts every ASIO driver on the computer, and a faulty driver crashes it.
    """
    os.environ["SD_ENABLE_ASIO"] = "1"


def enable_asio_for(names: Iterable[str]) -> None:
    if any(split_host_api(name)[1] == "ASIO" for name in names):
        enable_asio()


@cache
def portaudio() -> Any:
    """The sounddevice module. A sick sound server can hang it, so only child processes load it."""
    try:
        with listing_lock():
            import sounddevice  # which lists the cards
    except OSError as error:
        raise SongboxError(
            f"cannot use sound cards: {error}; on Debian or Ubuntu, run `sudo apt-get install libportaudio2`"
        ) from error
    return sounddevice


def cards_with(side: Side) -> list[Device]:
    """The cards that can record, or play. Loads PortAudio into this process."""
    sounddevice = portaudio()
    devices = [
        Device(
            card["index"],
            # Windows lists each card once for every host API, under one name.
            f"{card['name']}, {sounddevice.query_hostapis(card['hostapi'])['name']}",
            card[f"max_{side}_channels"],
            round(card["default_samplerate"]),
        )
        for card in sounddevice.query_devices()
        if card[f"max_{side}_channels"]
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


def leave_portaudio() -> None:
    """A JACK client that just dies stalls the server and its other clients. This hangs if a card is gone."""
    portaudio()._terminate()


def _list_and_leave(side: Side) -> list[Device]:
    devices = cards_with(side)
    leave_portaudio()
    return devices


def list_devices(side: Side = "input") -> list[Device]:
    """The cards that can record, or play, as seen by a process that can be killed."""
    with PROCESSES.Pool(1) as pool:
        try:
            return pool.apply_async(_list_and_leave, [side]).get(LIST_TIMEOUT_S)
        except multiprocessing.TimeoutError:
            raise NoSuchDeviceError("listing the sound cards hung; restart the sound server") from None


def find_device(
    name: str, channel: int, devices: Sequence[Device], others: Sequence[str] = (), side: Side = "input"
) -> Device:
    """The one card with this name, or with this as a part of its name. Guessing could swap birds."""
    key = key_prefix(side)
    preferred = [device for device in devices if device.host_api == DEFAULT_HOST_API]
    found = _matches(name, preferred, others) or _matches(name, devices, others)
    names = ", ".join(repr(device.name) for device in found or devices) or "none"
    if not found:
        raise NoSuchDeviceError(
            f"`{key}device` {name!r} matches no free sound card (found: {names}); plug it in, stop the "
            "program that is using it, or correct the name"
        )
    if len(host_apis := dict.fromkeys(device.host_api for device in found)) > 1:
        choices = " or ".join(f'"{each}"' for each in host_apis)
        raise SongboxError(
            f"`{key}device` {name!r} matches cards under several host APIs: {names}; "
            f"set `host_api` to {choices}, or give one of these names in full"
        )
    if len(found) > 1:
        raise SongboxError(f"`{key}device` {name!r} matches several cards: {names}; give a name only one has")
    if found[0].has_twin and not (found[0].port and found[0].port in name):
        raise SongboxError(
            f"`{key}device` {name!r} fits {names} and another card of the same make; give its USB port, "
            "as `songbox devices` shows it, or a name of its own in /etc/asound.conf"
        )
    if channel > found[0].channels:
        raise SongboxError(
            f"`{key}channel` is {channel}, but {names} has only {side}s 1 to {found[0].channels}"
        )
    return found[0]


def key_prefix(side: Side) -> str:
    """Of the config's keys for a card and a channel."""
    return "output_" if side == "output" else ""


def reopen_device(name: str, channel: int, others: Sequence[str], side: Side, make: bytes) -> Device:
    """Like `find_device`, but a name stays with the `make` of card that it first stood for, if any."""
    device = find_device(name, channel, cards_with(side), others, side)
    if make not in (b"", device.make.encode()):
        raise SongboxError(f"{name!r} now matches another card, {device.name!r}; plug the first back in")
    return device


def choose_format(device: Device, highest_channel: int, side: Side) -> tuple[int, int]:
    """A rate and a number of channels that the card accepts."""
    sounddevice = portaudio()
    check = sounddevice.check_input_settings if side == "input" else sounddevice.check_output_settings
    # All the channels are opened, so that a box can be added without a break in the others. A sound server
    # claims more than it has, and mixes birds if it is asked for too few or too many.
    width = device.channels if device.channels < CLAIMED_BY_SERVERS else max(highest_channel, WIDEST_SURROUND)
    if side == "output":  # PortAudio would copy an odd last channel to the next
        width = min(width + width % 2, device.channels) if device.may_be_server else device.channels
    for rate in (SAMPLE_RATE, *FALLBACK_RATES, device.default_rate):
        try:
            check(device.number, width, "float32", samplerate=rate)
        except sounddevice.PortAudioError as error:
            # This error is about the period of the trial, while the card's other direction is open.
            if error.args[1:2] != (BAD_IO_COMBINATION,):
                continue
        return rate, width
    raise SongboxError(f"{device.name!r} accepts no sample rate; is another program using it?")


def _matches(name: str, devices: Sequence[Device], others: Sequence[str]) -> list[Device]:
    text, host_api = split_host_api(name)
    # With its own card unplugged, "mic" must not match "mic2", nor a card that another box names in full.
    part = re.compile(re.escape(text) + r"(?!(?<=[^\W_])(?:[^\W_]|\.\d))", re.IGNORECASE)
    return [device for device in devices if _is_named(device, name)] or [
        device
        for device in devices
        if host_api in (None, device.host_api)
        and part.search(device.name)
        and not any(_is_named(device, other) for other in others)
    ]


def _is_named(device: Device, name: str) -> bool:
    own = device.name.rpartition(", ")[0]
    return name in (device.name, own) or split_host_api(name) == (own, device.host_api)
