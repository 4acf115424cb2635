"""A bird's stored experiment with a known answer, made without a daemon."""

import sqlite3
from contextlib import closing
from datetime import datetime
from importlib import resources

import numpy as np

from songbox.store.database.schema import STEPS

START = datetime(2026, 3, 2, 8).timestamp()
PITCH_HZ, BOUT_SD_HZ, RENDITION_SD_HZ = 2000, 20, 30
PHASES = ("baseline", "training", "washout")


def bout_times(days, bouts_a_day):
    return (START + 86_400 * np.arange(days)[:, None] + np.linspace(0, 43_000, bouts_a_day)).ravel()


def renditions(dice, times, phases, shifts_hz=0, memory=0, catch_share=0.1, per_bout=6):
    """Noise follows the lowest 70% in training. Each bout's drift keeps `memory` of the one before."""
    drift = dice.normal(0, BOUT_SD_HZ, len(times))
    for bout in range(1, len(times)):
        drift[bout] = memory * drift[bout - 1] + (1 - memory**2) ** 0.5 * drift[bout]
    usual = np.repeat(PITCH_HZ + shifts_hz + 0 * drift, per_bout)
    pitches = usual + np.repeat(drift, per_bout) + dice.normal(0, RENDITION_SD_HZ, len(usual))
    phases = np.repeat(np.array(phases, object), per_bout)
    below = np.where(phases == "training", usual + 0.524 * np.hypot(BOUT_SD_HZ, RENDITION_SD_HZ), np.nan)
    triggered = np.where(dice.random(len(usual)) < catch_share, "catch", "played")
    outcomes = np.where(phases == "training", np.where(pitches < below, triggered, "escape"), "withheld")
    texts = {
        "target": "up",
        "pattern": "d e",
        "pitch_window_ms": "[12.0,28.0]",
        "pitch_range_hz": "",
        "settings": "",
    }
    return {name: np.full(len(usual), text, object) for name, text in texts.items()} | {
        "onset_time": (np.asarray(times)[:, None] + 0.2 + 0.6 * np.arange(per_bout)).ravel(),
        "pitch_hz": pitches,
        "pitch_above_hz": below * np.nan,
        "pitch_below_hz": below,
        "outcome": outcomes.astype(object),
        "phase": phases,
    }


def store_experiment(
    path, columns, per_bout=6, version=3, bird="red12", e_shares=None, trials=None, labels="cdefab"
):
    """Each rendition is the third syllable of a motif of six, and noise masks it and the one after.

    The pitch of that one goes up and down with the rendition's.

    With `e_shares`, the third syllable is `e` in that share of each bout's motifs, and otherwise `x`.
    """
    dice, rows = np.random.default_rng(0), {"syllables": [], "bouts": [], "triggers": [], "escapes": []}
    for number, values in enumerate(zip(*(cells.tolist() for cells in columns.values()), strict=True)):
        rendition, bout = dict(zip(columns, values, strict=True)), number // per_bout
        is_target = e_shares is None or dice.random() < e_shares[bout]
        outcome, trial = rendition["outcome"] if is_target else None, trials and trials[bout]
        outcome = "catch" if outcome == "played" and trial == "catch" else outcome
        for place, label in enumerate(labels):
            masked, onset = (
                outcome == "played" and place in (2, 3),
                rendition["onset_time"] + 0.1 * (place - 2),
            )
            row = _event(bird, len(rows["syllables"]), onset, 0.05 + 0.005 * place) | {"masked": masked}
            row["label"] = "?" if masked and place == 3 else "x" if place == 2 and not is_target else label
            row["trial"] = {"played": "feedback", "catch": "catch"}.get(outcome) if place == 2 else None
            pitch = (
                rendition["pitch_hz"]
                if place == 2
                else 3000 + (rendition["pitch_hz"] - PITCH_HZ) * (place == 3) + dice.normal(0, 20)
            )
            measures = {
                "pitch_hz": pitch,
                "amplitude_db": dice.normal(70),
                "wiener_entropy": dice.normal(-3, 0.2),
            }
            rows["syllables"].append(row | (dict.fromkeys(measures) if masked else measures))
        if not number % per_bout:
            onset = rendition["onset_time"] - 0.2
            rows["bouts"].append(
                _event(bird, bout, onset, 0.6 * per_bout - 0.025) | {"labels": "[]", "trial": trial}
            )
        if is_target:
            row = _event(bird, number, rendition["onset_time"], 0) | rendition | {"label": "e"}
            row |= {"decided_sample": 0, "decided_time": 0, "catch": outcome in ("catch", "withheld")}
            row["outcome"] = "silent" if outcome == "withheld" and version < 3 else outcome
            rows["escapes" if outcome == "escape" else "triggers"].append(row)
    store_rows(path, rows, version)


def store_rows(path, rows, version=3):
    """Leaves out the tables and columns that this version lacks."""
    with closing(sqlite3.connect(path)) as database, database:
        for step in STEPS[:version]:
            database.executescript(
                resources.files("songbox.store.database").joinpath(step).read_text("utf-8")
            )
        database.execute(f"PRAGMA user_version = {version}")
        for table, own in rows.items():
            names = [
                row[1] for row in database.execute(f"PRAGMA table_info({table})") if own and row[1] in own[0]
            ]
            if names:
                values = ", ".join(f":{name}" for name in names)
                database.executemany(f"INSERT INTO {table} ({', '.join(names)}) VALUES ({values})", own)


def _event(bird, serial, onset_time, length_s):
    sample = round((onset_time - START) * 32_000)
    return {
        **{"box": "box1", "bird": bird, "run": "run", "seq": serial, "serial": serial, "model": "hash"},
        **{"onset_time": onset_time, "offset_time": onset_time + length_s, "confidence": 1.0},
        **{"onset_sample": sample, "offset_sample": sample + round(length_s * 32_000)},
    }
