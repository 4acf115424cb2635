"""Playlists in the running daemon."""

import csv
import json
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
import soundfile
from booth import CARD, cables
from lab_files import run
from mock_card import MockCard
from rig import PATIENCE_S, Rig, assert_match_schemas, box, room, saved_song, stored, wait_for
from sound_servers import jack_server, private_env

from songbox import subscribe
from songbox.demo import synth
from songbox.recordings.audio import read_audio
from songbox.recordings.masks import read_metadata

RATE = 32_000
PERIOD = 2048  # which PortAudio hands over in two calls
SONG, TRUTH = synth.sing(0, 4, 3)
BOUT = SONG[round(TRUTH[0].onset_s * RATE) : round(TRUTH[8].offset_s * RATE)]

pytestmark = pytest.mark.slow


def test_the_birds_own_song_is_played_at_known_samples_outlasts_a_crash_and_is_not_counted(tmp_path, capfd):
    (tmp_path / "stimuli").mkdir()
    stimuli = {"forward": BOUT, "=soft": BOUT / 2}
    for name, sound in stimuli.items():
        soundfile.write(tmp_path / f"stimuli/{name}.wav", sound, RATE, "FLOAT")
    playlist = {"name": "own", "files": "stimuli", "repeats": 2, "gap_s": [0.6, 0.8], "level_dbfs": -12}
    target = {"name": "any", "pattern": "."}
    boxes = [
        box("adult", device=CARD, channel=1, save="continuous", target=[target]),
        box("young", device=CARD, channel=2, model=None),
    ]
    for channel, each in enumerate(boxes, 1):
        each["playlist"] = [playlist | {"output_channel": channel, "wait_after_song_s": 0.5}]
    config = tmp_path / "songbox.toml"

    def rows(**fields):
        return [row for row in stored(tmp_path, "presentations") if fields.items() <= row.items()]

    def is_finished():
        listed = json.loads(rig.get("/status")[1] or '{"boxes": []}')["boxes"]
        return [each["playlists"][0]["state"] for each in listed] == ["finished"] * 2

    with private_env() as env, jack_server(env, RATE, PERIOD, timeout_ms=200), cables(env, RATE, 2):
        with Rig(tmp_path, boxes, env) as first:
            number = first.expect("presentation", box="adult", outcome="played")[0]["number"] + 1
            (cut,) = wait_for(lambda: rows(box="adult", outcome="playing", exact=1, number=number))
        with Rig(tmp_path, boxes, env) as rig:
            rig.expect("presentation", box="adult")
            assert "reloaded; boxes" in rig.reload(boxes)
            wait_for(is_finished, lambda: rig.log)
            rig.reload(boxes)
            assert is_finished() and rig.metric("songbox_playlist_remaining") == 0
            assert rig.metric("songbox_presentations_total") == len(rig.select("presentation"))
            assert rig.metric("songbox_playlist_today_seconds", box="adult") >= 5 * len(BOUT) / RATE - 1e-6
            assert "playlist own: finished; 4 of 4 done" in run(capfd, "status", config)[1]
            with closing(subscribe(rig.config.publish, since=0, topics="pres", timeout_s=PATIENCE_S)) as late:
                replayed = list(islice(late, len(rows())))
            rig.stop()
    assert_match_schemas(rig.events + replayed)
    assert [each["serial"] for each in replayed] == [row["serial"] for row in rows()]
    (recovered,) = rows(box="adult", number=number)
    assert (recovered["outcome"], recovered["onset_sample"]) == ("interrupted", cut["onset_sample"])
    for name in ("adult", "young"):
        whole = sorted((row["repeat"], row["stimulus"]) for row in rows(box=name, outcome="played"))
        assert whole == [(repeat, stimulus) for repeat in (1, 2) for stimulus in sorted(stimuli)]
    exported = csv.DictReader(run(capfd, "export", config, "--what", "presentations")[1].splitlines())
    assert {row["stimulus"] for row in exported} == {"forward", "'=soft"}

    # The microphone has each sound just where it is said to be.
    recordings = {path: read_metadata(path).start for path in saved_song(tmp_path)}
    for event in rig.select("presentation", box="adult", outcome="played"):
        onset = event["onset_sample"]
        starts = [(at.sample, path) for path, at in recordings.items() if at and at.run == event["run"]]
        start, path = max(each for each in starts if each[0] <= onset)
        heard = read_audio(path)[onset - start : event["offset_sample"] - start]
        played = stimuli[event["stimulus"]] * 10 ** (-12 / 20) / np.abs(BOUT).max()
        assert event["exact"] and np.abs(heard - played).max() < 1e-4

    # None of it is the birds' song, live or later.
    for table in ("syllables", "bouts", "triggers", "escapes", "sounds"):
        assert stored(tmp_path, table) == [], table
    assert not (first.select("early") or rig.select("early"))
    assert all("adult" in path.name for path in recordings)
    assert not run(capfd, "label", boxes[0]["model"], tmp_path / "state/song", "--out", tmp_path / "labels")[
        0
    ]
    tables = [csv.DictReader(path.read_text().splitlines()) for path in (tmp_path / "labels").rglob("*.csv")]
    assert {row["label"] for table in tables for row in table} == {"?"}


def test_on_a_usb_card_a_playlist_waits_for_the_bird_and_plays_a_cut_sound_again(tmp_path):
    click = np.pad([0.1], (0, 2 * RATE))
    soundfile.write(tmp_path / "tutor.wav", click, RATE)
    playlist = {"name": "p", "files": "tutor.wav", "output_channel": 1, "gap_s": [1, 1]}
    juvenile = box("box1", device="usb", channel=1, model=None, save="continuous")
    missing = box("box2", device="usb", channel=2, model=None)
    boxes = [
        juvenile | {"playlist": [playlist | {"wait_after_song_s": 0.8}]},
        missing | {"playlist": [playlist | {"files": "gone.wav", "output_channel": 2}]},
    ]
    with private_env() as env:
        card = MockCard("usb", env, inputs=2, outputs=2)
        card.connect(1, 1, 48)
        card.feed({1: room(60)})
        with Rig(tmp_path, boxes, env) as rig:
            rig.expect("status", state="listening")
            wait_for(lambda: any(row["exact"] for row in stored(tmp_path, "presentations")))
            card.underrun()
            card.feed({1: np.tile(BOUT, 2)})
            cut, whole = rig.expect("presentation", 2)
            assert "no_playback" in rig.alerts("box2") - rig.alerts("box1")
            rig.stop()
    assert (cut["outcome"], whole["outcome"], whole["repeat"]) == ("interrupted", "played", 1)
    assert cut["offset_sample"] - cut["onset_sample"] < len(click)
    sounds = [row for row in stored(tmp_path, "sounds") if row["box"] == "box1"]
    assert len(sounds) >= 9 and whole["onset_sample"] > sounds[-1]["offset_sample"] + 0.8 * RATE
    start, path = max((read_metadata(path).start.sample, path) for path in saved_song(tmp_path))
    heard = read_audio(path)[whole["onset_sample"] - start - 320 :][:640]
    assert heard.argmax() == 320 + 32  # the cable takes 1 ms
