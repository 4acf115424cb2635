"""Writes the database in batches, on a thread of its own."""

import logging
import os
import sqlite3
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from songbox.errors import SongboxError
from songbox.events import Event
from songbox.store.database.baselines import relabelling_times
from songbox.store.database.damage import DamageCheck, damage_notice, finding_damage, is_damage
from songbox.store.database.file import DatabaseFile
from songbox.store.database.losses import DismissedLoss, Loss, read_losses
from songbox.store.database.records import FILE_NAME, Record, write
from songbox.store.database.recovery import recover
from songbox.store.database.repair import repair
from songbox.store.folder import StateFolder
from songbox.store.models import ModelCopies
from songbox.support.threads import PeriodicThread

WRITE_INTERVAL_S = 0.25
MAX_BACKLOG = 200_000
MAX_BATCH = 5_000
SLOW_S = 5.0
REPAIR_INTERVAL_S = 300
NOTICE_S = 24 * 3600  # A fault at night must still be seen by day.

log = logging.getLogger(__name__)


class DatabaseWriter:
    """Opening it starts a run, and keeps other daemons out of the folder.

    A database that cannot be written, even from the start, is a `fault` and no error: the records wait.
    """

    def __init__(self, state_dir: Path) -> None:
        self.path, self.run = state_dir / FILE_NAME, uuid.uuid4().hex[:16]
        self.backlog: deque[tuple[Record, ...]] = deque()
        self.held: dict[int, Event] = {}  # by serial
        self.dropped = self._written = 0
        self.models = ModelCopies(state_dir)
        self.relabelling_times: dict[tuple[str, str], float] = {}  # by bird and model
        self._error, self._last_write, self._start_time = "", time.monotonic(), time.time()
        self._folder, self._check = StateFolder(state_dir, self.run), DamageCheck(self.path)
        self._file: DatabaseFile | None = None
        self._latest_drop: Loss | None = None
        self._recorded_drop: Loss | None = None
        self._notices: dict[str | None, tuple[float, str]] = {}  # Each box has an end time and a message.
        self._announced: list[Loss] = []
        self._rescue = 0.0, ""
        self._repair_due = 0.0
        self._has_written = threading.Event()
        self._claim()
        self.damage = damage_notice(self.path)
        try:
            self._write()
        except SongboxError:  # The database belongs to a newer songbox.
            self._folder.release(is_stored=True)
            raise
        except (OSError, sqlite3.Error) as error:
            self._report(error)
            self._check.fault = str(error) if is_damage(error) else ""
        self.thread = PeriodicThread("database writer", self._write_backlog, WRITE_INTERVAL_S)
        if self._check.fault:  # A small database is repaired in time to give the boxes their history.
            self._has_written.wait(SLOW_S)

    @property
    def fault(self) -> str:
        is_slow = self.backlog and time.monotonic() > self._last_write + SLOW_S
        return self._error or ("the disk is too slow" if is_slow else "")

    @property
    def rescue(self) -> str:
        """Says for a day that the database was moved or deleted."""
        end, message = self._rescue
        return message if time.monotonic() < end else ""

    def notice(self, box: str) -> str:
        """The latest loss of the past day that concerns this box."""
        end, message = max(self._notices.get(each, (0.0, "")) for each in (box, None))
        return message if time.monotonic() < end else ""

    def clear_notices(self) -> None:
        """Dismisses the losses that have been announced so far, for later runs too."""
        self._notices, self._rescue = {}, (0.0, "")
        seen, self._announced = self._announced, []
        if seen:
            self.save(*map(DismissedLoss, seen))

    def save(self, *records: Record) -> None:
        """Queues records that are to be stored together. This never waits."""
        if len(self.backlog) < MAX_BACKLOG:
            self.backlog.append(records)
        else:
            self.dropped += 1
            now, earlier = time.time(), self._latest_drop
            start = earlier.start_time if earlier and earlier is not self._recorded_drop else now - 1
            self._latest_drop = Loss(None, None, "records", start, now, "the disk did not take them")

    def save_at_once(self, *records: Record) -> Callable[[], bool]:
        """This never waits either. The function that it returns says whether the records are on the disk."""
        self.save(*records)
        waiting = len(self.backlog)
        target = self._written + waiting
        self.thread.wake()
        return lambda: self._written >= target or not self.backlog

    def hold(self, event: Event) -> None:
        """Lets a replay find an event that may still change before it is stored."""
        self.held[event.serial] = event

    def save_held(self, event: Event) -> None:
        self.save(event)
        self.held.pop(event.serial, None)

    def save_loss(self, loss: Loss) -> None:
        self.save(loss)
        self._announce(loss)

    def wait_until_written(self) -> None:
        """Waits for the records that are queued now. The live loop must not call this."""
        waiting = len(self.backlog)
        target = self._written + waiting
        while self._written < target and self.backlog:
            if self.fault:
                raise SongboxError(f"cannot write to {self.path}: {self.fault}")
            time.sleep(WRITE_INTERVAL_S / 5)

    def close(self) -> None:
        if self._error:  # This is the last chance for the records that wait.
            self._repair_due = 0.0
        self.thread.close()
        self._check.close()
        self._close_file()
        self.models.close()
        self._folder.release(is_stored=not self.backlog and self._latest_drop is self._recorded_drop)
        if unsaved := len(self.backlog) + self.dropped:
            raise SongboxError(f"{self.path}: {unsaved} records could not be stored; check the disk")

    def _claim(self) -> None:
        try:
            if self.path.exists() and not (self.path.is_file() and os.access(self.path, os.W_OK)):
                raise PermissionError("it is not a file that you can write to")
            self._folder.claim()
        except OSError as error:
            raise SongboxError(
                f"`state_dir`: cannot open {self.path}: {error}; choose a folder that you can write to"
            ) from error

    def _announce(self, loss: Loss) -> None:
        if loss.what != "audio":  # Lost audio has the `gap` and `lost` states.
            age_s = time.time() - loss.end_time
            self._notices[loss.box] = time.monotonic() + NOTICE_S - age_s, loss.message
            self._announced.append(loss)

    def _report(self, error: Exception) -> None:
        if not self._error:
            log.error("cannot write to %s: %s; holding the records and trying again", self.path, error)
        self._error = str(error)

    def _write_backlog(self) -> None:
        try:
            self._folder.claim()
            self._write_or_repair()
            self.models.write()
        except (OSError, sqlite3.Error, SongboxError) as error:
            self._report(error)
        else:
            if self._error:
                log.info("%s is being written again", self.path)
            self._error, self._last_write = "", time.monotonic()
            self._check.start_if_due()
        if self.damage and not self._check.fault and not damage_notice(self.path):
            self.damage = ""
        self._has_written.set()

    def _write_or_repair(self) -> None:
        if self._file and self._file.is_displaced:
            message, self._file = self._file.rescue(), None
            log.error("%s", message)
            self._rescue = time.monotonic() + NOTICE_S, message
            self._check_anew()
        self._repair_if_due()
        try:
            self._write()
        except sqlite3.Error as error:
            if is_damage(error):
                self._check.fault = str(error)
            if not self._repair_if_due():
                raise
            self._write()

    def _repair_if_due(self) -> bool:
        """A database that cannot be copied stays in place, and is written to if it takes the records."""
        if not (fault := self._check.fault) or time.monotonic() < self._repair_due:
            return False
        self._check.close()
        self._close_file()
        try:
            repair(self.path)
        except (OSError, sqlite3.Error) as error:
            self._repair_due = time.monotonic() + REPAIR_INTERVAL_S
            self.damage = (
                f"{self.path} is damaged, and cannot be repaired yet: {error}; "
                "check that the disk works and has room for a copy of that file"
            )
        else:
            self.damage = damage_notice(self.path)
            self._check_anew()
        log.error("%s (%s)", self.damage, fault)
        return not self._check.fault

    def _check_anew(self) -> None:
        self._check.close()
        self._check = DamageCheck(self.path)

    def _write(self) -> None:
        with finding_damage(self.path, self._check.fault):
            database = (self._file or self._open()).connection
            if (loss := self._latest_drop) and loss is not self._recorded_drop:
                write(database, [loss])
                self._announce(loss)
                self._recorded_drop = loss
            waiting = list(self.backlog)
            for start in range(0, len(waiting), MAX_BATCH):
                batch = waiting[start : start + MAX_BATCH]
                write(database, [record for records in batch for record in records])
                for _ in batch:  # This comes after the write, so that a replay finds each event somewhere.
                    self.backlog.popleft()
                    self._written += 1
                self._last_write = time.monotonic()
            self.relabelling_times = relabelling_times(database)

    def _open(self) -> DatabaseFile:
        file = DatabaseFile(self.path)
        try:
            recover(database := file.connection, self.run, self._folder.unfinished_runs(), self._start_time)
            self._folder.forget_earlier_runs()
            with database:
                database.execute("INSERT OR IGNORE INTO runs (run, latest_time) VALUES (?, 0)", [self.run])
            dismissed = set(database.execute("SELECT * FROM dismissed_losses"))
            with suppress(TypeError, ValueError):  # The check for damage, which follows, finds the cause.
                for loss in read_losses(database, None, time.time() - NOTICE_S, float("inf")):
                    if loss not in dismissed:
                        self._announce(loss)
        except BaseException:
            file.close()
            raise
        self._file = file
        return file

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
