"""Opens the database, and turns events and counts into rows and back."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from songbox.errors import SongboxError
from songbox.events import VERSION, BoutEvent, Event, StatusEvent, SyllableEvent
from songbox.grammar.counts import Counts
from songbox.grammar.windows import HOUR_S, hour_start

FILE_NAME = "songbox.sqlite"
SCHEMA_VERSION = 1
TABLES: dict[type[Event], str] = {SyllableEvent: "syllables", BoutEvent: "bouts", StatusEvent: "statuses"}
TIME_COLUMNS = {"syllables": "onset_time", "bouts": "onset_time", "statuses": "time", "hours": "start_time"}
JSON_COLUMNS = ("labels", "alerts", "syllables", "transitions")


class Subject(NamedTuple):
    """Whose counts these are. Counts under different birds or models are never added up."""

    box: str
    bird: str
    model: str


class Tally(NamedTuple):
    """Counts to add to a minute and to its hour. Only ever adding means that no restart overwrites one."""

    subject: Subject
    minute: int
    counts: Counts


Record = Event | Tally


def open_for_writing(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    version = _version(database, path, allowed=(0, SCHEMA_VERSION))
    # With a write-ahead log, a reader never blocks the daemon.
    database.execute("PRAGMA journal_mode = WAL")
    if not version:
        tables = resources.files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
        database.executescript(f"BEGIN; {tables} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")
    return database


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of the database, whatever the daemon writes meanwhile."""
    if not path.is_file():
        raise SongboxError(f"{path}: nothing is stored yet; check `state_dir`, or start `songbox run`")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
            _version(database, path, allowed=(SCHEMA_VERSION,))
            yield database
    except sqlite3.Error as error:
        raise SongboxError(f"{path}: cannot be read: {error}; check the disk and your permissions") from error


def write(database: sqlite3.Connection, records: Sequence[Record]) -> None:
    """Store all of these, or none."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        for event_type, table in TABLES.items():
            if rows := [asdict(event) for event in records if isinstance(event, event_type)]:
                _insert(database, table, rows)
                database.execute(
                    "UPDATE runs SET latest_time = max(latest_time, ?) WHERE run = ?",
                    (max(row[TIME_COLUMNS[table]] for row in rows), rows[0]["run"]),
                )
        tallies = [record for record in records if isinstance(record, Tally)]
        _add_up(
            database, "hours", HOUR_S, [each._replace(minute=hour_start(each.minute)) for each in tallies]
        )
        _add_up(database, "minutes", 60, tallies)
        database.executemany(
            "DELETE FROM minutes WHERE (box, bird, model) = (?, ?, ?) AND start_time < ?",
            {(*subject, minute - HOUR_S) for subject, minute, _ in tallies},
        )


def read_events(
    database: sqlite3.Connection, event_type: type[Event], where: str, values: Sequence[Any]
) -> Iterator[Any]:
    cursor = database.execute(f"SELECT * FROM {TABLES[event_type]} WHERE {where}", values)
    columns = [name for name, *_ in cursor.description]
    for row in cursor:
        cells = zip(columns, row, strict=True)
        yield event_type(
            VERSION, **{key: json.loads(cell) if key in JSON_COLUMNS else cell for key, cell in cells}
        )


def read_counts(
    database: sqlite3.Connection, table: str, subject: Subject, first: float, last: float
) -> dict[int, Counts]:
    """The hours or minutes that start in this range, by their start."""
    rows = database.execute(
        f"SELECT start_time, bouts, syllables, transitions, heard_s FROM {table} "
        "WHERE (box, bird, model) = (?, ?, ?) AND start_time BETWEEN ? AND ?",
        (*subject, first, last),
    )
    return {row[0]: Counts(row[1], json.loads(row[2]), json.loads(row[3]), row[4]) for row in rows}


def _version(database: sqlite3.Connection, path: Path, allowed: Sequence[int]) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version not in allowed:
        database.close()
        raise SongboxError(
            f"`state_dir`: {path} has schema version {version}, and this songbox reads {SCHEMA_VERSION}; "
            "upgrade songbox, or choose another folder"
        )
    return int(version)


def _add_up(database: sqlite3.Connection, table: str, length_s: int, tallies: Sequence[Tally]) -> None:
    totals: dict[tuple[Subject, int], Counts] = {}
    for subject, start, counts in tallies:
        if (subject, start) not in totals:
            totals[subject, start] = read_counts(database, table, subject, start, start).get(start, Counts())
        totals[subject, start].add(counts)
    for (subject, start), total in totals.items():
        span = {"start_time": start, "end_time": start + length_s}
        _insert(database, table, [subject._asdict() | span | total.summary()])


def _insert(database: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = [column for column in rows[0] if column != "version"]
    for column in set(columns).intersection(JSON_COLUMNS):
        for row in rows:
            row[column] = json.dumps(row[column], ensure_ascii=False)
    values = ", ".join(f":{column}" for column in columns)
    database.executemany(f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({values})", rows)
