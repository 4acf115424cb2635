"""CPU seconds of the commands, Python functions and requests that no other section times.

Each runs on a small input and on a large one, which is about ten times the usual size and is made of copies.
"""

import csv
import json
import shutil
import subprocess
import time
from contextlib import closing
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import soundfile
from common import SONG, SONGBOX, run

import songbox
from songbox.demo.history import make_up_hours
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.recordings.audio import read_audio
from songbox.song import SAMPLE_RATE
from songbox.store.database.counts import CountsKey
from songbox.store.database.records import FILE_NAME, open_for_writing
from songbox.web.review.api import routes
from songbox.web.review.birds import BirdSessions
from songbox.web.review.session import ReviewSession
from songbox.web.room import bouts, hours, syntax
from songbox.web.room.bird import BirdInBox
from songbox.web.server import WebServer

BIRD = "gy6or6"
USUAL_SYLLABLES = 20_000  # of a bird in a day
INSERT = """
INSERT INTO syllables (
    box, bird, run, seq, serial, label, confidence,
    onset_sample, offset_sample, onset_time, offset_time, model
) VALUES ('box0', 'bird0', '0123456789abcdef', ?1, ?1, ?2, 0.9876, ?1, ?1 + 1, ?3, ?4, 'fedcba9876543210')
"""


class Size(NamedTuple):
    recordings: int
    joined: int  # how many recordings make the long one
    syllables: int
    boxes: int
    hours: int


SIZES = {"small": Size(10, 1, 2000, 1, 24), "large": Size(100, 50, 10 * USUAL_SYLLABLES, 64, 14 * 24)}


def copy_recordings(folder, count):
    folder.mkdir()
    for number, audio in enumerate(islice(cycle(sorted((SONG / BIRD / "test").glob("*.flac"))), count)):
        for suffix in (".flac", ".csv"):
            shutil.copyfile(audio.with_suffix(suffix), folder / f"{number:04}{suffix}")
    return folder


def join_recordings(path, recordings):
    parts, rows, start_s = [], [("onset_s", "offset_s", "label")], 0
    for audio in recordings:
        rows += [(start_s + on, start_s + off, label) for on, off, label in songbox.read_labels(audio)]
        parts.append(read_audio(audio))
        start_s += len(parts[-1]) / SAMPLE_RATE
    path.parent.mkdir()  # Tables beside a recording are read too, as they might label it.
    soundfile.write(path, np.concatenate(parts), SAMPLE_RATE)
    write_table(path.with_suffix(".csv"), rows)
    return path


