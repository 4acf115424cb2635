"""The daemon's open database, which notices when its file is moved or deleted."""

import os
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from songbox.store.database.damage import dated
from songbox.store.database.records import open_for_writing
from songbox.store.database.versions import upgrade
from songbox.store.folder import file_id
from songbox.support.atomic import atomic_write

BASELINE_TABLES = ("baselines", "detectors")


class DatabaseFile:
    """SQLite goes on writing to a file that has lost its name, and says nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with ExitStack() as stack:
            self.connection = stack.enter_context(closing(open_for_writing(path)))
            self.connection.execute("SELECT 1 FROM runs LIMIT 1").fetchall()  # creates the log
            self._ids = {part: file_id(part) for part in (path, Path(f"{path}-wal"), Path(f"{path}-shm"))}
            # Tells a deleted file from a moved one. Closing it drops SQLite's locks, so it is closed last.
            self._descriptor = os.open(path, os.O_RDONLY)
            stack.pop_all()

    @property
    def is_displaced(self) -> bool:
        return any(file_id(part) != known for part, known in self._ids.items())

    def rescue(self) -> str:
        """Save what the open file holds, and close it. Returns what happened, for a person."""
        is_busy, *_ = self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise BlockingIOError("it has been moved or deleted, and another program is still reading it")
        present = file_id(self.path)
        if present == self._ids[self.path]:
            self._let_go()
            return f"the log of {self.path} was moved or deleted; nothing was lost"
        is_deleted = not os.fstat(self._descriptor).st_nlink
        if present and not is_deleted:
            self._let_go()
            return f"{self.path} was swapped for another file, in which the records go on"
        copy_path = dated(self.path, "replaced") if present else self.path
        with atomic_write(copy_path) as partial:
            with closing(sqlite3.connect(partial)) as copy:
                self.connection.backup(copy) if is_deleted else self._copy_baselines(copy)
            self._let_go()
        if is_deleted:
            return (
                f"{self.path} was deleted while in use; all its records were saved again, as {copy_path.name}"
            )
        return (
            f"{self.path} was moved while in use; the records go on in a new file, without the earlier ones"
        )

    def close(self) -> None:
        self.connection.close()
        os.close(self._descriptor)

    def _copy_baselines(self, copy: sqlite3.Connection) -> None:
        """An experiment must not get a new baseline because its records were moved."""
        with copy:
            upgrade(copy, 0)
            for table in BASELINE_TABLES:
                for row in self.connection.execute(f"SELECT * FROM {table} ORDER BY rowid"):
                    copy.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def _let_go(self) -> None:
        self.close()
        for part, known in list(self._ids.items())[1:]:  # this log would corrupt another database
            if known and file_id(part) == known:
                part.unlink()
