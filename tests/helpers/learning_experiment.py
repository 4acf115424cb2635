"""A pitch and a sequence experiment in the real daemon, on simulated birds, from baseline to report."""

import csv
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

import numpy as np
from booth import CARD
from learning_birds import learning_birds
from rig import Rig, box, songbox, stored, wait_for
from sound_servers import jack_server, private_env

PERIOD = 512
TARGETS = {
    "pitch": {"pattern": "h j", "pitch_window_ms": [22, 38], "catch_share": 0.1},
    "branch": {"pattern": "d e", "catch_bout_share": 0.25},
}


class Bird(NamedTuple):
    kind: str
    learning_rate: float
    shift: str | None = None


class Outcome(NamedTuple):
    motifs: np.ndarray
    """What the bird really did: the time, its value, and whether it heard noise."""
    tables: dict
    """The report's CSV files, by their stems."""
    thresholds: list


def run_experiment(folder, model, song, birds, baseline_s, training_s, washout_s):
    """The birds share one card. Returns when training and washout began, and each bird's outcome by name."""
    with (
        ThreadPoolExecutor(1) as threads,
        private_env() as env,
        jack_server(env, 32_000, PERIOD, realtime=True, timeout_ms=100),
        learning_birds(env, song, [bird[:2] for bird in birds.values()], PERIOD) as sing,
        Rig(folder, _boxes(birds, model, training_from="2099-01-01"), env) as rig,
    ):
        wait_for(lambda: rig.metric("songbox_targets_armed") == len(birds), lambda: rig.log)
        *starts, end = (int(time.time()) + np.cumsum([baseline_s, training_s, washout_s])).tolist()
        training, washout = map(datetime.fromtimestamp, starts)
        singing = threads.submit(sing, end)
        rig.reload(_boxes(birds, model, training_from=training, washout_from=washout))
        sung = singing.result()
        rig.stop()
    thresholds = stored(folder, "thresholds")
    return starts, {
        name: Outcome(
            motifs,
            _report(folder, name, birds[name].kind),
            [row for row in thresholds if row["bird"] == name],
        )
        for name, motifs in zip(birds, sung, strict=True)
    }


def report_row(rows, **cells):
    (found,) = (row for row in rows if cells.items() <= row.items())
    return found


def planted(motifs, row, until):
    """The mean of what the bird really did, over the stretch that a row of `phases.csv` is about."""
    times, values, _ = motifs.T
    return values[(times > datetime.fromisoformat(row["from"]).timestamp()) & (times < until)].mean()


def _boxes(birds, model, **dates):
    boxes = []
    for channel, (name, (kind, _, shift)) in enumerate(birds.items(), 1):
        # The card's blocks are long, so that a busy computer loses none.
        noise = {"play": "noise", "output_channel": channel, "max_delay_ms": 100}
        target = {"name": kind, "shift": shift, **TARGETS[kind], **noise, **dates}
        boxes.append(box(name, bird=name, model=model, device=CARD, channel=channel, target=[target]))
    return boxes


def _report(folder, bird, kind):
    out = folder / bird
    arguments = (
        *["--branch", "d"] * (kind == "branch"),
        "--bird",
        bird,
        "--out",
        out.with_suffix(".html"),
        "--csv",
        out,
    )
    result = songbox("report", folder / "songbox.toml", *arguments)
    assert result.returncode == 0, result.stderr
    return {
        path.stem: list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
        for path in out.glob("*.csv")
    }
