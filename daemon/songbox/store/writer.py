"""Writes the database in batches, on a thread of its own."""

import logging
import os
import sqlite3
import time
import uuid
from collections import deque
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock, Timeout

from songbox.background import Chore
from songbox.errors import SongboxError
from songbox.store.damage import damage_notice, is_damage, set_aside
from songbox.store.database import FILE_NAME, Record, open_for_writing, write
from songbox.store.history import count_interrupted_bouts

WRITE_INTERVAL_S = 0.25
MAX_BACKLOG = 200_000
MAX_BATCH = 5_000
SLOW_S = 5.0

log = logging.getLogger(__name__)


class Store:
    """Opening it starts a run, and keeps other daemons out of the folder.

    A database that cannot be written, even from the start, is a `fault` and no error: the records wait.
    """

    def __init__(self, state_dir: Path) -> None:
        self.path, self.run = state_dir / FILE_NAME, uuid.uuid4().hex[:16]
        self.backlog: deque[tuple[Record, ...]] = deque()
        self.dropped = self._written = 0
        self._error, self._last_write = "", time.monotonic()
        self._lock = FileLock(state_dir / "songbox.lock", timeout=0)
        self._database: sqlite3.Connection | None = None
        self._claim(state_dir)
        self.damage = damage_notice(self.path)
        try:
            self._write_backlog()
        except SongboxError:  # it belongs to a newer songbox
            self._lock.release()
            raise
        self.chore = Chore("store", self._write_backlog, WRITE_INTERVAL_S)

    @property
    def fault(self) -> str:
        is_slow = self.backlog and time.monotonic() > self._last_write + SLOW_S
        return self._error or ("the disk is too slow" if is_slow else "")

    def save(self, *records: Record) -> None:
        """Queue records that are to be stored together. This never waits."""
        if len(self.backlog) < MAX_BACKLOG:
            self.backlog.append(records)
        else:
            self.dropped += 1

    def wait_until_written(self) -> None:
        """Wait for the records that are queued now. Not for the live loop."""
        waiting = len(self.backlog)
        target = self._written + waiting
        while self._written < target and self.backlog:
            if self.fault:
                raise SongboxError(f"cannot write to {self.path}: {self.fault}")
            time.sleep(WRITE_INTERVAL_S / 5)

    def close(self) -> None:
        self.chore.close()
        self._close_database()
        self._lock.release()
        if unsaved := len(self.backlog) + self.dropped:
            raise SongboxError(f"{self.path}: {unsaved} records could not be stored; check the disk")

    def _claim(self, state_dir: Path) -> None:
        try:
            state_dir.mkdir(parents=True, exist_ok=True)
            if self.path.exists() and not (self.path.is_file() and os.access(self.path, os.W_OK)):
                raise PermissionError("it is not a file that you can write to")
            self._lock.acquire()
        except Timeout:
            raise SongboxError(
                f"`state_dir`: another daemon is using {state_dir}; stop it, or choose another folder"
            ) from None
        except OSError as error:
            raise SongboxError(
                f"`state_dir`: cannot open {self.path}: {error}; choose a folder that you can write to"
            ) from error

    def _open(self) -> sqlite3.Connection:
        with ExitStack() as on_failure:
            database = on_failure.enter_context(closing(open_for_writing(self.path)))
            count_interrupted_bouts(database)
            with database:
                database.execute("INSERT INTO runs (run, latest_time) VALUES (?, 0)", [self.run])
            on_failure.pop_all()
        return database

    def _write_backlog(self) -> None:
        try:
            self._write_or_start_afresh()
        except (OSError, sqlite3.Error) as error:
            if not self._error:
                log.error("cannot write to %s: %s; holding the records and trying again", self.path, error)
            self._error = str(error)
        else:
            if self._error:
                log.info("%s is being written again", self.path)
            self._error, self._last_write = "", time.monotonic()
        if self.damage and not damage_notice(self.path):
            self.damage = ""

    def _write_or_start_afresh(self) -> None:
        try:
            self._write()
        except sqlite3.Error as error:
            if not is_damage(error):
                raise
            self._close_database()
            set_aside(self.path)
            self.damage = damage_notice(self.path)
            log.error("%s (%s)", self.damage, error)
            self._write()

    def _write(self) -> None:
        database = self._database = self._database or self._open()
        waiting = list(self.backlog)
        for start in range(0, len(waiting), MAX_BATCH):
            batch = waiting[start : start + MAX_BATCH]
            write(database, [record for records in batch for record in records])
            for _ in batch:  # only now, so that a replay finds each event in one place or the other
                self.backlog.popleft()
                self._written += 1
            self._last_write = time.monotonic()

    def _close_database(self) -> None:
        if self._database:
            self._database.close()
        self._database = None
