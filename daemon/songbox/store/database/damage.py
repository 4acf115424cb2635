"""Finds damage in the database, and replaces the file with a copy of all that can still be read."""

import sqlite3
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from songbox.store.database.salvage import is_damage, salvage
from songbox.store.database.versions import connect, read_only_uri
from songbox.support.atomic import atomic_write

CHECK_INTERVAL_S = 24 * 3600
SIDE_FILES = ("-wal", "-shm", "-journal")


class DamageCheck:
    """Reads every page once a day, on a thread of its own. The writer touches only the newest ones."""

    def __init__(self, path: Path) -> None:
        self.fault = ""
        self._path, self._due, self._is_closed = path, 0.0, False
        self._thread: threading.Thread | None = None

    def start_if_due(self) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + CHECK_INTERVAL_S
            self._thread = threading.Thread(target=self._check, name="damage check", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        if self._thread:
            self._thread.join()

    def _check(self) -> None:
        try:
            with closing(connect(read_only_uri(self._path))) as database:
                database.set_progress_handler(lambda: self._is_closed, 1_000_000)
                (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.Error as error:
            verdict = str(error) if is_damage(error) else "ok"
        if verdict != "ok":
            self.fault = " ".join(verdict.split())


def repair(path: Path) -> None:
    """The damaged file is kept beside the new one. No connection may be writing to it."""
    with atomic_write(path) as partial:
        salvage(path, partial)
        kept = dated(path, "damaged")
        # The database goes last: SQLite would delete a log that lay beside a new one.
        for ending in (*SIDE_FILES, ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{ending}").rename(f"{kept}{ending}")


def dated(path: Path, reason: str) -> Path:
    """A free name beside the database."""
    kept = path.with_stem(f"{path.stem}-{reason}-{time.strftime('%Y-%m-%dT%H%M%S')}")
    if kept.exists():
        raise FileExistsError(f"{kept} is in the way")
    return kept


def damage_notice(path: Path) -> str:
    """Empty unless a damaged database lies beside this one."""
    names = ", ".join(sorted(each.name for each in path.parent.glob(f"{path.stem}-damaged-*{path.suffix}")))
    return names and (
        f"the database was damaged, so {path} is a new one with all that could be read, and any other "
        f"earlier records are in {names}; see `songbox export --what losses`, and move that file out of "
        "the folder"
    )
