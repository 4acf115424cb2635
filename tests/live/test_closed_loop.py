"""Targets in the running daemon."""

import csv
import json
import signal
import time
from collections import Counter
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from booth import CARD, booth, sound_starts
from rig import (
    PATIENCE_S,
    Rig,
    assert_match_schemas,
    box,
    saved_song,
    songbox,
    stored,
    wait_for,
)
from sound_servers import jack_server, private_env, pulse_card
from systems import require_linux

from songbox import subscribe
from songbox.analysis import read_songs
from songbox.capture.priority import has_real_time_priority
from songbox.config import load_config
from songbox.demo import synth
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.grammar.counts import tally
from songbox.grammar.tree import SuffixTree
from songbox.live.preflight import prepare
from songbox.recordings.segments import read_segments

SONG, TRUTH = synth.sing(0, 4, 3)
SUNG = Counter(a.label + b.label for a, b in pairwise(TRUTH))
PERIOD = 1024

pytestmark = pytest.mark.slow


def test_triggers_are_published_stored_replayed_and_exported_as_rehearsed(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000)
    targets = [
        {"name": '=high "e"', "pattern": "d e", "pitch_window_ms": [10, 26], "pitch_above_hz": 500},
        {"name": "low", "pattern": "d e", "pitch_window_ms": [10, 26], "pitch_below_hz": 500},
        {"name": "caught", "pattern": "b c", "catch_share": 1},
    ]
    # Only feedback that is declared makes a trial.
    targets = [target | {"external_feedback": True} for target in targets]
    boxes = [
        box("box1", file=path, target=targets),
        box("plain", file=path),
        box("long", file=path, loop=True),
    ]
    with Rig(tmp_path, boxes) as rig:
        rig.expect("status", box="box1", state="ended")
        triggers = rig.expect("trigger", count=SUNG["de"] + SUNG["bc"])
        with closing(subscribe(rig.config.publish, topics="trigger/", since=0, timeout_s=PATIENCE_S)) as late:
            assert list(islice(late, len(triggers))) == triggers
        assert rig.metric("songbox_triggers_total", target='=high "e"', outcome="silent") == SUNG["de"] > 0
        assert rig.metric("songbox_triggers_total", target="caught", outcome="catch") == SUNG["bc"]
        assert rig.metric("songbox_escapes_total", target="low") == SUNG["de"]
        rig.stop()
    assert_match_schemas(rig.events)
    assert rig.log.count("an octave off") == 2  # of the targets with a threshold

    for name in ("box1", "plain"):
        named, sung = {e["seq"]: e for e in rig.select("early", box=name)}, rig.select("syllable", box=name)
        assert [each["label"] for each in sung] == [each.label for each in TRUTH]
        for syllable in sung:
            early = named.pop(syllable["early_seq"])
            assert early["serial"] < syllable["serial"]
            assert syllable["onset_sample"] < early["decided_sample"] < syllable["offset_sample"]
    kinds = {each["early_seq"]: each["trial"] for each in rig.select("syllable", box="box1") if each["trial"]}
    assert kinds == {each["early_seq"]: "catch" if each["catch"] else "feedback" for each in triggers}
    songs = read_songs(tmp_path / "state", "bird of box1")
    assert {(song.onsets_s[place], kind) for song in songs for place, kind in song.trials} == {
        (each["onset_time"], each["trial"])
        for each in rig.select("syllable", box="box1")
        if each["trial"] and each["onset_time"] < rig.select("bout", box="box1")[-1]["offset_time"]
    }

    config = tmp_path / "songbox.toml"
    rows = list(csv.DictReader(songbox("export", config, "--what", "triggers").stdout.splitlines()))
    assert [int(row["serial"]) for row in rows] == [each["serial"] for each in triggers]
    assert {row["target"] for row in rows} == {'\'=high "e"', "caught"}
    rows = list(csv.DictReader(songbox("export", config, "--what", "renditions").stdout.splitlines()))
    escapes = rig.select("escape", target="low")
    assert len(rows) == len(triggers) + len(escapes)
    assert (
        [float(row["pitch_hz"]) for row in rows if row["outcome"] == "escape"]
        == [each["pitch_hz"] for each in escapes]
        == [each["pitch_hz"] for each in triggers if each["pitch_hz"]]
    )
    assert "target low: d e; pitch below 500 Hz at 10 to 26 ms; 0% catch" in songbox("check", config).stdout
    assert songbox("rehearse", config, path, "--out", tmp_path / "cases.csv").returncode == 0
    with (tmp_path / "cases.csv").open() as file:
        rehearsed = [row for row in csv.DictReader(file) if row["outcome"] != "escape"]
    assert sorted(round(float(row["decided_s"]) * 32_000) for row in rehearsed) == [
        each["decided_sample"] for each in triggers
    ]


