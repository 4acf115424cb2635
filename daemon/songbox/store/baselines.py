"""Each bird's baselines, and how far the test for changes has come under each."""

import sqlite3
from typing import NamedTuple

import msgspec

from songbox.grammar.baseline import Baseline
from songbox.grammar.change import DetectorState


class Adoption(NamedTuple):
    """A baseline has come into use. It was fitted by the daemon, or else chosen in the config."""

    bird: str
    model: str
    is_fitted: bool
    id: str
    baseline: bytes


class Checkpoint(NamedTuple):
    """A detector's state after the song that started at `song_time`."""

    bird: str
    model: str
    baseline: str
    song_time: float
    state: bytes


def write_baseline(database: sqlite3.Connection, record: Adoption | Checkpoint) -> None:
    table = "baselines" if isinstance(record, Adoption) else "detectors"
    database.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?, CAST(? AS TEXT))", record)


def latest_baseline(
    database: sqlite3.Connection, bird: str, model: str, only_fitted: bool = False
) -> Baseline | None:
    row = database.execute(
        "SELECT baseline FROM baselines WHERE (bird, model) = (?, ?) AND is_fitted >= ? "
        "ORDER BY rowid DESC LIMIT 1",
        (bird, model, only_fitted),
    ).fetchone()
    return msgspec.json.decode(row[0], type=Baseline) if row else None


def read_checkpoint(
    database: sqlite3.Connection, bird: str, model: str, baseline: Baseline
) -> tuple[float, DetectorState | None]:
    """The start of the last song that was tested, and the state after it."""
    row = database.execute(
        "SELECT song_time, state FROM detectors WHERE (bird, model, baseline) = (?, ?, ?)",
        (bird, model, baseline.id),
    ).fetchone()
    return (row[0], msgspec.json.decode(row[1], type=DetectorState)) if row else (baseline.end_time, None)
