"""The record of the times for which the stored data is incomplete."""

import sqlite3
import time
from typing import Literal, NamedTuple

from songbox.store.database.schema import check_times


class Loss(NamedTuple):
    """Input, database rows or recordings were lost. `box` and `bird` are None if that concerns every box."""

    box: str | None
    bird: str | None
    what: Literal["audio", "records", "song"]
    start_time: float
    end_time: float
    cause: str

    @property
    def message(self) -> str:
        start, end = (time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at)) for at in self[3:5])
        span = f"from {start} to {end}" if self.start_time else f"until {end}"
        return f"{self.what} {span} {'are' if self.what == 'records' else 'is'} missing: {self.cause}"


class DismissedLoss(NamedTuple):
    """Someone has seen the alert about this loss, so no later run raises it again."""

    loss: Loss


def write_losses(database: sqlite3.Connection, losses: list[Loss], table: str = "losses") -> None:
    database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", losses)


def read_losses(database: sqlite3.Connection, bird: str | None, since: float, until: float) -> list[Loss]:
    """The losses that overlap a time range, of one bird or of all."""
    query = "SELECT * FROM losses WHERE coalesce(bird = ?, 1) AND end_time > ? AND start_time < ?"
    losses = [Loss(*row) for row in database.execute(f"{query} ORDER BY start_time", (bird, since, until))]
    for loss in losses:
        check_times(loss.start_time, loss.end_time)
    return losses


def summarise(losses: list[Loss]) -> str:
    longest = max(losses, key=lambda loss: loss.end_time - loss.start_time)
    others = f"; `songbox export --what losses` lists all {len(losses)} losses" if len(losses) > 1 else ""
    return f"the data is incomplete: {longest.message}{others}"
