"""`songbox report` on planted experiments: how often it finds learning that is not there, and its time.

python benchmarks/report.py
"""

import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from common import ROOT, SONGBOX, run

from songbox.analysis.acoustic.learning import EVERY_RENDITION, WITHOUT_NOISE, learning
from songbox.analysis.acoustic.targets import split_targets

sys.path.append(str(ROOT / "tests/helpers"))
from planted_song import PHASES, bout_times, renditions, store_experiment

BIRDS = 500
BOUTS_A_DAY = 1190  # This makes a week of 300,000 syllables.
WEEK_S = 7 * 86_400


def false_learning(bouts, memory):
    """The share of birds that learn nothing, but whose interval leaves out zero."""
    found = {EVERY_RENDITION: [], WITHOUT_NOISE: []}
    for seed in range(BIRDS):
        dice, phases = np.random.default_rng(seed), np.repeat(PHASES[:2], bouts)
        (target,) = split_targets(renditions(dice, bout_times(2, bouts), phases, 0, memory), None)
        for shift in learning(target).shifts:
            if np.isfinite(shift.hz[1]):
                found[shift.sample].append(not shift.hz[1] <= 0 <= shift.hz[2])
    return {sample: round(float(np.mean(wrong)), 3) for sample, wrong in found.items()}


def store_weeks(path, weeks):
    phases = np.repeat(PHASES, np.array([2, 3, 2]) * BOUTS_A_DAY)
    columns = renditions(np.random.default_rng(0), bout_times(7, BOUTS_A_DAY), phases)
    store_experiment(path, columns, e_shares=np.full(len(phases), 0.8))
    with closing(sqlite3.connect(path)) as database, database:
        for name in ("mean_frequency_hz", "goodness_of_pitch", "frequency_modulation_deg"):
            database.execute(f"UPDATE syllables SET {name} = amplitude_db")
        for table in ("syllables", "bouts", "triggers", "escapes"):
            names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            cells = ("run || ?1" if n == "run" else f"{n} + ?1" if n.endswith("_time") else n for n in names)
            query = f"INSERT INTO {table} SELECT {', '.join(cells)} FROM {table} WHERE run = 'run'"
            database.executemany(query, [(week * WEEK_S,) for week in range(1, weeks)])


def cpu_seconds(weeks):
    with tempfile.TemporaryDirectory() as name:
        database, table, page = (Path(name, file) for file in ("songbox.sqlite", "table.csv", "report.html"))
        store_weeks(database, weeks)
        table.write_text(run(*SONGBOX, "export", database).stdout)
        return {
            f"{source.suffix[1:]}_cpu_s": round(
                run(*SONGBOX, "report", source, "--out", page, "--branch", "d").cpu_s, 1
            )
            for source in (database, table)
        }


def measure():
    return {
        **{f"{weeks} week(s)": cpu_seconds(weeks) for weeks in (1, 10)},
        **{
            f"false learning, {bouts} bouts a phase, correlation {memory}": false_learning(bouts, memory)
            for bouts in (20, 120, 600)
            for memory in (0, 0.8, 0.95)
        },
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