@pytest.mark.skipif(not has_real_time_priority(), reason="playback needs real-time priority")
def test_sounds_are_played_within_the_default_delay(tmp_path):
    target = {"name": "t", "pattern": "b|d|e|f", "play": "pulse", "output_channel": 1}
    with (
        private_env() as env,
        jack_server(env, 32_000, 128, realtime=True, timeout_ms=100),
        booth(tmp_path, env, np.pad(np.tile(SONG, 2), 16_000)[:, None], 32_000, 128) as sing,
        Rig(tmp_path, [box("box1", device=CARD, channel=1, target=[target])], env) as rig,
    ):
        wait_for(lambda: rig.metric("songbox_targets_armed"), lambda: rig.log)
        (loudspeaker,) = sing().loudspeakers.T
        rig.stop()
    # With such short blocks a busy virtual card loses audio, and nothing may be played just after that.
    due = [each for each in rig.select("trigger") if each["outcome"] != "gap"]
    delays = [each["played_sample"] - each["decided_sample"] for each in due if each["outcome"] == "played"]
    assert len(due) >= 8 and min(len(delays), len(sound_starts(loudspeaker))) >= 0.75 * len(due), due
    assert max(delays) <= 32 * 15 + 1


def test_sound_reaches_its_own_loudspeaker_and_is_masked_in_what_is_kept(tmp_path):
    lax = {"pattern": "d e", "max_delay_ms": 200}  # since the card's blocks are long, so that it loses none
    noise = lax | {"name": "noise", "play": "noise", "output_channel": 1, "duration_ms": 20, "level_dbfs": -6}
    pulse = lax | {"name": "ttl", "play": "pulse", "output_channel": 5}
    boxes = [
        box("fed", device=CARD, channel=1, target=[noise, pulse]),
        box("caught", device=CARD, channel=2, target=[noise | {"output_channel": 2, "catch_share": 1}]),
        box("plain", device=CARD, channel=3),
    ]
    songs = np.pad(SONG, (16_000, 16_000))[:, None] * [1, 1, 1, 0, 0]
    with (
        private_env() as env,
        jack_server(env, 32_000, PERIOD, realtime=True, timeout_ms=100),
        booth(tmp_path, env, songs, 32_000, PERIOD, echo=1.0) as sing,
        Rig(tmp_path, boxes, env) as rig,
    ):
        wait_for(lambda: rig.metric("songbox_targets_armed") == 2, lambda: rig.log)
        loudspeakers = sing().loudspeakers
        rig.stop()
    played = rig.select("trigger", outcome="played")
    assert_match_schemas(rig.events)

    counts = Counter(each["target"] for each in played)
    assert counts["noise"] == counts["ttl"] > 0, rig.select("trigger", box="fed")
    assert [len(sound_starts(each)) for each in loudspeakers.T] == [counts["noise"], 0, 0, 0, counts["ttl"]]
    assert np.abs(loudspeakers).max(axis=0)[[0, 4]] == pytest.approx([0.5, 0.1], rel=0.03)
    assert all(0 <= each["played_sample"] - each["decided_sample"] <= 32 * 200 + 1 for each in played)
    assert {each["outcome"] for each in rig.select("trigger", box="caught")} == {"catch"}

    fed = rig.select("syllable", box="fed")
    assert not any(each["masked"] for each in rig.select("syllable") if each["box"] != "fed")
    for trigger in rig.select("trigger", target="noise", outcome="played"):
        (place,) = (place for place, each in enumerate(fed) if each["early_seq"] == trigger["early_seq"])
        marks = [(each["label"], each["masked"], each["trial"]) for each in fed[place : place + 2]]
        assert marks == [("e", True, "feedback"), ("?", True, None)]
    assert all((row["amplitude_db"] is None) == row["masked"] for row in stored(tmp_path, "syllables"))
    following = Counter()
    for hour in (hour for hour in stored(tmp_path, "hours") if hour["box"] == "fed"):
        following.update(
            {a + b: n for a, own in json.loads(hour["transitions"]).items() for b, n in own.items()}
        )
    assert following.keys() <= SUNG.keys()
    assert (
        following["de"]
        == tally(SuffixTree(), read_songs(tmp_path / "state", "bird of fed")).following["d"]["e"]
    )
    tables = [path.with_suffix(".csv") for path in saved_song(tmp_path) if "_fed_model" in path.name]
    kept = Counter(each.label for table in tables for each in read_segments(table))
    assert kept["d"] and kept["e"] <= sum(each["label"] == "e" and not each["masked"] for each in fed)


