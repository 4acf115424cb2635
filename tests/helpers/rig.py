"""What the tests of the running daemon share."""

import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import jsonschema
import numpy as np
import psutil
import pytest
import soundfile
from prometheus_client.parser import text_string_to_metric_families

from songbox.acoustics.measures import Measures
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import PrivateDaemon, write_config

ROOT = Path(__file__).parents[2]
PATIENCE_S = 90  # only a failing test waits this long


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed; `make test` says how to get it")


def wait_for(condition, describe=lambda: ""):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain: {describe()}"
        time.sleep(0.05)
    return result


def songbox(*arguments, **options):
    command = [sys.executable, "-m", "songbox", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def http_get(url):
    """The status and the body, or (None, "") while nothing listens."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return None, ""


def box(name, **keys):
    return {"name": name, "bird": f"bird of {name}", "model": MODEL_PATH, **keys}


def song_file(path, seconds, seed=5, bird=0):
    soundfile.write(path, synth.sing(bird, seconds, seed)[0], 32_000)
    return path


def room(seconds, *songs):
    """Faint noise with each (start in seconds, audio) in it, as 16 bits hold it."""
    audio = np.random.default_rng(0).normal(0, synth.BACKGROUND_RMS, round(seconds * 32_000))
    for start_s, song in songs:
        audio[round(start_s * 32_000) :][: len(song)] = song
    return (np.rint(audio * 32768) / 32768).astype(np.float32)


def whistles(seconds):
    """Song that no model here has learnt."""
    time_s = np.arange(round(seconds * 32_000)) / 32_000
    tone = np.sin(2 * np.pi * 8800 * time_s + 150 * np.sin(2 * np.pi * 7 * time_s))
    return room(seconds) + 0.1 * tone * (time_s % 0.2 < 0.15)


def label_offline(model, audio_path):
    """The rows that `songbox label` writes."""
    out = audio_path.parent / "labelled"
    result = songbox("label", model, audio_path, "--out", out)
    assert result.returncode == 0, result.stderr
    with (out / f"{audio_path.stem}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def stored(folder, table):
    with closing(sqlite3.connect(folder / "state/songbox.sqlite")) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(f"SELECT * FROM {table}")]


def as_event(row):
    """A stored syllable as it was published, which is without its measures."""
    return {key: row[key] for key in row.keys() - Measures._fields} | {"type": "syllable", "version": 1}


def saved_song(folder):
    return sorted((folder / "state/song").rglob("*.wav"))


def assert_match_schemas(events):
    validators = {
        path.stem: jsonschema.Draft202012Validator(json.loads(path.read_text()))
        for path in (ROOT / "schemas").glob("*.json")
    }
    for event in events:
        validators[event["type"]].validate(event)


class Rig:
    """A running daemon, with everything that its subscriber has received."""

    def __init__(self, folder, boxes, env=None, **settings):
        self.folder, self.log_path = folder, folder / "daemon.log"
        with self.log_path.open("w") as log:
            self.daemon = PrivateDaemon(write_config(folder, boxes, **settings), stderr=log, env=env)
        self.process, self.config = self.daemon.process, self.daemon.config
        self.events = []
        self._collector = threading.Thread(target=self.events.extend, args=[self.daemon.events()])
        self._collector.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._collector.join()
        self.daemon.close()

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def url(self):
        """The room's address, with its token."""
        wait_for(lambda: self.daemon.token, lambda: self.log)
        return self.daemon.url

    def select(self, type, **fields):
        wanted = {"type": type, **fields}.items()
        return [event for event in list(self.events) if wanted <= event.items()]

    def expect(self, type, count=1, **fields):
        """Wait for this many such events."""
        wait_for(
            lambda: len(self.select(type, **fields)) >= count or not self._collector.is_alive(),
            lambda: self.log,
        )
        found = self.select(type, **fields)
        assert len(found) >= count, self.log
        return found

    def expect_more(self, type, count=1, **fields):
        """Wait for this many such events from now on."""
        before = len(self.select(type, **fields))
        return self.expect(type, before + count, **fields)[before:]

    def alerts(self, box):
        rows = json.loads(self.get("/status")[1] or '{"boxes": []}')["boxes"]
        return next((set(row["alerts"]) for row in rows if row["box"] == box), None)

    def reload(self, boxes, **settings):
        """Rewrite the config, ask for a reload, and return what the log or the command says of it."""
        before = len(self.log)
        write_config(
            self.folder, boxes, **{"publish": self.config.publish, "http": self.config.http} | settings
        )
        if sys.platform != "win32":
            self.process.send_signal(signal.SIGHUP)
        elif (result := songbox("reload", self.folder / "songbox.toml")).returncode:
            return result.stderr  # The command itself refuses a config that it cannot read.
        return wait_for(lambda: "reloaded" in self.log[before:] and self.log[before:], lambda: self.log)

    def get(self, path):
        """Without the token. `reviewing.Client(rig.url)` asks as the room's page does."""
        return http_get(f"http://{self.config.http}{path}")

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def real_time_processes(self):
        found = set()
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found |= {child for part in child.memory_maps() if "llvmlite" in part.path}
        return found

    def wait(self):
        """The exit status, once the last event is in."""
        status = self.process.wait(PATIENCE_S)
        self._collector.join()
        return status

    def stop(self):
        self.daemon.stop()
        assert self.wait() == 0, self.log
        assert "Traceback" not in self.log
