"""Stores a presentation before its sound is asked for, so that a crash cannot hide that it began."""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import asdict

from songbox.events import PresentationEvent
from songbox.store.database import schema


class OpenPresentation(NamedTuple):
    """A row with the outcome `playing` and a negative serial. It is deleted once it `is_over`."""

    event: PresentationEvent
    is_over: bool = False


def write_open(database: sqlite3.Connection, records: Iterable[OpenPresentation]) -> None:
    for event, is_over in records:
        if is_over:
            database.execute(
                "DELETE FROM presentations WHERE (run, serial) = (?, ?)", (event.run, event.serial)
            )
        else:
            schema.insert(database, "presentations", [asdict(event) | {"outcome": "playing"}])
