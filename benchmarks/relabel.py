"""Three simulated weeks of a drifting song, with a retrained model and `songbox relabel` beside the daemon.

python benchmarks/relabel.py WORK [--bouts 30]

The song is gy6or6's real syllables, put together by a known grammar. Its pitch and tempo rise until the box
gets the second model. On that very day one branch of the grammar changes, and after the relabelling another.
WORK keeps the two models, and the state folder of the latest run.
"""

import argparse
import json
import logging
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from time import perf_counter  # The simulated clock does not replace this name.
from unittest import mock

import numpy as np
from common import SONG, SONGBOX, run, trained
from drifting_song import Singer, in_silence

from songbox.analysis import read_songs
from songbox.config import Box, load_config
from songbox.demo.launch import write_config
from songbox.demo.synth import write_recording
from songbox.grammar.periods import hour_start
from songbox.offline.score import score
from songbox.recordings.masks import HEADER_BYTES, StreamPosition, read_metadata
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox.store.backup import back_up
from songbox.store.database.records import write
from songbox.store.song.header import count_samples
from songbox.store.song.names import recording_name

sys.path.append(str(Path(__file__).parent.parent / "tests/helpers"))
from simulation import simulated_rig

BIRD, STEPS, FINAL_RISE = "gy6or6", 800, 0.14
DAYS, RETRAINED_DAY, RELABELLED_DAY = 21, 14, 17
PLANTED = {RETRAINED_DAY: (("e", "f"), 4), RELABELLED_DAY + 1: (("i", "a"), 4)}  # Each multiplies the odds.
DAY_S, SINGING_S, EPISODE_S = 86_400, 10 * 3600, 15


def train_models(work):
    """The first model knows the first day's song. The second has also learnt from later days."""
    singer, paths = Singer(SONG / BIRD / "train-2min"), []
    for name, rise in (("before-drift", 0), ("after-drift", FINAL_RISE)):
        dice = np.random.default_rng(0)
        for number, own in enumerate(np.linspace(0, rise, 24)):
            write_recording(work / name / f"{number}.wav", *in_silence(*singer.bout(own, dice), dice))
        paths.append(trained(work, name, work / name, "--steps", STEPS).path)
    return paths


