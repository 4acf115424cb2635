"""The daemon on a card with the limits of USB hardware, run by a user with no special rights."""

import csv
import os
import re
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from lab_files import run
from mock_card import CAPTURE, PLAYBACK, MockCard
from rig import Rig, assert_match_schemas, box, wait_for
from rights import without_rights
from sound_servers import private_env

from songbox.demo import synth

SONG = np.tile(synth.sing(0, 4, 3)[0][8000:-8000], 20)
# The delay may grow as far as the other tests' load needs.
PULSE = {"name": "t", "pattern": ".", "play": "pulse", "max_delay_ms": 200, "refractory_ms": 400}
PPM = 3000  # thirty times a card's usual error, so that a second shows what half a minute would

pytestmark = pytest.mark.slow


def users_of(rig, name):
    """The processes that have this card open."""
    users = []
    for process in psutil.Process(rig.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            users += [process] * any(file.path.endswith(f"{name}.card") for file in process.open_files())
    return users


def cut_announced_sound(rig, card):
    """Causes an underrun if a trigger has come long before its sound's end. Says whether a sound was cut."""
    trigger = rig.select("trigger", outcome="played")[-1]
    if time.time() > trigger["decided_time"] + 0.15:
        return False
    card.underrun()
    rig.expect("syllable", early_seq=trigger["early_seq"])
    return rig.select("interruption", trigger_seq=trigger["seq"])


def test_one_stream_records_and_plays_and_an_underrun_costs_only_its_sound(tmp_path, capfd):
    target = PULSE | {"duration_ms": 200, "output_device": "usb, ALSA", "output_channel": 9}
    boxes, config = [box("box1", device="usb", channel=1, target=[target])], tmp_path / "songbox.toml"
    with private_env() as env:
        card = MockCard("usb", env, inputs=2, outputs=32, ppm=PPM)
        with without_rights(lambda: Rig(tmp_path, boxes, env)) as rig:
            wait_for(lambda: rig.metric("songbox_targets_armed"), lambda: rig.log)
            (process,) = users_of(rig, "usb")
            assert os.sched_getscheduler(process.pid) == os.SCHED_OTHER
            card.feed({1: SONG})
            rig.expect("trigger", outcome="played")
            wait_for(lambda: cut_announced_sound(rig, card))
            rig.expect_more("syllable", 3, trial="feedback")
            assert 0.004 <= rig.metric("songbox_output_delay_seconds") < 0.2
            assert re.search(r"armed, output delay \d+ ms", run(capfd, "status", config)[1])
            mistyped = boxes[0] | {"target": [target | {"output_channel": 90}]}
            assert "has only outputs 1 to 32" in rig.reload([mistyped])
            rig.stop()
        played = card.played()
    assert card.state.starts[CAPTURE] == 1 and not any(each["lost_samples"] for each in rig.select("status"))
    assert np.flatnonzero(played.any(axis=0)).tolist() == [8]
    assert_match_schemas(rig.events)

    cut = {each["trigger_seq"] for each in rig.select("interruption")}
    outcomes = ["interrupted" if each["seq"] in cut else each["outcome"] for each in rig.select("trigger")]
    triggers = [each for each in rig.select("trigger", outcome="played") if each["seq"] not in cut]
    edges = np.flatnonzero(np.diff(played[:, 8] != 0)).reshape(-1, 2)
    whole = edges[np.diff(edges).ravel() == 9600, 0]
    reported = np.array([each["played_sample"] for each in triggers])
    # The input began at one unknown frame of the card. From there, every sound is within 2 ms of its record.
    errors = [
        np.abs(whole[:, None] - (reported - reported[0]) * 1.5 - first).min(axis=0).max() for first in whole
    ]
    assert min(errors) <= 96

    exported = csv.DictReader(run(capfd, "export", config, "--what", "triggers")[1].splitlines())
    assert [row["outcome"] for row in exported] == outcomes
    trials = {each["early_seq"] for each in rig.select("syllable", trial="feedback")}
    assert trials == {each["early_seq"] for each in triggers}


def test_a_slow_card_keeps_its_times_and_its_input_through_a_first_play_and_an_unplugging(tmp_path):
    plain = box("box1", device="usb", channel=1)
    with private_env() as env:
        card = MockCard("usb", env, inputs=2, outputs=2, rates=[44_100], ppm=-PPM, max_periods=128)
        with without_rights(lambda: Rig(tmp_path, [plain], env)) as rig:
            rig.expect("status", state="listening")
            card.feed({1: SONG})
            first = rig.expect("syllable", 10)[0]
            assert "INFO reloaded" in rig.reload([plain | {"target": [PULSE | {"output_channel": 1}]}])
            rig.expect("trigger", outcome="played")
            assert card.state.starts[CAPTURE] == 1 and not rig.select("status", state="lost")
            assert (card.state.period, card.state.buffer) == (88, 128 * 88)
            wait_for(lambda: rig.select("syllable")[-1]["onset_time"] > first["onset_time"] + 10)
            # Times follow the wall clock, from which the card's count is 30 ms off by now.
            rate = 32_000 * card.state.speed
            origins = [each["onset_time"] - each["onset_sample"] / rate for each in rig.select("syllable")]
            assert np.ptp(origins) < 0.01

            processes = users_of(rig, "usb")
            (daemon := psutil.Process(rig.process.pid)).suspend()  # as a spinning process could starve it
            card.unplug()
            _, spinning = psutil.wait_procs(processes, 30)
            daemon.resume()
            assert len(processes) == 2 and not spinning
            assert "is it plugged in?" in rig.expect("status", state="lost")[0]["detail"]
            with card.busy(PLAYBACK):
                card.plug_in()
                rig.expect_more("status", state="listening")
                wait_for(lambda: "no_feedback" in rig.alerts("box1"))
            rig.expect_more("trigger", outcome="played")
            rig.stop()
    assert card.state.starts[CAPTURE] == 2 and not rig.select("status", state="gap")
