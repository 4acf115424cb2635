"""Replaces a damaged database with a copy of all that can still be read."""

import errno
import math
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from songbox.store.database import schema
from songbox.store.database.counts import recount_missing_hours
from songbox.store.database.damage import dated_path, is_damage, sound_cells
from songbox.store.database.losses import Loss, write_losses
from songbox.store.database.passages import LABEL_TABLES, Passage, count_rows
from songbox.support.atomic import atomic_write

ROWID_BITS = 48
UNREADABLE = "the database was damaged, and none of it could be copied"
NOT_RELABELLED = (
    "serial > 0 AND onset_time > coalesce((SELECT end_time FROM passages WHERE bird = own.bird "
    "AND start_time <= own.onset_time AND +box = own.box ORDER BY start_time DESC LIMIT 1), -9e999)"
)


def repair(path: Path) -> None:
    """Keeps the damaged file beside the new one. No connection may be writing to it."""
    if shutil.disk_usage(path.parent).free < path.stat().st_size:  # The song needs the room that is left.
        raise OSError(errno.ENOSPC, "the disk has no room for a copy")
    with atomic_write(path) as partial:
        salvage(path, partial)
        kept = dated_path(path, "damaged")
        # The database goes last: SQLite would delete a log that lay beside a new one.
        for ending in ("-wal", "-shm", "-journal", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{ending}").rename(f"{kept}{ending}")


def salvage(damaged: Path, copy: Path) -> list[Loss]:
    """Copies every readable row to a new database. Stores and returns the times of the other rows."""
    try:
        with closing(_new_database(copy)) as database:
            tables = schema.table_names(database)
            database.create_function("is_utf8", 1, _is_utf8)
            database.execute("ATTACH ? AS damaged", [schema.uri_of(damaged, "ro")])
            holes = [(table, *hole) for table in tables for hole in _copy_table(database, table)]
            database.execute("DETACH damaged")
            _derive_again(database, {table for table, *_ in holes})
            losses = _losses(database, [hole for hole in holes if hole[0] not in schema.DERIVED_TABLES])
            write_losses(database, losses)
    except sqlite3.Error as error:
        # Damage to the header or the schema can give the plain code. A failing disk has codes of its own.
        if not is_damage(error) and error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        copy.unlink(missing_ok=True)
        with closing(_new_database(copy)) as database:
            write_losses(database, losses := [Loss(None, None, "records", 0.0, time.time(), UNREADABLE)])
    return losses


def _derive_again(database: sqlite3.Connection, tables: set[str]) -> None:
    with database:
        database.execute("BEGIN")
        if "runs" in tables:
            database.execute("DELETE FROM runs")
            database.execute(
                "INSERT INTO runs (run, latest_time) "
                "SELECT run, max(time) FROM statuses GROUP BY run ORDER BY min(rowid)"
            )
        if "hours" in tables:
            recount_missing_hours(database)


def _is_utf8(text: bytes | None) -> bool:
    return text is not None and text.decode(errors="ignore").encode() == text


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
    is_sound, unsound = sound_cells(database, table, shared), set[int]()
    if table in schema.INDEXED_TABLES:  # No query could find a bird whose name is no longer UTF-8.
        is_sound = f"({is_sound} AND is_utf8(CAST(bird AS BLOB)))"

    def try_copy(first: int, last: int) -> bool:
        try:
            # A range reads on into the next page, which may be the damaged one.
            rows = f"rowid = {first}" if first == last else f"rowid BETWEEN {first} AND {last}"
            database.execute(f"{insert} WHERE {rows} AND {is_sound}")
            query = f"SELECT rowid FROM damaged.{table} WHERE {rows} AND NOT {is_sound}"
            unsound.update(rowid for (rowid,) in database.execute(query))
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
    yield from ((rowid, rowid) for rowid in unsound)


def _loss(database: sqlite3.Connection, table: str, first: int, last: int) -> Loss:
    """Rows are stored in the order of time, so their readable neighbours say when the lost ones were."""
    cause, column = f"the table `{table}` was damaged", schema.TIME_COLUMNS[table]
    if table in schema.REPLACED_TABLES.values():  # These are in the order of the relabellings.
        span = database.execute("SELECT min(start_time), max(end_time) FROM passages").fetchone()
        return Loss(None, None, "records", span[0] or 0.0, span[1] or time.time(), cause)
    is_in_order = NOT_RELABELLED if table in LABEL_TABLES else "1"
    query = f"SELECT {column} FROM {table} AS own WHERE {is_in_order} AND rowid {{}} LIMIT 1"
    (start,) = database.execute(query.format(f"< {first} ORDER BY rowid DESC")).fetchone() or [0.0]
    (end,) = database.execute(query.format(f"> {last} ORDER BY rowid")).fetchone() or [math.ceil(time.time())]
    return Loss(None, None, "records", min(start, end), max(start, end), cause)


def _losses(database: sqlite3.Connection, holes: list[tuple[str, int, int]]) -> list[Loss]:
    """Relabelled song is not stored in the order of time, so its passages' rows are counted instead."""
    losses, unexplained = [], sum(last - first + 1 for table, first, last in holes if table in LABEL_TABLES)
    query = f"SELECT row_count, {', '.join(Passage._fields)} FROM passages ORDER BY start_time"
    for row_count, *cells in database.execute(query).fetchall() if unexplained else ():
        if (missing := row_count - count_rows(database, passage := Passage(*cells))) > 0:
            span, cause = (passage.start_time, passage.end_time), "the rows of relabelled song were damaged"
            losses.append(Loss(passage.box, passage.bird, "records", *span, cause))
            unexplained -= missing
    others = {_loss(database, *hole) for hole in holes if unexplained > 0 or hole[0] not in LABEL_TABLES}
    return sorted(others) + losses