def test_a_process_that_was_held_up_plays_nothing_late_and_one_that_dies_leaves_a_gap(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG[8000:-8000], 32_000)
    target = {"name": "t", "pattern": ".", "play": "pulse", "output_device": CARD, "output_channel": 1}
    boxes = [
        box("box1", file=path, loop=True, target=[target | {"max_delay_ms": 100, "max_per_minute": 600}])
    ]
    with (
        private_env() as env,
        jack_server(env, 32_000, PERIOD, timeout_ms=100),
        booth(tmp_path, env, np.zeros((PERIOD, 1)), 32_000, PERIOD),
        Rig(tmp_path, boxes, env) as rig,
    ):
        rig.expect("trigger", outcome="played")
        (process,) = rig.real_time_processes()
        rig.expect_more("syllable", label="b")
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)  # several syllables, but far less than it takes to count as stuck
        process.send_signal(signal.SIGCONT)
        rig.expect("trigger", outcome="late")

        assert "has no label 'z'" in rig.reload([boxes[0] | {"target": [target | {"pattern": "z"}]}])
        assert "INFO reloaded" in rig.reload([*boxes, box("added", file=path)])
        assert not rig.select("status", state="gap")
        process.kill()  # which has run on through both reloads
        wait_for(lambda: "no_feedback" in rig.alerts("box1"), lambda: rig.log)
        (gap,) = rig.expect("status", state="gap")
        rig.expect_more("trigger", outcome="played")
        wait_for(lambda: rig.alerts("box1") == {"data_lost"})
        rig.stop()
    assert all(
        each["played_sample"] - each["decided_sample"] <= 3201
        for each in rig.select("trigger", outcome="played")
    )
    (loss,) = stored(tmp_path, "losses")
    assert loss["end_time"] - loss["start_time"] == pytest.approx(gap["lost_samples"] / 32_000, abs=0.001)
    missing = range(gap["sample"] - gap["lost_samples"], gap["sample"])
    assert len(missing) > 32_000 and not any(
        each["onset_sample"] in missing for each in rig.select("syllable", box="box1")
    )
    heard_s = sum(row["heard_s"] for row in stored(tmp_path, "hours") if row["box"] == "box1")
    end = rig.select("status", box="box1", state="stopped")[0]["sample"]
    assert heard_s == pytest.approx((end - len(missing)) / 32_000, abs=0.001)
    first = next(path for path in saved_song(tmp_path) if "_box1_" in path.name)
    assert soundfile.info(first).frames == gap["sample"]  # so the unlabelled time was recorded whole


def test_a_box_loses_no_label_when_it_gains_changes_and_loses_targets(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG[:64_000], 32_000)
    steady, moving = (box(name, file=path, loop=True) for name in ("steady", "moving"))
    with Rig(tmp_path, [steady, moving]) as rig:
        rig.expect("syllable")
        for pattern in ("b", "c"):
            rig.reload([steady, moving | {"target": [{"name": "t", "pattern": pattern}]}])
            rig.expect("trigger", pattern=pattern)
        rig.reload([steady, moving])
        serial = rig.expect_more("syllable", 5, box="moving")[0]["serial"]
        rig.stop()
    assert max(each["serial"] for each in rig.select("trigger")) < serial
    for kind in ("early", "syllable"):
        expected, heard = (rig.select(kind, box=name) for name in ("steady", "moving"))
        assert [each["label"] for each in heard] == [each["label"] for each in expected]
        assert [each["onset_sample"] for each in heard] == pytest.approx(
            [each["onset_sample"] for each in expected], abs=1
        )
    links = [
        [each["early_seq"] for each in rig.select("syllable", box=name)] for name in ("steady", "moving")
    ]
    assert links[0] == links[1] and not stored(tmp_path, "losses")


def test_caps_and_refractory_times_outlast_a_reload_and_a_death(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG[8000:-8000], 32_000)
    once = {"name": "once", "pattern": ".", "play": "pulse", "output_device": CARD, "output_channel": 1}
    once |= {"max_delay_ms": 500, "max_per_minute": 1}
    rare = {"name": "rare", "pattern": ".", "refractory_ms": 600_000}
    with (
        private_env() as env,
        jack_server(env, 32_000, PERIOD, timeout_ms=100),
        booth(tmp_path, env, np.zeros((PERIOD, 1)), 32_000, PERIOD),
        Rig(tmp_path, [box("box1", file=path, loop=True, target=[once, rare])], env) as rig,
    ):
        rig.expect("trigger", outcome="played")
        rig.reload([box("box1", file=path, loop=True, target=[rare, once | {"pattern": "!a"}])])
        rig.expect("trigger", pattern="!a", outcome="capped")
        (loop,) = rig.real_time_processes()
        loop.parent().kill()  # the fork server, whose workers go on
        rig.expect_more("trigger", count=3)
        assert "died" not in rig.log
        loop.kill()
        wait_for(lambda: "its process died" in rig.log)
        rig.expect_more("trigger", outcome="capped")
        rig.stop()
    assert len(rig.select("trigger", target="rare")) == 1
    played = [each["decided_sample"] for each in rig.select("trigger", outcome="played")]
    assert all(b - a >= 60 * 32_000 for a, b in pairwise(played))


