"""Learning experiments in the real daemon, on simulated birds. They take 20 minutes, and little CPU."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy import default_training
from common import ROOT, SONG

sys.path.append(str(ROOT / "tests/helpers"))
from learning_experiment import Bird, report_row, run_experiment

BASELINE_S, TRAINING_S, WASHOUT_S = 180, 840, 180
BIRDS = {
    "rises": Bird("pitch", 0.012, "up"),
    "falls": Bird("pitch", 0.012, "down"),
    "keeps its pitch": Bird("pitch", 0, "up"),
    "avoids the branch": Bird("branch", 0.004),
    "keeps its branch": Bird("branch", 0),
}


def _interval(row, column):
    return [round(float(row[column + end]), 2) for end in ("", "_low", "_high")]


def _planted(motifs, start, end):
    """The bird's value in the last quarter of a phase, which is what the report compares."""
    times, values, _ = motifs.T
    return round(values[(times > end - (end - start) / 4) & (times < end)].mean(), 2)


def pitch_figures(outcome, training, washout):
    times, _, noise = outcome.motifs.T
    phases = outcome.tables["phases"]
    minutes = [
        row for row in outcome.tables["learning"] if row["phase"] == "training" and row["trigger_share"]
    ]
    shares, counts = (
        np.array([float(row[name]) for row in minutes]) for name in ("trigger_share", "renditions")
    )
    return {
        "renditions": len(times),
        "planted_cents": _planted(outcome.motifs, training, washout),
        **{
            sample: _interval(report_row(phases, phase="training", sample=sample), "shift_cents")
            for sample in ("before_noise", "without_noise")
        },
        "planted_washout_cents": _planted(outcome.motifs, washout, washout + WASHOUT_S),
        "washout_cents": _interval(report_row(phases, phase="washout", sample="before_noise"), "shift_cents"),
        "trigger_share": round(np.average(shares, weights=counts), 3),
        "trigger_share_by_period": shares.round(2).tolist(),
        "threshold_moves": len(outcome.thresholds) - 1,
        "noises_outside_training": int(noise[(times < training - 1) | (times > washout + 1)].sum()),
    }


def branch_figures(outcome, training, washout):
    catch = report_row(outcome.tables["branch_kinds"], next="e", kind="catch")
    return {
        "planted_change": round(_planted(outcome.motifs, training, washout) - outcome.motifs[0, 1], 2),
        "change_in_catch_bouts": _interval(catch, "change"),
        "catch_bouts": int(catch["bouts"]),
    }


def learning(work):
    model, song = default_training(work, "gy6or6").path, SONG / "gy6or6/test"
    with tempfile.TemporaryDirectory() as folder:
        starts, outcomes = run_experiment(Path(folder), model, song, BIRDS, BASELINE_S, TRAINING_S, WASHOUT_S)
    figures = {"pitch": pitch_figures, "branch": branch_figures}
    return {name: figures[BIRDS[name].kind](outcome, *starts) for name, outcome in outcomes.items()}
