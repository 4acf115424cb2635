"""Inserts rows whose lists and counts are JSON."""

import sqlite3
from typing import Any

import msgspec

JSON_COLUMNS = (
    "labels", "masked_places", "alerts", "syllables", "transitions", "contexts", "figures",
    "pitch_window_ms", "pitch_range_hz", "settings",
)  # fmt: skip


def insert(database: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = [column for column in rows[0] if column != "version"]
    for column in set(columns).intersection(JSON_COLUMNS):
        for row in rows:
            row[column] = None if row[column] is None else msgspec.json.encode(row[column]).decode()
    values = ", ".join(f":{column}" for column in columns)
    database.executemany(f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({values})", rows)