def test_a_user_without_real_time_priority_is_told(tmp_path, monkeypatch):
    require_linux("real-time scheduling")

    def refuse(*_):
        raise PermissionError

    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000)
    target = {"name": "t", "pattern": "e", "play": "pulse", "output_device": CARD, "output_channel": 1}
    config = load_config(write_config(tmp_path, [box("box1", file=path, target=[target])]))
    monkeypatch.setattr("songbox.live.preflight.list_devices", lambda side: [])
    for answer, is_told in ((refuse, True), (lambda *_: None, False)):
        monkeypatch.setattr("os.sched_setscheduler", answer)
        assert any("no real-time priority" in line for line in prepare(config).advice) == is_told


def test_a_bad_target_is_refused_before_the_start(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000)
    config = write_config(tmp_path, [box("box1", file=path, target=[{"name": "t", "pattern": "de"}])])
    with pytest.raises(SongboxError, match=r"box box1: target t: `pattern`: .* put a space between labels"):
        prepare(load_config(config))


def test_a_baseline_has_no_trials_and_each_rendition_has_its_whole_rule(tmp_path):
    soundfile.write(tmp_path / "song.wav", SONG, 32_000)
    target = {"name": "e", "pattern": "d e", "pitch_window_ms": [10, 26], "refractory_ms": 70}
    with Rig(tmp_path, [box("box1", file="song.wav", loop=True, target=[target])]) as rig:
        rig.expect("trigger", pitch_window_ms=[10, 26])
        rig.reload([box("box1", file="song.wav", loop=True, target=[target | {"pitch_window_ms": [14, 30]}])])
        rig.expect("trigger", pitch_window_ms=[14, 30])
        rig.stop()
    assert {row["trial"] for row in stored(tmp_path, "syllables")} == {None}
    result = songbox("export", "--what", "renditions", cwd=tmp_path)
    first, *_, last = csv.DictReader(result.stdout.splitlines())
    assert [json.loads(row["pitch_window_ms"]) for row in (first, last)] == [[10, 26], [14, 30]]
    assert json.loads(first["pitch_range_hz"]) == [400, 10_000]
    assert json.loads(first["settings"])["refractory_ms"] == 70
    assert "measured in more than one way" in result.stderr


def test_a_loudspeaker_that_fails_costs_no_recording_and_comes_back(tmp_path):
    target = {"name": "t", "pattern": "e", "play": "pulse", "output_channel": 1, "max_delay_ms": 400}
    with private_env() as env, pulse_card("input", env), pulse_card("output", env) as output:
        folder = Path(env["XDG_CONFIG_HOME"])
        (folder / "alsa/asoundrc").write_text(
            f'pcm.!both {{ type asym capture.pcm {{ type pulse server "unix:{folder}/input.socket" '
            f'device "card.monitor" }} '
            f'playback.pcm {{ type pulse server "unix:{folder}/output.socket" }} }}\n'
        )
        with Rig(tmp_path, [box("box1", device="both", channel=1, target=[target])], env) as rig:
            wait_for(lambda: rig.metric("songbox_targets_armed"), lambda: rig.log)
            output.terminate()
            wait_for(lambda: "no_feedback" in rig.alerts("box1"), lambda: rig.log)
            with pulse_card("output", env):
                wait_for(lambda: rig.metric("songbox_targets_armed"), lambda: rig.log)
                rig.stop()
    assert not rig.select("status", state="lost")


def test_nothing_is_counted_in_a_stall_of_the_daemon_and_it_stops_during_a_reload(tmp_path):
    require_linux("signals freeze the daemon, and start a reload that nothing waits for")
    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000)
    boxes = [
        box("box1", file=path, loop=True, target=[{"name": "t", "pattern": pattern}]) for pattern in "bc"
    ]
    with Rig(tmp_path, boxes[:1]) as rig:
        rig.expect("trigger")
        rig.process.send_signal(signal.SIGSTOP)
        time.sleep(3.2)  # longer than the ring buffer
        rig.process.send_signal(signal.SIGCONT)
        (gap,) = rig.expect("status", state="gap")
        rig.expect_more("syllable")
        daemon = psutil.Process(rig.process.pid)
        before = set(daemon.children(recursive=True))
        write_config(tmp_path, boxes[1:], publish=rig.config.publish, http=rig.config.http)
        rig.process.send_signal(signal.SIGHUP)
        wait_for(lambda: set(daemon.children(recursive=True)) - before)
        rig.stop()
    missing = range(gap["sample"] - gap["lost_samples"], gap["sample"])
    assert not [each for each in rig.select("syllable") if each["onset_sample"] in missing]
