"""Copies every row that can still be read out of a damaged database."""

import math
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from songbox.store.database.losses import UNREADABLE, Loss, write_losses
from songbox.store.database.versions import TIME_COLUMNS, connect, read_only_uri, upgrade

ROWID_BITS = 48


def is_damage(error: Exception) -> bool:
    # An extended code has the plain one in its lowest byte.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def salvage(damaged: Path, copy: Path) -> list[Loss]:
    """Write a new database, with the times of the unreadable rows in its `losses`. Returns those."""
    try:
        with _new_database(copy) as database:
            tables = [
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            ]
            database.execute("ATTACH ? AS damaged", [read_only_uri(damaged)])
            holes = [(table, *hole) for table in tables for hole in _copy_table(database, table)]
            write_losses(database, losses := sorted({_loss(database, *hole) for hole in holes}))
    except sqlite3.Error:  # its first page is damaged, or the disk has no room for a copy
        copy.unlink(missing_ok=True)
        with _new_database(copy) as database:
            write_losses(database, losses := [Loss(None, None, "records", 0.0, time.time(), UNREADABLE)])
    return losses


@contextmanager
def _new_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Each statement is a transaction of its own, so that one that meets damage undoes no other."""
    with closing(connect(path.absolute().as_uri(), isolation_level=None)) as database:
        upgrade(database, 0)
        database.commit()
        yield database


def _copy_table(database: sqlite3.Connection, table: str) -> Iterator[tuple[int, int]]:
    """Yields the first and last rowid of each range that cannot be read."""
    query = "SELECT name FROM pragma_table_info(?, ?)"
    new, old = ({name for (name,) in database.execute(query, (table, side))} for side in ("main", "damaged"))
    if not (shared := new & old):
        return
    columns = ", ".join(["rowid", *shared])
    insert = f"INSERT OR IGNORE INTO main.{table} ({columns}) SELECT {columns} FROM damaged.{table} WHERE "

    def try_copy(first: int, last: int) -> bool:
        try:
            # A range reads on into the next page, which may be the damaged one.
            database.execute(
                insert + (f"rowid = {first}" if first == last else f"rowid BETWEEN {first} AND {last}")
            )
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

    for bit in range(ROWID_BITS):  # doubling ranges, so that a failure wastes little reading
        yield from copy(2**bit, 2 ** (bit + 1) - 1)


def _loss(database: sqlite3.Connection, table: str, first: int, last: int) -> Loss:
    """Rows are stored in the order of time, so their readable neighbours say when the lost ones were."""
    start, end = 0.0, float(math.ceil(time.time()))
    if column := TIME_COLUMNS.get(table):
        query = f"SELECT {column} FROM main.{table} WHERE rowid {{}} LIMIT 1"
        (start,) = database.execute(query.format(f"< {first} ORDER BY rowid DESC")).fetchone() or [start]
        (end,) = database.execute(query.format(f"> {last} ORDER BY rowid")).fetchone() or [end]
    return Loss(None, None, "records", min(start, end), max(start, end), f"the table `{table}` was damaged")
