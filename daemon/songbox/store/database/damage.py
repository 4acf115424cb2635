"""Finds damage in the database."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from songbox.store.database import schema

CHECK_INTERVAL_S = 24 * 3600
CLOCK_COLUMNS = ("time", "onset_time", "offset_time", "start_time", "end_time", "latest_time")


class _DamageError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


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
        if time.monotonic() > self._due and not self._is_closed:
            self._due = time.monotonic() + CHECK_INTERVAL_S
            self._executor.submit(self._check)

    def close(self) -> None:
        self._is_closed = True
        self._executor.shutdown()

    def _check(self) -> None:
        self.fault = find_damage(self._path, lambda: self._is_closed) or self.fault


def find_damage(path: Path, is_cancelled: Callable[[], bool] = bool) -> str:
    """Reads the whole database, and describes the first damage in it. Returns an empty text for none."""
    try:
        with closing(schema.connect(path, "ro")) as database:
            database.set_progress_handler(is_cancelled, 1_000_000)
            # `quick_check` would not compare the indexes with their tables.
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                return " ".join(verdict.split())
            for table in {*schema.TIME_COLUMNS, *schema.DERIVED_TABLES} & {*schema.table_names(database)}:
                is_sound = sound_cells(database, table, schema.column_defaults(database, table))
                if database.execute(f"SELECT 1 FROM {table} WHERE NOT {is_sound} LIMIT 1").fetchone():
                    return f"a row of `{table}` has an impossible value"
    except sqlite3.Error as error:
        return str(error) if is_damage(error) else ""
    return ""


@contextmanager
def finding_damage(path: Path, known: str = "") -> Iterator[None]:
    """SQLite hands out a damaged cell like any other. This tells the error that follows from a bug."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        if fault := known or find_damage(path):
            raise _DamageError(fault) from error
        raise


def sound_cells(database: sqlite3.Connection, table: str, columns: Collection[str]) -> str:
    """Returns an SQL condition that these cells of a row have values that the daemon could have stored."""
    conditions = []
    for _, name, kind, is_required, *_ in database.execute(f"PRAGMA main.table_info({table})").fetchall():
        if name in columns:
            # SQLite sorts numbers before text, and text before blobs.
            limit = schema.MAX_TIME if name in CLOCK_COLUMNS else "9e999"  # This is infinity.
            is_text = f"typeof(\"{name}\") = 'text'"
            is_sound = is_text if kind == "TEXT" else f'"{name}" BETWEEN -{limit} AND {limit}'
            conditions.append(f"({is_sound}) IS TRUE" if is_required else f'("{name}" ISNULL OR {is_sound})')
    return f"({' AND '.join(conditions)})"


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
