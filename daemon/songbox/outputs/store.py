"""The SQLite database, written in batches by its own thread."""

import json
import logging
import sqlite3
import threading
from collections import deque
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from songbox.errors import SongboxError
from songbox.events import BoutEvent, Event, StatusEvent, SyllableEvent
from songbox.grammar.counts import Counts
from songbox.grammar.windows import HOUR_S

FILE_NAME = "songbox.sqlite"
SCHEMA_VERSION = 1
WRITE_INTERVAL_S = 0.5
MAX_BACKLOG = 200_000
MAX_BATCH = 5_000
TABLES: dict[type[Event], str] = {SyllableEvent: "syllables", BoutEvent: "bouts", StatusEvent: "statuses"}

log = logging.getLogger(__name__)


class HourKey(NamedTuple):
    box: str
    bird: str
    model: str
    start_time: int


Record = Event | tuple[HourKey, Counts]
"""An event, or counts to add to an hour. Only ever adding means that no restart can overwrite an hour."""


class Store:
    def __init__(self, state_dir: Path) -> None:
        self.path = state_dir / FILE_NAME
        self.backlog: deque[Record] = deque()
        self.dropped = 0
        self.fault = ""
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            self._database = _open(self.path)
        except (OSError, sqlite3.Error) as error:
            raise SongboxError(
                f"`state_dir`: cannot open {self.path}: {error}; choose a folder that you can write to, "
                "with no other file of that name"
            ) from error
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._write_until_closed, name="store")
        self._writer.start()

    def save(self, record: Record) -> None:
        """Queue a record. This never waits."""
        if len(self.backlog) < MAX_BACKLOG:
            self.backlog.append(record)
        else:
            self.dropped += 1

    def read_hour(self, key: HourKey) -> Counts:
        """What earlier runs counted. This can wait for the disk, so it is for start-up."""
        with closing(sqlite3.connect(self.path)) as database:
            return _read_hour(database, key)

    def close(self) -> None:
        self._closing.set()
        self._writer.join()
        self._write_backlog()
        self._database.close()
        if unsaved := len(self.backlog) + self.dropped:
            raise SongboxError(f"{self.path}: {unsaved} records could not be stored; check the disk")

    def _write_until_closed(self) -> None:
        while not self._closing.wait(WRITE_INTERVAL_S):
            self._write_backlog()

    def _write_backlog(self) -> None:
        waiting = len(self.backlog)
        while waiting:
            batch = [self.backlog.popleft() for _ in range(min(waiting, MAX_BATCH))]
            waiting -= len(batch)
            try:
                with self._database:
                    _write(self._database, batch)
            except sqlite3.Error as error:
                self.backlog.extendleft(reversed(batch))
                if not self.fault:
                    log.error(
                        "cannot write to %s: %s; holding the records and trying again", self.path, error
                    )
                self.fault = str(error)
                return
            self.fault = ""


def _open(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path, check_same_thread=False)
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version not in (0, SCHEMA_VERSION):
        database.close()
        raise SongboxError(
            f"`state_dir`: {path} has schema version {version}, and this songbox reads {SCHEMA_VERSION}; "
            "upgrade songbox, or choose another folder"
        )
    # With a write-ahead log, a reader never blocks the daemon.
    database.execute("PRAGMA journal_mode = WAL")
    if not version:
        tables = resources.files(__package__).joinpath("store.sql").read_text(encoding="utf-8")
        database.executescript(f"BEGIN; {tables} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")
    return database


def _write(database: sqlite3.Connection, batch: list[Record]) -> None:
    database.execute("BEGIN IMMEDIATE")
    for event_type, table in TABLES.items():
        _insert(database, table, [asdict(event) for event in batch if isinstance(event, event_type)])
    for key, added in (record for record in batch if isinstance(record, tuple)):
        summary = _read_hour(database, key).add(added).summary()
        _insert(database, "hours", [key._asdict() | {"end_time": key.start_time + HOUR_S} | summary])


def _insert(database: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    if not rows:
        return
    columns = [column for column in rows[0] if column != "version"]
    for column in columns:
        if isinstance(rows[0][column], list | dict):
            for row in rows:
                row[column] = json.dumps(row[column], ensure_ascii=False)
    values = ", ".join(f":{column}" for column in columns)
    database.executemany(f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({values})", rows)


def _read_hour(database: sqlite3.Connection, key: HourKey) -> Counts:
    row = database.execute(
        "SELECT bouts, syllables, transitions FROM hours WHERE (box, bird, model, start_time) = (?, ?, ?, ?)",
        key,
    ).fetchone()
    return Counts(row[0], json.loads(row[1]), json.loads(row[2])) if row else Counts()