def write_table(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def repeat_days(count):
    """The rows of the bird's days of song, over and over, each time four weeks later."""
    header, *rows = csv.reader((SONG / "days" / f"{BIRD}.csv").read_text().splitlines())
    repeated = (
        (datetime.fromisoformat(start) + timedelta(weeks=4 * turn), f"{name}-{turn}", *cells)
        for turn in range(count)
        for start, name, *cells in rows
    )
    return [header, *islice(repeated, count)]


def store(state, rows, subject, hour_count):
    make_up_hours(state, subject, hour_count, seed=0)
    values = (
        (number, label, start.timestamp() + float(onset_s), start.timestamp() + float(offset_s))
        for number, (start, _, onset_s, offset_s, label) in enumerate(rows, 1)
    )
    with closing(open_for_writing(state / FILE_NAME)) as database, database:
        database.executemany(INSERT, values)


def command_s(*arguments):
    return run(*SONGBOX, *arguments).cpu_s


def call_s(function, *arguments):
    start_s = time.process_time()
    function(*arguments)
    return time.process_time() - start_s


def time_review(folder):
    """The server runs in this process, so each request's time includes that of its sender."""
    start_s = time.process_time()
    with closing(BirdSessions({"": lambda: ReviewSession(folder)})) as birds:
        session = birds.current
        yield "review: open", time.process_time() - start_s
        while session.share_measured < 1:
            time.sleep(0.05)
        yield "review: measure every syllable", time.process_time() - start_s
        with closing(WebServer("127.0.0.1", 0, routes(birds))) as server:

            def ask(name, query, edit=None):
                address = server.url.replace("/?", f"/api/{name}?{urlencode(query)}&")
                body = edit and json.dumps({"run": session.run, "revision": session.revision, "edit": edit})
                headers = {"Content-Type": "application/json", "Origin": server.url.split("/?")[0]}
                with urlopen(Request(address, body and body.encode(), headers)) as reply:
                    reply.read()

            ids = [each.id for each in session.syllables.of_class("a")]
            clip = {"recording": 0, "start_s": 1, "end_s": 5}
            for name, query in {
                "state": {},
                "doubtful": {},
                "class": {"label": "i"},
                "syllables": {"ids": ",".join(map(str, ids[:100]))},
                "song": {"recording": 0},
                "picture": clip | {"columns": 1000},
                "sound": clip,
            }.items():
                yield f"review: {name}", call_s(ask, name, query)
            for name, edit in {
                "relabel one": {"type": "relabel", "ids": ids[:1], "label": "b"},
                "relabel a class": {"type": "relabel", "ids": ids, "label": "c"},
                "undo that": {"type": "undo"},
            }.items():
                yield f"review: {name}", call_s(ask, "edit", {}, edit)


def time_daemon(config):
    start_s = time.perf_counter()
    with closing(PrivateDaemon(config, stderr=subprocess.DEVNULL)) as daemon:
        next(daemon.events())
        yield "run: until the first event, wall time", time.perf_counter() - start_s
        for name in ("rows", "strip"):
            start_s = time.perf_counter()
            urlopen(daemon.url.replace("/?", f"/api/{name}?box=box0&")).close()
            yield f"room: {name}, wall time", time.perf_counter() - start_s
        for name in ("status", "reload", "stop"):
            yield name, run(*SONGBOX, name, config, check=name != "status").cpu_s  # An alert makes it 1.


def time_all(folder, size, model):
    recordings = copy_recordings(folder / "recordings", size.recordings)
    long = join_recordings(folder / "long" / "song.wav", sorted(recordings.glob("*.flac"))[: size.joined])
    rows, state, loaded = repeat_days(size.syllables), folder / "state", songbox.load_model(model)
    table = write_table(folder / "days.csv", rows)
    store(state, rows[1:], CountsKey("box0", "bird0", loaded.hash), size.hours)
    box = {"model": model, "file": recordings / "0000.flac", "loop": True}
    boxes = [{"name": f"box{n}", "bird": f"bird{n}", **box} for n in range(size.boxes)]
    config = write_config(folder, boxes, provider="cpu")

    for name, arguments in {
        "--help": ["--help"],
        "init": ["init", folder / "new.toml"],
        "keys": ["keys", folder / "rig"],
        "devices": ["devices"],
        "check CONFIG": ["check", config],
        "check DIR": ["check", recordings],
        "evaluate": ["evaluate", model, recordings, "--provider", "cpu"],
        "rehearse": ["rehearse", model, recordings, "--pattern", "d e"],
        "stimuli": ["stimuli", long, "--out", folder / "stimuli"],
        "grammar": ["grammar", table],
        "grammar --out, from the database": ["grammar", config, "--out", folder / "report.html"],
        "export": ["export", config],
    }.items():
        yield name, command_s(*arguments)
    bird = BirdInBox("box0", "bird0", loaded.hash, (folder.name,))  # The name avoids the diagram's cache.
    songbox.label(loaded, recordings / "0000.flac")  # The functions are timed without their imports.
    for name, call in {
        "songbox.load_model": (songbox.load_model, model),
        "songbox.read_labels": (songbox.read_labels, long),
        "songbox.read_syllables": (songbox.read_syllables, state),
        "songbox.label": (songbox.label, loaded, long),
        "room: bouts": (bouts.recent, state, bird),
        "room: syntax": (syntax.diagram, state, bird),
        "room: hours": (hours.plots, state, bird, size.hours),
    }.items():
        yield name, call_s(*call)
    yield from time_review(recordings)
    yield from time_daemon(config)


def measure(model):
    figures = {}
    for size_name, size in SIZES.items():
        with TemporaryDirectory() as folder:
            for name, seconds in time_all(Path(folder), size, model):
                figures.setdefault(name, {})[size_name] = round(seconds, 3)
    return figures
