"""Opens the database, and turns events and counts into rows and back."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from songbox.errors import SongboxError
from songbox.events import (
    VERSION,
    BoutEvent,
    ChangeEvent,
    EscapeEvent,
    Event,
    Repeats,
    StatusEvent,
    SyllableEvent,
    TriggerEvent,
)
from songbox.grammar.baseline import Baseline
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, hour_start, minute_start
from songbox.store.baselines import Adoption, Checkpoint, write_baseline
from songbox.store.songs import LONGEST_BOUT_S, counted_songs
from songbox.store.versions import SCHEMA_VERSION, upgrade, version_of, view_as_upgraded

FILE_NAME = "songbox.sqlite"
TABLES: dict[type[Event], str] = {
    SyllableEvent: "syllables",
    BoutEvent: "bouts",
    StatusEvent: "statuses",
    ChangeEvent: "changes",
    TriggerEvent: "triggers",
    EscapeEvent: "escapes",
}
TIME_COLUMNS = {
    "syllables": "onset_time",
    "bouts": "onset_time",
    "statuses": "time",
    "changes": "time",
    "triggers": "onset_time",
    "escapes": "onset_time",
    "hours": "start_time",
}
JSON_COLUMNS = ("labels", "masked_places", "alerts", "syllables", "transitions", "contexts", "figures")
FLAG_COLUMNS = ("masked", "catch", "armed")
PERIODS = {"hours": (HOUR_S, hour_start), "minutes": (60, minute_start)}


class Subject(NamedTuple):
    """Whose counts these are. Counts under different birds or models are never added up."""

    box: str
    bird: str
    model: str


class Increment(NamedTuple):
    """Counts to add to a minute and to its hour. Only ever adding means that no restart overwrites one."""

    subject: Subject
    minute: int
    counts: Counts
    baseline: Baseline | None = None


class _Runs(msgspec.Struct):
    """The part of the stored figures that is a count."""

    repeats: list[Repeats]


Record = Event | Increment | Adoption | Checkpoint


def open_for_writing(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        version = version_of(database, path, oldest=0)
        # With a write-ahead log, a reader never blocks the daemon.
        database.execute("PRAGMA journal_mode = WAL")
        upgrade(database, version)
    except sqlite3.Error:
        database.close()
        raise
    return database


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of the database, whatever the daemon writes meanwhile."""
    if not path.is_file():
        raise SongboxError(f"{path}: nothing is stored yet; check `state_dir`, or start `songbox run`")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
            if version_of(database, path, oldest=1) < SCHEMA_VERSION:
                view_as_upgraded(database)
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
        for record in records:
            if isinstance(record, Adoption | Checkpoint):
                write_baseline(database, record)
        increments = [record for record in records if isinstance(record, Increment)]
        for table in PERIODS:
            _add_up(database, table, increments)
        database.executemany(
            "DELETE FROM minutes WHERE (box, bird, model) = (?, ?, ?) AND start_time < ?",
            {(*each.subject, each.minute - HOUR_S) for each in increments},
        )


def read_events(
    database: sqlite3.Connection, event_type: type[Event], where: str, values: Sequence[Any]
) -> Iterator[Any]:
    cursor = database.execute(f"SELECT * FROM {TABLES[event_type]} WHERE {where}", values)
    columns = [name for name, *_ in cursor.description]
    readers: dict[str, Any] = dict.fromkeys(JSON_COLUMNS, json.loads) | dict.fromkeys(
        FLAG_COLUMNS, {0: False, 1: True}.get
    )
    for row in cursor:
        cells = zip(columns, row, strict=True)
        yield event_type(
            VERSION, **{key: readers[key](cell) if key in readers else cell for key, cell in cells}
        )


def read_counts(
    database: sqlite3.Connection,
    table: str,
    subject: Subject,
    baseline: Baseline | None,
    first: float,
    last: float,
) -> dict[int, Counts]:
    """The hours or minutes that start in this range, by their start, under this baseline."""
    rows = _read_rows(database, table, subject, first, last)
    return {
        start: counts
        if under == (baseline and baseline.id)
        else _recount(database, table, Increment(subject, start, counts, baseline))
        for start, (under, counts) in rows.items()
    }


def _read_rows(
    database: sqlite3.Connection, table: str, subject: Subject, first: float, last: float
) -> dict[int, tuple[str | None, Counts]]:
    """Each row's counts, with the baseline that they are under."""
    rows = database.execute(
        f"SELECT start_time, baseline, bouts, contexts, figures, heard_s FROM {table} "
        "WHERE (box, bird, model) = (?, ?, ?) AND start_time BETWEEN ? AND ?",
        (*subject, first, last),
    )
    found = {}
    for start, baseline, bouts, contexts, figures, heard_s in rows:
        runs = {each.label: each.lengths for each in msgspec.json.decode(figures, type=_Runs).repeats}
        found[start] = baseline, Counts(bouts, msgspec.json.decode(contexts), runs, heard_s)
    return found


def _recount(database: sqlite3.Connection, table: str, row: Increment) -> Counts:
    """The row's song counted again from the stored bouts, under its baseline."""
    (length_s, period_of), ((box, bird, model), start, counts, baseline) = PERIODS[table], row
    songs = counted_songs(database, bird, model, start - LONGEST_BOUT_S, start + length_s, box)
    own = (song for song in songs if song.onsets_s[-1] >= start)
    return count_songs(baseline, own, period_of).get(start, Counts()).add(Counts(heard_s=counts.heard_s))


def _add_up(database: sqlite3.Connection, table: str, increments: Sequence[Increment]) -> None:
    length_s, period_of = PERIODS[table]
    by_row: dict[tuple[Subject, int], list[Increment]] = {}
    for each in increments:
        by_row.setdefault((each.subject, period_of(each.minute)), []).append(each)
    for (subject, start), own in by_row.items():
        trees, baseline = {each.baseline and each.baseline.id for each in own}, own[-1].baseline
        total = Counts()
        for under, stored in _read_rows(database, table, subject, start, start).values():
            trees.add(under)
            total = stored
        for each in own:
            total.add(each.counts)
        if len(trees) > 1:  # counts under different trees do not add up
            total = _recount(database, table, Increment(subject, start, total, baseline))
        span = {"start_time": start, "end_time": start + length_s}
        _insert(database, table, [subject._asdict() | span | total.summary(baseline)])


def _insert(database: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = [column for column in rows[0] if column != "version"]
    for column in set(columns).intersection(JSON_COLUMNS):
        for row in rows:
            row[column] = msgspec.json.encode(row[column]).decode()
    values = ", ".join(f":{column}" for column in columns)
    database.executemany(f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({values})", rows)
