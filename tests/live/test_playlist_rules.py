"""Playlists in the real daemon, under a simulated clock and with a simulated output."""

import time
from datetime import datetime

import numpy as np
import pytest
import soundfile
from rig import box, room, stored
from simulation import simulated_rig

from songbox.capture.devices import Device
from songbox.capture.output import SoundQueue
from songbox.config import load_config
from songbox.demo.launch import write_config
from songbox.live import preflight

RATE, BLOCK = 32_000, 3200
MORNING = datetime(2026, 3, 10, 9).timestamp()
SILENCE = room(BLOCK / RATE)[None]

pytestmark = pytest.mark.slow


def configure(folder, playlist=None, **keys):
    soundfile.write(folder / "tone.wav", np.full(RATE, 0.1), RATE)
    own = [{"name": "p", "files": "tone.wav", "output_channel": 1, "gap_s": [1, 1]} | (playlist or {})]
    keys = {"device": "card", "channel": 1, "model": None, "playlist": own} | keys
    return load_config(write_config(folder, [box("box1", **keys)]))


def run(rig, seconds, has_underruns=False):
    """The output is not in the stream that records."""
    output = rig.daemon.inputs.sources[0].settings.output
    output.header.rate, queue = RATE, SoundQueue(output, RATE, 2)
    for _ in range(seconds * RATE // BLOCK):
        output.header.heartbeat = now = time.perf_counter()
        queue.interrupt() if has_underruns else queue.confirm(now)
        queue.fill(np.zeros((BLOCK, 2), np.float32), now, 0)
        rig.play(SILENCE)
        rig.outputs.stimulus_reader.submit(int).result()
        while (current := rig.daemon.boxes["box1"].player._current) and not current.is_stored():
            time.sleep(0.002)
    return rig.daemon.boxes["box1"]


def test_presentations_are_not_time_heard_and_count_against_the_cap_of_a_renamed_bird(tmp_path, monkeypatch):
    monkeypatch.setattr("songbox.feedback.playlist_order.MAX_MINUTES_PER_DAY", 2.5 / 60)
    with simulated_rig(configure(tmp_path, {"repeats": 9}), MORNING) as rig:
        rig.start()
        live = run(rig, 8)
        assert live.player.statuses[0][1:3] == ("capped", 2)
        masked_s = np.diff(live.player.masks.spans).sum() / RATE
        rig.settle()
        rig.reload(configure(tmp_path, {"repeats": 9, "name": "q"}, bird="Red12"))
        assert rig.daemon.boxes["box1"].player.statuses[0][:3] == ("q", "capped", 0)
    assert 2.5 < masked_s < 3.2
    assert sum(row["heard_s"] for row in stored(tmp_path, "hours")) == pytest.approx(8 - masked_s, abs=0.11)


def test_a_stimulus_that_never_played_whole_is_an_alert_until_a_reload(tmp_path):
    with simulated_rig(config := configure(tmp_path), MORNING) as rig:
        rig.start()
        live = run(rig, 6, has_underruns=True)
        assert live.player.statuses[0].state == "finished"
        assert "p is 1 short of its presentations" in live.alerts["no_playback"]
        rig.reload(config)
        assert "no_playback" not in run(rig, 1).alerts


def test_sync_pulses_bring_the_outputs_into_the_stream_that_records_or_there_is_an_alert(tmp_path):
    with simulated_rig(configure(tmp_path), MORNING) as rig:
        (card,) = rig.daemon.inputs.sources
        rig.start()
        card.ring.header.inputs = 2
        assert run(rig, 1).state == "listening"
        rig.reload(configure(tmp_path, sync_input_channel=2))
        rig.daemon.tick()
        assert "in the same stream, for sync pulses" in rig.daemon.boxes["box1"].detail
        rig.daemon.tick()
        card.ring.header.inputs = 2
        live = run(rig, 2)
        assert live.state == "listening" and "playlist p is not in the stream" in live.alerts["no_sync"]
        card.settings.output.header.ring_id = card.ring.id
        assert "no_sync" not in run(rig, 1).alerts


def test_check_says_that_align_cannot_use_a_second_card(tmp_path, monkeypatch):
    cards = [Device(number, f"{name}, ALSA", 2, RATE) for number, name in enumerate(("card", "other"))]
    monkeypatch.setattr(preflight, "list_devices", lambda *_: cards)

    def advice(playlist, **keys):
        return "".join(preflight.prepare(configure(tmp_path, playlist, **keys)).advice)

    assert "'other' is not the card that records" in advice({"output_device": "other"}, sync_output_channel=2)
    assert not advice({"output_device": "other"})
    assert not advice({"output_device": "card, ALSA"}, sync_input_channel=2)
