"""Each bird's baselines, and how far the test for changes has come under each."""

import logging
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import msgspec

from songbox.grammar.baseline import Baseline
from songbox.grammar.change import DetectorState

Stored = TypeVar("Stored")

log = logging.getLogger(__name__)


class BaselineRecord(NamedTuple):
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
    box: str


def write_baseline(database: sqlite3.Connection, record: BaselineRecord | Checkpoint) -> None:
    table = "baselines" if isinstance(record, BaselineRecord) else "detectors"
    cells = ", ".join("CAST(? AS TEXT)" if isinstance(cell, bytes) else "?" for cell in record)
    database.execute(f"INSERT OR REPLACE INTO {table} VALUES ({cells})", record)


def latest_baseline(database: sqlite3.Connection, bird: str, model: str) -> Baseline | None:
    return _read_baseline(database, "(bird, model) = (?, ?)", bird, model)


def relabelling_times(database: sqlite3.Connection) -> dict[tuple[str, str], float]:
    """When each bird's song was last relabelled with each model."""
    rows = database.execute("SELECT bird, model, time FROM relabellings WHERE time NOTNULL")
    return {(bird, model): time for bird, model, time in rows}


def is_relabelled(database: sqlite3.Connection, bird: str, model: str) -> bool:
    query = "SELECT 1 FROM relabellings WHERE (bird, model) = (?, ?)"
    return bool(database.execute(query, (bird, model)).fetchone())


def fitted_baseline(database: sqlite3.Connection, bird: str, model: str) -> Baseline | None:
    """A relabelling's comes first, as the daemon may store its own again before it learns of that one."""
    where = "id = (SELECT baseline FROM relabellings WHERE (bird, model) = (?, ?))"
    return _read_baseline(database, where, bird, model) or _read_baseline(
        database, "(bird, model) = (?, ?) AND is_fitted", bird, model
    )


def baseline_by_id(database: sqlite3.Connection, baseline_id: str | None) -> Baseline | None:
    return _read_baseline(database, "id = ?", baseline_id)


def _read_baseline(database: sqlite3.Connection, where: str, *values: object) -> Baseline | None:
    query = f"SELECT baseline FROM baselines WHERE {where} ORDER BY rowid DESC LIMIT 1"
    row = database.execute(query, values).fetchone()
    return decode_cell(row[0], Baseline) if row else None


def read_checkpoint(
    database: sqlite3.Connection, bird: str, model: str, baseline: Baseline, without: Sequence[str]
) -> tuple[float, DetectorState | None]:
    """Returns the start of the last song tested, and the state after it. Boxes in `without` are ignored."""
    row = database.execute(
        "SELECT song_time, state FROM detectors WHERE (bird, model, baseline) = (?, ?, ?) "
        f"AND box NOT IN ({', '.join('?' * len(without))}) ORDER BY song_time DESC, rowid DESC LIMIT 1",
        (bird, model, baseline.id, *without),
    ).fetchone()
    return (row[0], decode_cell(row[1], DetectorState)) if row else (baseline.end_time, None)


def decode_cell(cell: str, kind: type[Stored]) -> Stored | None:
    """A damaged cell counts as absent, since the daemon can work out its content again."""
    try:
        return msgspec.json.decode(cell, type=kind)
    except (msgspec.DecodeError, TypeError) as error:
        log.error("a stored %s is damaged, and will be worked out again: %s", kind.__name__, error)
        return None
