"""Stored events or hours as CSV."""

import csv
import functools
import sqlite3
from pathlib import Path
from typing import TextIO

from songbox.errors import SongboxError
from songbox.grammar.periods import HOUR_S
from songbox.recordings.labels import text_cell
from songbox.store.database import TIME_COLUMNS, reading

USERS_TEXT = ("box", "bird", "label", "context", "detail", "sounds_like", "heard_as", "target", "pattern")
RENDITIONS = "(SELECT * FROM triggers UNION ALL SELECT *, 0, 'escape', NULL FROM escapes)"


def export(path: Path, table: str, bird: str | None, since: float, until: float, out: TextIO) -> int:
    """Write the rows with an onset from `since` to just before `until`, or the hours that overlap that."""
    with reading(path) as database:
        birds = _birds(database)
        if bird is not None and bird not in birds:
            known = ", ".join(map(repr, birds)) or "none"
            raise SongboxError(f"{path}: has nothing of the bird {bird!r}; its birds are {known}")
        chosen = birds if bird is None else [bird]
        rows_of, time = (RENDITIONS, "onset_time") if table == "renditions" else (table, TIME_COLUMNS[table])
        cursor = database.execute(
            f"SELECT * FROM {rows_of} WHERE bird IN ({', '.join('?' * len(chosen))}) "
            f"AND {time} {'>' if table == 'hours' else '>='} ? AND {time} < ? ORDER BY {time}",
            (*chosen, since - HOUR_S * (table == "hours"), until),
        )
        columns = [name for name, *_ in cursor.description]
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(columns)
        as_text, count = functools.cache(lambda cell: cell and text_cell(cell)), 0
        while rows := cursor.fetchmany(10_000):
            cells = zip(columns, zip(*rows, strict=True), strict=True)
            safe = [map(as_text, column) if name in USERS_TEXT else column for name, column in cells]
            writer.writerows(zip(*safe, strict=True))
            count += len(rows)
        return count


def _birds(database: sqlite3.Connection) -> list[str]:
    birds = [""]
    # Hopping from bird to bird along the index: DISTINCT would read all of it.
    while bird := database.execute("SELECT min(bird) FROM syllables WHERE bird > ?", birds[-1:]).fetchone()[
        0
    ]:
        birds.append(bird)
    return sorted({*birds[1:], *(bird for (bird,) in database.execute("SELECT DISTINCT bird FROM statuses"))})
