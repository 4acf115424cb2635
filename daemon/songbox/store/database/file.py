"""The daemon's open database, which notices when its file is moved or deleted."""

import os
import sqlite3
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from songbox.store.database.damage import dated_path
from songbox.store.database.records import open_for_writing
from songbox.store.database.schema import connect, upgrade
from songbox.store.folder import file_id
from songbox.support.atomic import atomic_write


class DatabaseFile:
    """SQLite goes on writing to a file that has been moved or deleted, and raises no error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            self.connection = stack.enter_context(closing(open_for_writing(path)))
            self.connection.execute("SELECT 1 FROM runs LIMIT 1").fetchall()  # This creates the log.
            self._ids = {part: file_id(part) for part in (path, Path(f"{path}-wal"), Path(f"{path}-shm"))}
            # This tells a deleted file from a moved one. It is closed last, as that drops SQLite's locks.
            self._descriptor = os.open(path, os.O_RDONLY)
            stack.pop_all()

    @property
    def is_displaced(self) -> bool:
        return any(file_id(part) != known for part, known in self._ids.items())

    def rescue(self) -> str:
        """Saves what the open file holds, and closes it. Returns a message that says what happened."""
        is_busy, *_ = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise BlockingIOError("it has been moved or deleted, and another program is still reading it")
        present, is_deleted = file_id(self.path), not os.fstat(self._descriptor).st_nlink
        if present and not is_deleted:
            self._close_and_delete_log()
            if present == self._ids[self.path]:
                return f"the log of {self.path} was moved or deleted; nothing was lost"
            return f"{self.path} was swapped for another file, in which the records go on"
        saved = dated_path(self.path, "replaced") if present else self.path
        with atomic_write(saved) as partial:
            with closing(sqlite3.connect(partial)) as copy:
                self.connection.backup(copy) if is_deleted else self._copy_experiments(copy)
            self._close_and_delete_log()
        if is_deleted:
            return f"{self.path} was deleted while in use; all its records were saved again, as {saved.name}"
        return f"{self.path} was moved while in use; the records go on in a new file without the earlier ones"

    def close(self) -> None:
        """Leaves an empty log. Reading needs one, and those who may only read the folder cannot make it."""
        self._close()
        with suppress(sqlite3.Error), closing(connect(self.path, "ro")) as reader:
            reader.execute("PRAGMA user_version")

    def _close(self) -> None:
        self.connection.close()
        os.close(self._descriptor)

    def _copy_experiments(self, copy: sqlite3.Connection) -> None:
        """A move must not cost a bird its baseline, its threshold, or its place and caps in a playlist."""
        with copy:
            upgrade(copy, 0)
            for table in ("baselines", "detectors", "thresholds", "presentations"):
                for row in self.connection.execute(f"SELECT * FROM {table} ORDER BY rowid"):
                    copy.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def _close_and_delete_log(self) -> None:
        self._close()
        for part, known in list(self._ids.items())[1:]:  # This log would corrupt another database.
            if known and file_id(part) == known:
                part.unlink()
