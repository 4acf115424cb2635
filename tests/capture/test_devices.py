"""Listing the cards, and choosing among host APIs."""

import os
import subprocess
import sys
import threading
from contextlib import suppress

import pytest
from mock_card import CAPTURE, MockCard
from sound_servers import private_env

from songbox.capture import listing_lock as locking
from songbox.capture.devices import Device, NoSuchDeviceError, enable_asio_for, find_device
from songbox.cli.rig import devices
from songbox.config import load_config
from songbox.errors import SongboxError

WINDOWS = [
    Device(number, name, 8, 48_000)
    for number, name in enumerate(
        [
            "Line (OCTA-CAPTURE), MME",
            "Line (OCTA-CAPTURE), Windows DirectSound",
            "OCTA-CAPTURE, ASIO",
            "Line (OCTA-CAPTURE), Windows WASAPI",
            "Microphone (UR22), MME",
            "Microphone (UR22), Windows DirectSound",
        ]
    )
]


def card_of(folder, device, key=""):
    """The box's and its target's names for the card, once the config is loaded."""
    (folder / "rig.toml").write_text(
        f'{key}\n[[box]]\nname = "a"\nbird = "b"\nmodel = "m"\ndevice = "{device}"\nchannel = 1\n'
        f'[[box.target]]\nname = "t"\npattern = "a"\nplay = "noise"\noutput_channel = 1\n'
        f'output_device = "{device}"\n'
    )
    [box] = load_config(folder / "rig.toml").box
    assert box.target[0].output_device == box.device
    return box.device


@pytest.mark.parametrize(
    ("device", "key", "number"),
    [
        ("OCTA", "", 3),
        ("OCTA-CAPTURE", "", 3),  # which is the ASIO driver's whole name
        ("Line (OCTA-CAPTURE)", "", 3),
        ("OCTA", 'host_api = "asio"', 2),
        ("OCTA", 'host_api = "MME"', 0),
        ("OCTA", 'host_api = "Windows WASAPI"', 3),
        ("Line (OCTA-CAPTURE), MME", 'host_api = "ASIO"', 0),
    ],
)
def test_a_card_under_several_host_apis_is_chosen_by_the_config(tmp_path, device, key, number):
    assert find_device(card_of(tmp_path, device, key), 1, WINDOWS).number == number


def test_no_other_host_api_stands_in(tmp_path):
    with pytest.raises(SongboxError, match='set `host_api` to "MME" or "DirectSound"'):
        find_device("UR22", 1, WINDOWS)
    with pytest.raises(NoSuchDeviceError):
        find_device(card_of(tmp_path, "UR22", 'host_api = "ASIO"'), 1, WINDOWS)
    with pytest.raises(SongboxError, match='`host_api` is not valid; give one of "WASAPI", "ASIO"'):
        card_of(tmp_path, "UR22", 'host_api = "best"')
    with pytest.raises(SongboxError, match="card numbers change"):
        card_of(tmp_path, "3", 'host_api = "MME"')


def test_asio_is_loaded_only_if_a_card_needs_it(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    enable_asio_for(["OCTA", "ASIO4ALL", "OCTA, MME"])
    assert not os.environ
    enable_asio_for(["UR22", "OCTA, ASIO"])
    assert "SD_ENABLE_ASIO" in os.environ


def test_devices_shows_the_choice(monkeypatch, capsys):
    monkeypatch.setattr("songbox.capture.devices.list_devices", lambda side: WINDOWS)
    devices()
    assert '`host_api` can be "WASAPI" or "ASIO" or "MME" or "DirectSound"' in capsys.readouterr().out


def test_a_listing_waits_for_another_but_not_for_ever(monkeypatch, tmp_path):
    monkeypatch.setattr(locking, "HARDWARE_FOLDER", tmp_path)

    def start_listing():
        def enter():
            with locking.listing_lock():
                listed.set()

        listed = threading.Event()
        threading.Thread(target=enter).start()
        return listed

    with locking.listing_lock():
        patient = start_listing()
        assert not patient.wait(0.1)
    assert patient.wait(locking.WAIT_S / 2)
    monkeypatch.setattr(locking, "WAIT_S", 0.05)
    with locking.listing_lock():
        assert start_listing().wait(30)


LISTER = """
from songbox.capture.devices import cards_with
print(flush=True)
print([card.name for card in cards_with("input")])
"""


@pytest.mark.slow
def test_a_card_that_another_listing_has_open_is_still_found(monkeypatch):
    with private_env() as env:
        monkeypatch.setenv("XDG_RUNTIME_DIR", env["XDG_RUNTIME_DIR"])
        card = MockCard("usb", env)
        with locking.listing_lock(), card.busy(CAPTURE):
            lister = subprocess.Popen([sys.executable, "-c", LISTER], env=env, stdout=subprocess.PIPE)
            lister.stdout.readline()
            with suppress(subprocess.TimeoutExpired):
                lister.wait(2)
        assert b"'usb, ALSA'" in lister.communicate()[0]
