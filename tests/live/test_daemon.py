"""The real daemon, playing files."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import psutil
import pytest
import soundfile
from rig import (
    ROOT,
    Rig,
    as_event,
    assert_match_schemas,
    box,
    label_offline,
    song_file,
    songbox,
    stored,
    wait_for,
)
from systems import frozen

from songbox.cli.schemas import write_schemas
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config

pytestmark = pytest.mark.slow


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_files_are_published_stored_and_counted_across_a_restart(tmp_path):
    awkward = "o'\"; DROP -- 鳥\\"
    files = {"box1": song_file(tmp_path / "a b.wav", 4), awkward: song_file(tmp_path / "b.flac", 3.3, seed=6)}
    boxes = [box(name, file=path) for name, path in files.items()]
    events, started = [], time.time()
    for _ in range(2):
        with Rig(tmp_path, boxes) as rig:
            assert rig.wait() == 0, rig.log
        events += rig.events
    assert "provider: " in rig.log
    assert_match_schemas(events)

    for name, path in files.items():
        live, offline = rig.select("syllable", box=name), label_offline(MODEL_PATH, path)
        assert [event["label"] for event in live] == [row["label"] for row in offline] != []
        for edge in ("onset", "offset"):
            expected = [float(row[f"{edge}_s"]) * 32_000 for row in offline]
            assert [event[f"{edge}_sample"] for event in live] == pytest.approx(expected, abs=1)
        (ended, *_) = rig.select("status", box=name, state="ended")
        assert ended["sample"] == soundfile.info(path).frames
        assert started < live[0]["onset_time"] < live[-1]["offset_time"] < ended["time"]

    sequences = defaultdict(list)
    for event in events:
        sequences[event["run"], event["type"], event["box"]].append(event["seq"])
    assert len({run for run, _, _ in sequences}) == 2
    assert all(numbers == list(range(1, len(numbers) + 1)) for numbers in sequences.values())

    rows = stored(tmp_path, "syllables")
    assert list(map(as_event, rows)) == [event for event in events if event["type"] == "syllable"]
    bouts = [event["labels"] for event in events if event["type"] == "bout" and event["box"] == "box1"]
    hours = [row for row in stored(tmp_path, "hours") if row["box"] == "box1"]
    assert sum(hour["bouts"] for hour in hours) == len(bouts) == 2
    transitions = Counter()
    for hour in hours:
        for label, following in json.loads(hour["transitions"]).items():
            transitions.update({(label, to): count for to, count in following.items()})
    assert transitions == Counter(pair for bout in bouts for pair in pairwise(bout))
    published = {event["start_time"]: event for event in rig.select("grammar", box="box1", window="hour")}
    assert published[hours[-1]["start_time"]]["syllables"] == json.loads(hours[-1]["syllables"])
    recent = rig.select("grammar", box="box1", window="recent")[-1]
    assert (recent["bouts"], recent["heard_s"]) == (2, pytest.approx(8, abs=0.001))


def test_a_loop_keeps_time_through_a_stall_and_sigterm_flushes(tmp_path):
    audio, segments = synth.sing(0, 2.0, seed=5)
    length = 2 * 32_000 - 37  # no multiple of any block or frame
    soundfile.write(tmp_path / "loop.wav", audio[:length], 32_000)
    soundfile.write(tmp_path / "loud.wav", np.tile([1.0, -1.0, 0, 0], 8000), 32_000)
    boxes = [box("box1", file="loop.wav", loop=True), box('lo"ud', file="loud.wav", loop=True)]
    with Rig(tmp_path, boxes) as rig:
        rig.expect("bout", box="box1")
        assert rig.metric("songbox_level_dbfs", box='lo"ud') == pytest.approx(-3.01, abs=0.01)
        assert rig.metric("songbox_clipped_samples_total", box='lo"ud') >= 16_000
        assert rig.metric("songbox_clipped_samples_total", box="box1") == 0

        with frozen(rig.process.pid):
            time.sleep(3.2)  # longer than the ring
        (gap,) = rig.expect("status", box="box1", state="gap")
        assert rig.metric("songbox_overflows_total", box="box1") == 1
        assert rig.metric("songbox_lost_seconds_total", box="box1") == gap["lost_samples"] / 32_000 > 3
        rig.expect("bout", box="box1", count=len(rig.select("bout", box="box1")) + 1)
        rig.expect("syllable", box="box1", count=len(rig.select("syllable", box="box1")) + 2)
        children = psutil.Process(rig.process.pid).children(recursive=True)
        rig.stop()
    wait_for(lambda: all(map(is_gone, children)))

    heard = rig.select("syllable", box="box1")
    whole = [event for event in heard if event["onset_sample"] > gap["sample"] + 3200]
    true_onsets = np.array([segment.onset_s for segment in segments]) * 32_000
    assert len(whole) > 8
    assert all(np.abs(true_onsets - event["onset_sample"] % length).min() < 200 for event in whole)
    assert np.ptp([event["onset_time"] - event["onset_sample"] / 32_000 for event in heard]) < 0.02
    for event in heard + rig.select("bout", box="box1"):
        assert (
            event["offset_sample"] <= gap["sample"] - gap["lost_samples"]
            or event["onset_sample"] >= gap["sample"]
        )
    assert len(stored(tmp_path, "syllables")) == len(rig.select("syllable"))
    (stopped, *_) = rig.select("status", box="box1", state="stopped")
    heard_s = sum(hour["heard_s"] for hour in stored(tmp_path, "hours") if hour["box"] == "box1")
    assert heard_s == pytest.approx((stopped["sample"] - gap["lost_samples"]) / 32_000, abs=0.001)
    assert [row["state"] for row in stored(tmp_path, "statuses") if row["box"] == "box1"] == [
        "listening",
        "gap",
        "stopped",
    ]


def test_listen_prints_events_and_capture_dies_with_the_daemon(tmp_path):
    with Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)]) as rig:
        rig.expect("status", state="listening")
        command = [sys.executable, "-m", "songbox", "listen", rig.config.publish, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as listener:
            printed = json.loads(listener.stdout.readline())
            # Windows cannot send Ctrl-C to one process.
            listener.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
            listener.communicate(timeout=30)  # closing its pipe under it would be another way to end
        assert listener.returncode == 0 or sys.platform == "win32"
        wait_for(lambda: printed in rig.events)

        second = songbox("run", tmp_path / "songbox.toml")
        assert (second.returncode, "another daemon is using" in second.stderr) == (1, True)
        other = songbox(
            "run",
            write_config(tmp_path, [box("b", file="a.wav")], state_dir="other", publish=rig.config.publish),
        )
        assert (other.returncode, "`publish`: cannot serve" in other.stderr) == (1, True)
        children = psutil.Process(rig.process.pid).children(recursive=True)
        rig.process.kill()
        wait_for(lambda: children and all(map(is_gone, children)))


def test_a_damaged_file_is_reported_and_the_others_play_on(tmp_path):
    good, bad = song_file(tmp_path / "good.wav", 4), song_file(tmp_path / "bad.flac", 4)
    content = bad.read_bytes()
    bad.write_bytes(content[: -len(content) // 5] + bytes(len(content) // 5))
    with Rig(tmp_path, [box("bad", file=bad), box("good", file=good)]) as rig:
        assert rig.wait() == 1
    assert "bad.flac" in rig.expect("status", box="bad", state="lost")[0]["detail"]
    assert rig.expect("status", box="good", state="ended")[0]["sample"] == 4 * 32_000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "none.songbox"}, r"box box1: `model`: .*none\.songbox"),
        ({"file": "none.wav"}, r"box box1: `file`: .*none\.wav"),
        ({"channel": 2}, r"box box1: `file`: .*no channel 2"),
    ],
)
def test_check_names_the_box_and_the_key(tmp_path, keys, message):
    config = write_config(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 1)) | keys])
    result = songbox("check", config)
    assert result.returncode == 1
    assert re.match(f"songbox: {message}", result.stderr)


def test_check_passes_a_good_config_and_writes_nothing(tmp_path):
    write_config(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 1))])
    result = songbox("check", cwd=tmp_path)
    assert (result.returncode, "ready to run" in result.stdout) == (0, True)
    assert not (tmp_path / "state").exists()


def test_the_demo_needs_no_portaudio_or_torch(tmp_path, monkeypatch):
    for module in ("sounddevice", "torch"):
        (tmp_path / f"{module}.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = songbox("demo", "--seconds", 3, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stdout.splitlines()[0]
    shown = re.findall(r"box1  synthetic1  syllable  (\S+)", result.stdout)
    assert shown == [segment.label for segment in synth.sing(0, 3, seed=1)[1]]


def test_the_schemas_are_current(tmp_path):
    write_schemas(tmp_path)
    fresh, kept = (
        {path.name: path.read_text() for path in each.iterdir()} for each in (tmp_path, ROOT / "schemas")
    )
    assert fresh == kept, "run `make schemas`"
