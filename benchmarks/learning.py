"""Learning experiments in the real daemon, on simulated birds. They take 20 minutes, and little CPU."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from accuracy import default_training
from common import ROOT, SONG

sys.path.append(str(ROOT / "tests/helpers"))
from learning_experiment import Bird, planted, report_row, run_experiment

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


def pitch_figures(outcome, training, washout):
    times, _, noise = outcome.motifs.T
    phases = outcome.tables["phases"]
    minutes = [
        row for row in outcome.tables["learning"] if row["phase"] == "training" and row["trigger_share"]
    ]
    shares, counts = (
        np.array([float(row[name]) for row in minutes]) for name in ("trigger_share", "renditions")
    )
    trained, unheard, washed_out = (
        report_row(phases, phase=phase, sample=sample)
        for phase, sample in (
            ("training", "before_noise"),
            ("training", "without_noise"),
            ("washout", "before_noise"),
        )
    )
    return {
        "renditions": len(times),
        "planted_cents": round(planted(outcome.motifs, trained, washout), 1),
        "cents": _interval(trained, "shift_cents"),
        "cents_without_noise": _interval(unheard, "shift_cents"),
        "baseline_sd_hz": float(trained["baseline_sd_hz"]),
        "planted_washout_cents": round(planted(outcome.motifs, washed_out, np.inf), 1),
        "washout_cents": _interval(washed_out, "shift_cents"),
        "trigger_share": round(np.average(shares, weights=counts), 3),
        "trigger_share_by_period": shares.round(2).tolist(),
        "threshold_moves": len(outcome.thresholds) - 1,
        "noises_outside_training": int(noise[(times < training - 1) | (times > washout + 1)].sum()),
    }


def branch_figures(outcome, training, washout):
    catch = report_row(outcome.tables["branch_kinds"], next="e", kind="catch")
    times, values, _ = outcome.motifs.T
    last_quarter = (times > washout - TRAINING_S / 4) & (times < washout)
    return {
        "planted_change": round(values[last_quarter].mean() - values[0], 2),
        "change_in_catch_bouts": _interval(catch, "change"),
        "catch_bouts": int(catch["bouts"]),
    }


def learning(work):
    model, song = default_training(work, "gy6or6").path, SONG / "gy6or6/test"
    with tempfile.TemporaryDirectory() as folder:
        starts, outcomes = run_experiment(Path(folder), model, song, BIRDS, BASELINE_S, TRAINING_S, WASHOUT_S)
    figures = {"pitch": pitch_figures, "branch": branch_figures}
    return {name: figures[BIRDS[name].kind](outcome, *starts) for name, outcome in outcomes.items()}
