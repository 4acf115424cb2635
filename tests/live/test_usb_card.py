"""The daemon on a card with the limits of USB hardware, run by a user with no special rights."""

import csv
import os
import re
from contextlib import suppress

import numpy as np
import psutil
import pytest
from mock_card import CAPTURE, PLAYBACK, MockCard
from rig import Rig, assert_match_schemas, box, songbox, stored, wait_for
from rights import without_rights
from sound_servers import private_env

from songbox.demo import synth

SONG = np.tile(synth.sing(0, 4, 3)[0][8000:-8000], 20)
# The delay may grow as far as the other tests' load needs.
PULSE = {"name": "t", "pattern": ".", "play": "pulse", "max_delay_ms": 200, "refractory_ms": 400}

pytestmark = pytest.mark.slow


def users_of(rig, name):
    """The processes that have this card open."""
    users = []
    for process in psutil.Process(rig.process.pid).children(recursive=True):
        with suppress(psutil.Error):
            users += [process] * any(file.path.endswith(f"{name}.card") for file in process.open_files())
    return users


def test_one_stream_records_and_plays_and_an_underrun_costs_only_its_sound(tmp_path):
    target = PULSE | {"duration_ms": 200, "output_device": "usb, ALSA", "output_channel": 9}
    boxes = [box("box1", device="usb", channel=1, target=[target])]
    with private_env() as env:
        card = MockCard(
            "usb", env, inputs=2, outputs=32, ppm=3000
        )  # so that a second shows what half a minute would
        with without_rights(lambda: Rig(tmp_path, boxes, env)) as rig:
            wait_for(lambda: rig.metric("songbox_targets_armed"), lambda: rig.log)
            (process,) = users_of(rig, "usb")
            assert os.sched_getscheduler(process.pid) == os.SCHED_OTHER
            card.feed({1: SONG})
            rig.expect("trigger", outcome="played")
            wait_for(
                lambda: card.played(card.frame - 48)[:, 8].all() and not card.played(card.frame - 4800)[0, 8]
            )
            card.underrun()
            rig.expect("trigger", outcome="interrupted")
            rig.expect_more("trigger", 3, outcome="played")
            assert 0.004 <= rig.metric("songbox_output_delay_seconds") < 0.2
            assert re.search(r"armed, output delay \d+ ms", songbox("status", cwd=tmp_path).stdout)
            rig.stop()
        played = card.played()
    assert card.state.starts[CAPTURE] == 1 and not any(each["lost_samples"] for each in rig.select("status"))
    assert np.flatnonzero(played.any(axis=0)).tolist() == [8]
    assert_match_schemas(rig.events)

    edges = np.flatnonzero(np.diff(played[:, 8] != 0)).reshape(-1, 2)
    whole = edges[np.diff(edges).ravel() == 9600, 0]
    reported = np.array([each["played_sample"] for each in rig.select("trigger", outcome="played")])
    # The input began at one unknown frame of the card. From there, every sound is within 2 ms of its record.
    errors = [
        np.abs(whole[:, None] - (reported - reported[0]) * 1.5 - first).min(axis=0).max() for first in whole
    ]
    assert min(errors) <= 96

    outcomes = [each["outcome"] for each in rig.select("trigger")]
    exported = csv.DictReader(songbox("export", "--what", "triggers", cwd=tmp_path).stdout.splitlines())
    assert [row["outcome"] for row in stored(tmp_path, "triggers")] == outcomes
    assert [row["outcome"] for row in exported] == outcomes
    trials = {each["early_seq"] for each in rig.select("syllable", trial="feedback")}
    assert trials == {each["early_seq"] for each in rig.select("trigger", outcome="played")}


def test_a_first_play_and_busy_outputs_cost_no_input_and_an_unplugged_card_comes_back(tmp_path):
    plain = box("box1", device="usb", channel=1)
    with private_env() as env:
        card = MockCard("usb", env, inputs=2, outputs=2, rates=[44_100], max_periods=128)
        with without_rights(lambda: Rig(tmp_path, [plain], env)) as rig:
            rig.expect("status", state="listening")
            card.feed({1: SONG})
            assert "INFO reloaded" in rig.reload([plain | {"target": [PULSE | {"output_channel": 1}]}])
            rig.expect("trigger", outcome="played")
            assert card.state.starts[CAPTURE] == 1 and not rig.select("status", state="lost")
            assert (card.state.period, card.state.buffer) == (88, 128 * 88)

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
