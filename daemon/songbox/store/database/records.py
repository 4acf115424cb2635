"""Opens the database, and turns records into rows and back."""

import json
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from songbox import events
from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.events import Event
from songbox.store.database import measures, schema
from songbox.store.database.baselines import BaselineRecord, Checkpoint, write_baseline
from songbox.store.database.counts import CountsIncrement, write_increments
from songbox.store.database.damage import finding_damage, is_damage
from songbox.store.database.losses import DismissedLoss, Loss, write_losses
from songbox.store.database.presentations import OpenPresentation, write_open
from songbox.store.database.wrong_bird import WrongBirdFlag, flag_earlier_alerts, write_flag

FILE_NAME = "songbox.sqlite"
MAX_LOG_BYTES = 64 * 2**20  # The write-ahead log shrinks to this after a long read has let it grow.
TABLES: dict[type[Event], str] = {
    events.SyllableEvent: "syllables",
    events.BoutEvent: "bouts",
    events.StatusEvent: "statuses",
    events.ChangeEvent: "changes",
    events.TriggerEvent: "triggers",
    events.EscapeEvent: "escapes",
    events.PresentationEvent: "presentations",
    events.ThresholdEvent: "thresholds",
    events.PulseEvent: "pulses",
}
_DECODERS: dict[str, Any] = dict.fromkeys(schema.JSON_COLUMNS, json.loads)
_DECODERS |= dict.fromkeys(("masked", "catch", "armed", "exact", "wrong_bird"), {0: False, 1: True}.get)

Record = (
    Event
    | CountsIncrement
    | BaselineRecord
    | Checkpoint
    | Loss
    | DismissedLoss
    | WrongBirdFlag
    | OpenPresentation
    | measures.SyllableMeasures
    | measures.MeasuredSound
)

log = logging.getLogger(__name__)


class DamagedDatabaseError(SongboxError):
    pass


def database_path(source: Path) -> Path:
    """`source` is a config, a state folder, or the database itself."""
    if source.suffix.lower() == Path(FILE_NAME).suffix and not source.is_dir():
        return source
    return Path(source if source.is_dir() else load_config(source).state_dir, FILE_NAME)


def open_for_writing(path: Path) -> sqlite3.Connection:
    database = schema.connect(path, check_same_thread=False)
    try:
        version = schema.version_of(database, path, oldest=0)
        # With a write-ahead log, a reader never blocks the daemon.
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
        with database:
            schema.upgrade(database, version)
            if 0 < version < 3:
                flag_earlier_alerts(database)
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Gives one consistent view of the database, whatever the daemon writes meanwhile."""
    if not path.is_file():
        raise SongboxError(f"{path}: nothing is stored yet; check `state_dir`, or start `songbox run`")
    with explaining_errors(path), closing(schema.connect(path, "ro")) as database:
        database.execute("BEGIN")
        if schema.version_of(database, path, oldest=1) < schema.SCHEMA_VERSION:
            schema.view_as_upgraded(database)
        yield database


@contextmanager
def explaining_errors(path: Path, action: str = "read") -> Iterator[None]:
    try:
        with finding_damage(path):
            yield
    except sqlite3.Error as error:
        if is_damage(error):
            raise DamagedDatabaseError(
                f"{path}: is damaged: {error}; `songbox run` repairs it, and `songbox export` reads the rest"
            ) from error
        raise SongboxError(
            f"{path}: cannot be {action}: {error}; check the disk and your permissions"
        ) from error


def write(database: sqlite3.Connection, records: Sequence[Record]) -> None:
    """Stores all of these records, or none."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        measured = [record for record in records if isinstance(record, measures.SyllableMeasures)]
        for event_type, table in TABLES.items():
            if rows := [asdict(event) for event in records if isinstance(event, event_type)]:
                if table == "syllables":
                    measured = measures.join_measures(rows, measured)
                schema.insert(database, table, rows)
                database.execute(
                    "UPDATE runs SET latest_time = max(latest_time, ?) WHERE run = ?",
                    (max(row[schema.TIME_COLUMNS[table]] for row in rows), rows[0]["run"]),
                )
        measures.write_measures(database, measured)
        measures.write_sounds(
            database, [each for each in records if isinstance(each, measures.MeasuredSound)]
        )
        for record in records:
            if isinstance(record, BaselineRecord | Checkpoint):
                write_baseline(database, record)
        write_open(database, [record for record in records if isinstance(record, OpenPresentation)])
        write_losses(database, [record for record in records if isinstance(record, Loss)])
        dismissed = [record.loss for record in records if isinstance(record, DismissedLoss)]
        write_losses(database, dismissed, "dismissed_losses")
        write_increments(database, [record for record in records if isinstance(record, CountsIncrement)])
        for record in records:  # Flags go last, as they change rows that may be in this batch.
            if isinstance(record, WrongBirdFlag):
                write_flag(database, record)


def read_events(
    database: sqlite3.Connection,
    event_type: type[Event],
    where: str,
    values: Sequence[Any] | dict[str, Any],
    table: str = "",
) -> Iterator[Any]:
    """Reads the event's own table, unless another with the same columns is named."""
    table = table or TABLES[event_type]
    columns = [name for name in event_type.__struct_fields__ if name != "version"]
    cursor = database.execute(f"SELECT {', '.join(columns)} FROM {table} WHERE {where}", values)
    encoded = _DECODERS.keys() & columns
    for row in cursor:
        cells = dict(zip(columns, row, strict=True))
        try:
            cells |= {key: _DECODERS[key](cells[key]) for key in encoded if cells[key] is not None}
        except json.JSONDecodeError:
            log.warning("a row of `%s` is damaged, and is left out", table)
        else:
            yield event_type(events.VERSION, **cells)


def choose_birds(database: sqlite3.Connection, path: Path, bird: str | None) -> list[str]:
    """Returns the bird that was asked for, which must be in the database, or else all of them."""
    birds = _birds(database)
    if bird is not None and bird not in birds:
        known = ", ".join(map(repr, birds)) or "none"
        raise SongboxError(f"{path}: has nothing of the bird {bird!r}; its birds are {known}")
    return birds if bird is None else [bird]


def _birds(database: sqlite3.Connection) -> list[str]:
    birds = [b""]
    # This steps from bird to bird along the index. DISTINCT would read all of it.
    query = "SELECT CAST(min(bird) AS BLOB) FROM syllables WHERE bird > ?"
    while bird := database.execute(query, [birds[-1].decode()]).fetchone()[0]:
        if bird <= birds[-1]:
            raise ValueError("the index of birds is out of order")
        birds.append(bird)
    others = database.execute("SELECT DISTINCT bird FROM statuses UNION SELECT DISTINCT bird FROM hours")
    return sorted({*map(bytes.decode, birds[1:]), *(bird for (bird,) in others)})
