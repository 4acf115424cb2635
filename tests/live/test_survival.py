"""The real daemon, through crashes, a failing disk, reloads and a wrong clock."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import psutil
import pytest
import soundfile
from rig import ROOT, Rig, box, saved_song, song_file, songbox, stored, wait_for
from systems import require_linux

from songbox.demo import MODEL_PATH, synth
from songbox.recordings.audio import read_audio

pytestmark = pytest.mark.slow

# Loaded by every Python process of the daemon, so that the computer's own clock is left alone.
WRONG_CLOCK = """
import mmap, struct, time
with open({path!r}, "rb") as file:
    settings = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
time.time = lambda: time.monotonic() + struct.unpack("d", settings)[0]
"""


class WrongClock:
    def __init__(self, folder, unix_s):
        self._settings = np.memmap(folder / "clock", np.float64, "w+", shape=1)
        self.set(unix_s)
        (folder / "sitecustomize.py").write_text(WRONG_CLOCK.format(path=str(folder / "clock")))
        self.env = {"PYTHONPATH": str(folder)}

    def set(self, unix_s):
        """Returns the size of the step."""
        before, self._settings[0] = self._settings[0], unix_s - time.monotonic()
        return self._settings[0] - before


def test_sigkill_loses_nothing_older_than_a_second():
    command = [sys.executable, ROOT / "benchmarks/soak_kill.py", "--kills", "3"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert min(json.loads(result.stdout)[key] for key in ("syllables", "bouts", "song_files")) > 0


def test_a_full_or_slow_disk_stops_nothing_and_storing_resumes(tmp_path):
    require_linux("a limit on the size of files stands in for a full disk")
    with Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)]) as rig:
        rig.expect("bout")
        process = psutil.Process(rig.process.pid)
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (4096, usual[1]))  # leaves room for the log alone
        wait_for(lambda: rig.get("/healthz")[1].count("cannot write") == 2)
        assert rig.metric("songbox_disk_failing") == 1
        rig.expect_more("bout")
        assert rig.metric("songbox_song_backlog_seconds") > 0 < rig.metric("songbox_store_backlog")
        process.rlimit(psutil.RLIMIT_FSIZE, usual)
        wait_for(lambda: rig.get("/healthz")[0] == 200)

        with closing(sqlite3.connect(tmp_path / "state/songbox.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")  # to the daemon, a write that does not return
            rig.expect_more("bout")
            wait_for(lambda: rig.metric("songbox_disk_failing"))
        wait_for(lambda: not rig.metric("songbox_disk_failing"))
        rig.stop()
    assert not rig.select("status", state="gap")
    assert [row["seq"] for row in stored(tmp_path, "syllables")] == [e["seq"] for e in rig.select("syllable")]
    (recording,) = map(read_audio, saved_song(tmp_path))
    assert len(recording) >= rig.select("syllable")[-1]["offset_sample"]
    assert np.array_equal(recording, np.resize(read_audio(tmp_path / "a.wav"), len(recording)))


def test_a_reload_changes_some_boxes_and_the_others_lose_no_sample(tmp_path, model_paths):
    song_file(tmp_path / "0.wav", 2)
    song_file(tmp_path / "1.wav", 2.5, bird=1)
    shutil.copy(model_paths[0], own := tmp_path / "own.songbox")
    steady, swapped, removed, renamed = (
        box(name, file="0.wav", loop=True) for name in ("steady", "swapped", "removed", "renamed")
    )
    swapped["model"] = own
    new = box("new", file="1.wav", loop=True, model=None)
    with Rig(tmp_path, [removed, swapped, steady, renamed, new]) as rig:
        rig.expect("bout", box="renamed")
        boxes = [
            steady,
            swapped,
            renamed | {"bird": "next bird"},
            new | {"model": model_paths[1]},
            box("added", file="0.wav", loop=True),
        ]
        own.write_bytes(own.read_bytes()[:-100])
        assert "box swapped: `model`: " in rig.reload(boxes)
        assert "damaged" in songbox("status", tmp_path / "songbox.toml").stdout
        shutil.copy(model_paths[1], own)
        assert "did you mean `channel`" in rig.reload([steady | {"chanel": 1}])
        assert "`step_ms` has changed" in rig.reload(boxes, step_ms=8)
        assert rig.metric("songbox_reload_failed") == rig.metric("songbox_listening", box="removed") == 1

        assert "INFO reloaded" in rig.reload(boxes)
        rig.expect("bout", box="added")
        rig.expect("bout", bird="next bird")
        first, *others = rig.expect("bout", box="new")[0]["labels"]
        # The model may start in the middle of a syllable, and rightly call that piece unknown.
        assert first in {*synth.labels(1), "?"} and set(others) <= set(synth.labels(1))
        assert rig.metric("songbox_reload_failed") == 0
        assert rig.metric("songbox_listening", box="removed") is None
        rig.stop()

    # Every pass through the loop gave the same syllables, at the same samples.
    passes = {}
    for event in rig.select("syllable", box="steady"):
        number, sample = divmod(event["onset_sample"], 64_000)
        passes.setdefault(number, []).append((sample, event["label"]))
    assert len(passes) > 2 and all(passes[number] == passes[1] for number in range(1, max(passes)))
    statuses = stored(tmp_path, "statuses")
    assert [row["state"] for row in statuses if row["box"] == "steady"] == ["listening", "stopped"]
    assert [row["state"] for row in statuses if row["box"] == "removed"] == ["listening", "stopped"]
    counted, published = Counter(), Counter((e["box"], e["bird"], e["model"]) for e in rig.select("bout"))
    for hour in stored(tmp_path, "hours"):
        counted[hour["box"], hour["bird"], hour["model"]] += hour["bouts"]
    assert +counted == published
    assert sorted(name for name, _, _ in counted) == sorted(
        ["steady", "removed", "added", *["swapped", "renamed", "new"] * 2]
    )


def test_a_bad_model_at_the_start_costs_no_recording(tmp_path):
    song_file(tmp_path / "a.wav", 2)
    (damaged := tmp_path / "damaged.songbox").write_bytes(MODEL_PATH.read_bytes()[:-100])
    good = box("good", file="a.wav", loop=True)
    boxes = [good | {"name": "bad", "bird": "unlucky", "model": damaged}, good]
    with Rig(tmp_path, boxes) as rig:
        rig.expect("bout", box="good")
        assert (
            "damaged.songbox" in rig.expect("status", box="bad", state="listening")[0]["alerts"]["bad_model"]
        )
        assert rig.metric("songbox_alert", alert="bad_model") == 1
        assert "INFO reloaded" in rig.reload(boxes, keep_song_days=9)
        shutil.copy(MODEL_PATH, damaged)
        assert "INFO reloaded" in rig.reload(boxes)
        rig.expect("bout", box="bad")
        assert rig.alerts("bad") == set()
        rig.stop()
    assert any(path.match("unlucky/*/*_unlabelled.wav") for path in saved_song(tmp_path))


def test_a_damaged_database_and_baseline_at_the_start_cost_no_song(tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/songbox.sqlite").write_bytes(damaged := b"scrawl" * 999)
    (tmp_path / "before.json").write_text("{")
    soundfile.write(tmp_path / "slow.wav", np.zeros(16_000), 16_000)
    boxes = [
        box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True, baseline="before.json"),
        box("slow", file="slow.wav"),
    ]
    with Rig(tmp_path, boxes) as rig:
        rig.expect("bout")
        assert (
            rig.alerts("box1") == {"bad_baseline", "data_lost"}
            and rig.metric("songbox_database_damaged") == 1
        )
        assert "the database was damaged" in rig.get("/healthz")[1]
        rig.stop()
    assert "box slow: its input holds sound up to 7200 Hz" in rig.log and "box1: its input" not in rig.log
    assert len(stored(tmp_path, "syllables")) == len(rig.select("syllable")) and saved_song(tmp_path)
    assert [path.read_bytes() for path in tmp_path.glob("state/songbox-damaged-*.sqlite")] == [damaged]
    assert "earlier records are in" in songbox("export", tmp_path / "songbox.toml").stderr


def test_a_stepped_clock_and_summer_time_neither_lose_nor_double_an_hour(tmp_path):
    require_linux("time.time() is replaced, and TZ sets the zone")
    spring, autumn = (datetime(2026, *day, 1, tzinfo=UTC).timestamp() for day in ((3, 29), (10, 25)))
    clock = WrongClock(tmp_path, spring - 1800)
    env = os.environ | clock.env | {"TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    with Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)], env) as rig:
        rig.expect("bout")
        steps = [0.0]
        for unix_s in (spring - 2, autumn - 2, autumn - 600):  # the last is a step back into a finished hour
            steps.append(steps[-1] + clock.set(unix_s))
            rig.expect_more("bout", 2)
            if unix_s == spring - 2:  # the time heard is counted only when it is reported
                rig.expect("grammar", window="hour", start_time=spring)
            if unix_s == autumn - 2:
                rig.expect("grammar", start_time=autumn - 3600, complete=True)
        rig.stop()

    origins = np.array([e["onset_time"] - e["onset_sample"] / 32_000 for e in rig.select("syllable")])
    errors_s = np.abs(origins[:, None] - origins[0] - steps)
    assert errors_s.min(axis=1).max() < 0.01 and set(errors_s.argmin(axis=1)) == {0, 1, 2, 3}
    hours = {row["start_time"]: row for row in stored(tmp_path, "hours") if row["heard_s"]}
    assert sorted(hours) == [spring - 3600, spring, autumn - 3600, autumn]
    bouts = Counter(event["onset_time"] // 3600 * 3600 for event in rig.select("bout"))
    published = {event["start_time"]: event["bouts"] for event in rig.select("grammar", window="hour")}
    assert all(hours[start]["bouts"] == published[start] == bouts[start] for start in hours)
    (stopped, *_) = rig.select("status", state="stopped")
    assert sum(hour["heard_s"] for hour in hours.values()) == pytest.approx(
        stopped["sample"] / 32_000, abs=0.001
    )
