"""The database's tables, and the upgrade to them from each earlier version."""

import re
import sqlite3
from contextlib import closing
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import msgspec

from songbox.errors import SongboxError

STEPS = ("schema.sql", "schema_2.sql", "schema_3.sql")
"""Step n leads from version n to n + 1. A released step never changes, and a later one removes nothing."""
SCHEMA_VERSION = len(STEPS)
REPLACED_TABLES = {table: f"replaced_{table}" for table in ("syllables", "bouts", "changes")}
"""These keep the rows that a relabelling has taken out of each table."""
SONG_TABLES = ("syllables", "bouts", "triggers", "escapes", "sounds", "replaced_syllables", "replaced_bouts")
"""These are the large tables. Each has the column `wrong_bird`, and an index by bird and onset."""
INDEXED_TABLES = (*SONG_TABLES, "pulses", "presentations")
"""These have that index."""
DERIVED_TABLES = (
    "runs",
    "hours",
    "minutes",
    "baselines",
    "detectors",
    "dismissed_losses",
    "passages",
    "relabellings",
)
"""Damage to these is no loss: their content is worked out again, or at worst an alert comes back."""
TIME_COLUMNS = dict.fromkeys(INDEXED_TABLES, "onset_time")
TIME_COLUMNS |= {"statuses": "time", "changes": "time", "hours": "start_time", "losses": "start_time"}
TIME_COLUMNS |= {"replaced_changes": "time", "thresholds": "time"}
MAX_TIME = 1e10  # A stored time that is further from 1970 than this is damaged.
JSON_COLUMNS = (
    "labels", "masked_places", "alerts", "syllables", "transitions", "contexts", "figures",
    "pitch_window_ms", "pitch_range_hz", "settings",
)  # fmt: skip


def uri_of(path: Path, mode: str) -> str:
    # SQLite takes no host name in a URI. It reads a Windows share, \\host\share, as the path //host/share.
    return re.sub("^file://(?!/)", "file:////", path.absolute().as_uri()) + f"?mode={mode}"


def connect(path: Path, mode: str = "rwc", **options: Any) -> sqlite3.Connection:
    database: sqlite3.Connection = sqlite3.connect(uri_of(path, mode), uri=True, **options)
    database.text_factory = partial(str, errors="replace")  # One flipped bit must not hide the other rows.
    return database


def insert(database: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = [column for column in rows[0] if column != "version"]
    for column in set(columns).intersection(JSON_COLUMNS):
        for row in rows:
            row[column] = None if row[column] is None else msgspec.json.encode(row[column]).decode()
    values = ", ".join(f":{column}" for column in columns)
    database.executemany(f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({values})", rows)


def table_names(database: sqlite3.Connection) -> list[str]:
    return [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]


def column_defaults(database: sqlite3.Connection, table: str, schema: str = "main") -> dict[str, str]:
    query = "SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?, ?)"
    return dict(database.execute(query, (table, schema)))


def check_times(*times: float) -> None:
    if not max(map(abs, times)) < MAX_TIME:
        raise ValueError("a stored time is impossible")


def version_of(database: sqlite3.Connection, path: Path, oldest: int) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if not oldest <= version <= SCHEMA_VERSION:
        raise SongboxError(
            f"`state_dir`: {path} has schema version {version}, and this songbox reads up to "
            f"{SCHEMA_VERSION}; upgrade songbox, or choose another folder"
        )
    return int(version)


def upgrade(database: sqlite3.Connection, version: int) -> None:
    """Runs the missing steps in one transaction, which the caller commits."""
    if steps := [resources.files(__package__).joinpath(name).read_text("utf-8") for name in STEPS[version:]]:
        database.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {SCHEMA_VERSION};")


def view_as_upgraded(database: sqlite3.Connection) -> None:
    """Shows a reader the tables that an upgrade would give, and leaves the file as it is."""
    with closing(sqlite3.connect(":memory:")) as newest:
        upgrade(newest, 0)
        for table in table_names(newest):
            wanted, present = column_defaults(newest, table), column_defaults(database, table)
            if wanted.keys() != present.keys():
                cells = (name if name in present else f"{value} AS {name}" for name, value in wanted.items())
                source = f"FROM main.{table}" if present else "WHERE 0"
                query = f"SELECT {', '.join(cells)} {source}"
                if table == "losses":  # The upgrade makes its first rows in the same way.
                    query += (
                        " UNION ALL SELECT box, bird, 'audio', time - lost_samples / 32000.0, time, detail "
                        "FROM main.statuses WHERE lost_samples > 0"
                    )
                # A view has no rowid to sort by, so only what may be large is not copied.
                is_large = table in ("statuses", "losses") or (present and table in SONG_TABLES)
                database.execute(f"CREATE TEMP {'VIEW' if is_large else 'TABLE'} {table} AS {query}")
