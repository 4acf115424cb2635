"""Brings a database of any earlier version to the present one."""

import sqlite3
from contextlib import closing
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

from songbox.errors import SongboxError

STEPS = ("schema.sql", "schema_2.sql", "schema_3.sql")
"""Step n leads from version n to n + 1. A released step never changes, and a later one removes nothing."""
SCHEMA_VERSION = len(STEPS)
TIME_COLUMNS = {
    "syllables": "onset_time",
    "bouts": "onset_time",
    "statuses": "time",
    "changes": "time",
    "triggers": "onset_time",
    "escapes": "onset_time",
    "hours": "start_time",
    "losses": "start_time",
}


def connect(uri: str, **options: Any) -> sqlite3.Connection:
    database: sqlite3.Connection = sqlite3.connect(uri, uri=True, **options)
    database.text_factory = partial(str, errors="replace")  # one flipped bit must not hide the other rows
    return database


def read_only_uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro"


def version_of(database: sqlite3.Connection, path: Path, oldest: int) -> int:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if not oldest <= version <= SCHEMA_VERSION:
        database.close()
        raise SongboxError(
            f"`state_dir`: {path} has schema version {version}, and this songbox reads up to "
            f"{SCHEMA_VERSION}; upgrade songbox, or choose another folder"
        )
    return int(version)


def upgrade(database: sqlite3.Connection, version: int) -> None:
    """Run the missing steps in one transaction, which the caller commits."""
    if steps := [resources.files(__package__).joinpath(name).read_text("utf-8") for name in STEPS[version:]]:
        database.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {SCHEMA_VERSION};")


def view_as_upgraded(database: sqlite3.Connection) -> None:
    """Let a reader see the tables that an upgrade would give. The file itself is left as it is."""
    with closing(sqlite3.connect(":memory:")) as newest:
        upgrade(newest, 0)
        for (table,) in newest.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = "SELECT name, coalesce(dflt_value, 'NULL') FROM pragma_table_info(?)"
            wanted, present = (dict(each.execute(columns, [table])) for each in (newest, database))
            if wanted.keys() != present.keys():
                cells = (name if name in present else f"{value} AS {name}" for name, value in wanted.items())
                source = f"FROM main.{table}" if present else "WHERE 0"
                database.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(cells)} {source}")
