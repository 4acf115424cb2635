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

import numpy as np
import psutil
from common import SONG, SONGBOX, run, trained
from drifting_song import Singer, in_silence

from songbox.analysis import read_songs
from songbox.config import load_config
from songbox.demo.launch import write_config
from songbox.demo.synth import write_recording
from songbox.grammar.periods import hour_start
from songbox.offline.score import score
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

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
    shutil.rmtree(work / "state", ignore_errors=True)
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
                result["relabel"] = relabel_beside(rig, command, in_silence(audio[:0], [], dice, 0, 1)[0])
    result["after"] = after = measure(database, truth, start)
    result["second_run_cpu_s"] = round(run(*command).cpu_s, 1)
    result["passed"] = (
        after["hours_equal_recount"]
        and after["models_in_hours"] == 1
        and after["baseline_days"] == [0, 1]
        and not result["relabel"]["lost_records"]
        and [(day, context[-1]) for day, context, *_ in after["changes"]]
        == [(day, pair[0]) for day, (pair, _) in PLANTED.items()]
    )
    return result


def relabel_beside(rig, command, silence):
    """Kills the first attempt once it has stored something. The daemon listens and writes meanwhile."""
    store, result, longest_wait_s = rig.outputs.database, {"cpu_s": 0.0, "memory_mb": 0}, 0.0
    with closing(sqlite3.connect(store.path)) as database:
        for is_killed in (True, False):
            process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
            while process.status() != psutil.STATUS_ZOMBIE:
                result["memory_mb"] = max(result["memory_mb"], round(process.memory_info().rss / 1e6))
                began = time.perf_counter()
                rig.play(np.tile(silence, 5)[None])  # The daemon stores its time of listening every 5 s.
                while store.backlog:
                    time.sleep(0.01)
                longest_wait_s = max(longest_wait_s, time.perf_counter() - began)
                if is_killed and database.execute("SELECT 1 FROM passages").fetchall():
                    process.kill()
            result["cpu_s"] = round(result["cpu_s"] + sum(process.cpu_times()[:2]), 1)
            result["output"] = process.communicate()[0].splitlines()
        query = "SELECT count(*), sum(end_time - start_time) / 3600 FROM passages"
        result["recordings"], result["song_hours"] = database.execute(query).fetchone()
        (lost,) = database.execute("SELECT count(*) FROM losses WHERE what != 'audio'").fetchone()
    time.sleep(1)
    rig.settle()
    return result | {"longest_wait_s": round(longest_wait_s, 2), "lost_records": lost + store.dropped}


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
        models, heard_s = database.execute("SELECT count(DISTINCT model), sum(heard_s) FROM hours").fetchone()
        (baseline,) = database.execute("SELECT baseline FROM baselines ORDER BY rowid DESC").fetchone()
        changes = database.execute(
            "SELECT time, context, label, old, new FROM changes ORDER BY time"
        ).fetchall()
    return {
        "syllable_error_by_days": {days: score(own).syllable_error for days, own in by_days.items()},
        "first_days_onset_error_ms": {"mean": 1000 * np.mean(edges_s), "sd": 1000 * np.std(edges_s)},
        "hours_equal_recount": counted == recounted,
        "models_in_hours": models,
        "heard_s": heard_s,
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
    logging.disable(logging.WARNING)  # each drop-out is one
    print(json.dumps(result := simulate(**vars(parser.parse_args())), indent=2))
    raise SystemExit(not result["passed"])
