"""Finds damage in the database, and replaces the file with a copy of all that can still be read."""

import math
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from songbox.store.database import schema
from songbox.store.database.losses import UNREADABLE, Loss, write_losses
from songbox.support.atomic import atomic_write

CHECK_INTERVAL_S = 24 * 3600
ROWID_BITS = 48


def is_damage(error: Exception) -> bool:
    # An extended code has the plain one in its lowest byte.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class DamageCheck:
    """Reads every page once a day in the background, since the writer touches only the newest pages."""

    def __init__(self, path: Path) -> None:
        self.fault = ""
        self._path, self._due, self._is_closed = path, 0.0, False
        self._executor = ThreadPoolExecutor(1, "damage check")

    def start_if_due(self) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + CHECK_INTERVAL_S
            self._executor.submit(self._check)

    def close(self) -> None:
        self._is_closed = True
        self._executor.shutdown()

    def _check(self) -> None:
        try:
            with closing(schema.connect(self._path, "ro")) as database:
                database.set_progress_handler(lambda: self._is_closed, 1_000_000)
                (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error) if is_damage(error) else "ok"
        if verdict != "ok":
            self.fault = " ".join(verdict.split())


def repair(path: Path) -> None:
    """Keeps the damaged file beside the new one. No connection may be writing to it."""
    with atomic_write(path) as partial:
        salvage(path, partial)
        kept = dated_path(path, "damaged")
        # The database goes last: SQLite would delete a log that lay beside a new one.
        for ending in ("-wal", "-shm", "-journal", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{ending}").rename(f"{kept}{ending}")


def dated_path(path: Path, reason: str) -> Path:
    """Returns an unused path beside the database."""
    kept = path.with_stem(f"{path.stem}-{reason}-{time.strftime('%Y-%m-%dT%H%M%S')}")
    if kept.exists():
        raise FileExistsError(f"{kept} is in the way")
    return kept


def damage_notice(path: Path) -> str:
    """Returns an empty text unless a damaged database lies beside this one."""
    names = ", ".join(sorted(each.name for each in path.parent.glob(f"{path.stem}-damaged-*{path.suffix}")))
    return names and (
        f"the database was damaged, so {path} is a new one with all that could be read, and any other "
        f"earlier records are in {names}; see `songbox export --what losses`, and move that file out of "
        "the folder"
    )


def salvage(damaged: Path, copy: Path) -> list[Loss]:
    """Copies every readable row to a new database. Stores and returns the times of the other rows."""
    try:
        with closing(_new_database(copy)) as database:
            tables = schema.table_names(database)
            database.execute("ATTACH ? AS damaged", [schema.uri_of(damaged, "ro")])
            holes = [(table, *hole) for table in tables for hole in _copy_table(database, table)]
            write_losses(database, losses := sorted({_loss(database, *hole) for hole in holes}))
    except sqlite3.Error:  # The first page is damaged, or the disk has no room for a copy.
        copy.unlink(missing_ok=True)
        with closing(_new_database(copy)) as database:
            write_losses(database, losses := [Loss(None, None, "records", 0.0, time.time(), UNREADABLE)])
    return losses


def _new_database(path: Path) -> sqlite3.Connection:
    with closing(schema.connect(path)) as database, database:
        schema.upgrade(database, 0)
    # Each statement is a transaction of its own, so that one that meets damage undoes no other.
    return schema.connect(path, isolation_level=None)


def _copy_table(database: sqlite3.Connection, table: str) -> Iterator[tuple[int, int]]:
    """Yields the first and last rowid of each range that cannot be read."""
    new, old = (schema.column_defaults(database, table, side).keys() for side in ("main", "damaged"))
    if not (shared := new & old):
        return
    columns = ", ".join(["rowid", *shared])
    insert = f"INSERT OR IGNORE INTO main.{table} ({columns}) SELECT {columns} FROM damaged.{table}"

    def try_copy(first: int, last: int) -> bool:
        try:
            # A range reads on into the next page, which may be the damaged one.
            rows = f"= {first}" if first == last else f"BETWEEN {first} AND {last}"
            database.execute(f"{insert} WHERE rowid {rows}")
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            return False
        return True

    def copy(first: int, last: int) -> Iterator[tuple[int, int]]:
        if try_copy(first, last):
            return
        middle = (first + last) // 2
        if any(try_copy(rowid, rowid) for rowid in (first, middle, last)):
            yield from copy(first, middle)
            yield from copy(middle + 1, last)
        else:
            yield first, last

    for bit in range(ROWID_BITS):  # The ranges double, so that a failure wastes little reading.
        yield from copy(2**bit, 2 ** (bit + 1) - 1)


def _loss(database: sqlite3.Connection, table: str, first: int, last: int) -> Loss:
    """Rows are stored in the order of time, so their readable neighbours say when the lost ones were."""
    start, end = 0.0, float(math.ceil(time.time()))
    if column := schema.TIME_COLUMNS.get(table):
        query = f"SELECT {column} FROM main.{table} WHERE rowid {{}} LIMIT 1"
        (start,) = database.execute(query.format(f"< {first} ORDER BY rowid DESC")).fetchone() or [start]
        (end,) = database.execute(query.format(f"> {last} ORDER BY rowid")).fetchone() or [end]
    return Loss(None, None, "records", min(start, end), max(start, end), f"the table `{table}` was damaged")