def simulate(work, bouts):
    first_model, second_model = train_models(work)
    for name in ("state", "before"):
        shutil.rmtree(work / name, ignore_errors=True)
    box = {"name": "box1", "bird": BIRD, "device": "simulated", "channel": 1}
    path = write_config(work, [box | {"model": first_model}], step_ms=128)
    start = time.mktime((date.today() - timedelta(DAYS + 1)).timetuple()) + 8 * 3600
    singer, dice, truth = Singer(SONG / BIRD / "test"), np.random.default_rng(0), []
    command, database = [*SONGBOX, "relabel", path, "--bird", BIRD], work / "state/songbox.sqlite"
    result = {}
    with simulated_rig(load_config(path), start) as rig:
        rig.start()
        for day in range(DAYS):
            if day == RETRAINED_DAY:
                rig.reload(load_config(write_config(work, [box | {"model": second_model}], step_ms=128)))
            if day in PLANTED:
                pair, factor = PLANTED[day]
                singer.weights[pair] *= factor
            for number in range(bouts):
                rise = FINAL_RISE * min(day / RETRAINED_DAY, 1)
                audio, segments = in_silence(*singer.bout(rise, dice), dice, 3, 5)
                first = rig.play(audio[None], day * DAY_S + number * SINGING_S // bouts)
                truth.append((day, start + first / SAMPLE_RATE, segments))
                if not number:
                    rig.settle()
            rig.settle()
            if day == RELABELLED_DAY - 1:
                result["before"] = measure(database, truth, start)
                back_up(database, work / "before")
                result["relabel"] = relabel_beside(rig, command)
    result["after"] = after = measure(database, truth, start)
    for copies in (1, 10):
        result[f"x{copies}"] = time_alone(
            work / "before", work / "copies", box | {"model": second_model}, copies
        )
    result["passed"] = (
        after["hours_equal_recount"]
        and after["models_in_hours"] == 1
        and after["baseline_days"] == [0, 1]
        and not result["relabel"]["lost_records"]
        and [(day, context[-1]) for day, context, *_ in after["changes"]]
        == [(day, pair[0]) for day, (pair, _) in PLANTED.items()]
    )
    return result


def relabel_beside(rig, command):
    """Kills the first attempt once it has stored something. The daemon listens and writes meanwhile."""
    store, writes_s, quiet = rig.outputs.database, [], np.zeros((1, 5 * SAMPLE_RATE), np.float32)

    def timed_write(*arguments):
        began = perf_counter()
        write(*arguments)
        writes_s.append(perf_counter() - began)

    with (
        closing(sqlite3.connect(store.path)) as database,
        mock.patch("songbox.store.database.writer.write", timed_write),
    ):
        for is_killed in (True, False):
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            while process.poll() is None:
                rig.play(quiet)  # The daemon stores its time of listening every 5 s.
                time.sleep(0.2)
                if is_killed and database.execute("SELECT 1 FROM passages").fetchall():
                    process.kill()
            output = process.communicate()[0].splitlines()
        (lost,) = database.execute("SELECT count(*) FROM losses WHERE what != 'audio'").fetchone()
    time.sleep(1)
    rig.settle()
    return {
        "output": output,
        "longest_write_s": round(max(writes_s), 2),
        "lost_records": lost + store.dropped,
    }


def time_alone(state_dir, folder, box, copies):
    """Relabels a copy of the state folder in which each recording is repeated, as if by other runs."""
    shutil.rmtree(folder, ignore_errors=True)
    back_up(state_dir / "songbox.sqlite", folder / "state")
    with closing(sqlite3.connect(folder / "state/songbox.sqlite")) as database, database:
        for table in ("statuses", "syllables", "bouts"):
            columns = [name for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
            cells = {"run": "run || :copy"} | {
                name: f"{name} + :shift_s" for name in columns if "time" in name
            }
            query = f"SELECT {', '.join(cells.get(name, name) for name in columns)} FROM {table}"
            for copy in range(1, copies):
                values = {"copy": copy, "shift_s": copy * EPISODE_S}
                database.execute(f"INSERT INTO {table} {query} WHERE run IN (SELECT run FROM runs)", values)
        database.execute("UPDATE statuses SET state = 'stopped'")
    song_s = 0
    for path in sorted((folder / "state/song").rglob("*.wav")):
        metadata, samples = read_metadata(path), count_samples(path)
        audio, start = path.read_bytes()[: HEADER_BYTES + 2 * samples], metadata.start
        song_s += samples / SAMPLE_RATE
        for copy in range(1, copies):
            metadata.start = StreamPosition(f"{start.run}{copy}", start.sample, start.time + copy * EPISODE_S)
            metadata.name = recording_name(Box(box["name"], BIRD), metadata.start.time)
            path.with_stem(f"{metadata.name}_unlabelled").write_bytes(audio + metadata.as_chunk())
    result = {}
    for attempt in ("first", "second"):
        command = [*SONGBOX, "relabel", write_config(folder, [box]), "--bird", BIRD]
        done = run(*command)
        result[attempt] = {"output": done.stdout.splitlines(), "cpu_s": round(done.cpu_s, 1)}
    shutil.rmtree(folder)
    return result | {"song_hours": round(copies * song_s / 3600, 1)}


def measure(path, truth, start):
    def day_of(unix_s):
        return int((unix_s - start + 3600) // DAY_S)

    by_days, edges_s = defaultdict(list), []
    with closing(sqlite3.connect(path)) as database:
        for day, origin, segments in truth:
            query = (
                "SELECT onset_time - ?1, offset_time - ?1, label FROM syllables "
                "WHERE bird = ?2 AND onset_time BETWEEN ?1 AND ?1 + ?3 ORDER BY onset_time"
            )
            rows = list(map(Segment._make, database.execute(query, (origin, BIRD, EPISODE_S))))
            span = "1-7" if day < 7 else "8-14" if day < RETRAINED_DAY else "15-"
            by_days[span].append((segments, rows, EPISODE_S))
            if day < 2 and len(rows) == len(segments):
                edges_s += [row.onset_s - true.onset_s for row, true in zip(rows, segments, strict=True)]
        counted, recounted = Counter(), Counter()
        for hour, syllables in database.execute("SELECT start_time, syllables FROM hours"):
            counted.update({(hour, label): count for label, count in json.loads(syllables).items()})
        for song in read_songs(path):
            recounted.update(
                (hour_start(at), label)
                for at, label in zip(song.onsets_s, song.labels, strict=True)
                if label != UNKNOWN
            )
        (models,) = database.execute("SELECT count(DISTINCT model) FROM hours").fetchone()
        (baseline,) = database.execute("SELECT baseline FROM baselines ORDER BY rowid DESC").fetchone()
        changes = database.execute(
            "SELECT time, context, label, old, new FROM changes ORDER BY time"
        ).fetchall()
    return {
        "syllable_error_by_days": {days: score(own).syllable_error for days, own in by_days.items()},
        "first_days_onset_error_ms": {"mean": 1000 * np.mean(edges_s), "sd": 1000 * np.std(edges_s)},
        "hours_equal_recount": counted == recounted,
        "models_in_hours": models,
        "baseline_days": [day_of(json.loads(baseline)[key]) for key in ("start_time", "end_time")],
        "changes": [
            (day_of(at), context, label, round(old, 2), round(new, 2))
            for at, context, label, old, new in changes
        ],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=lambda text: Path(text).absolute())
    parser.add_argument("--bouts", type=int, default=30, help="on each day")
    logging.disable(logging.ERROR)  # The clock's jumps look like drop-outs and a slow disk.
    print(json.dumps(result := simulate(**vars(parser.parse_args())), indent=2))
    raise SystemExit(not result["passed"])
