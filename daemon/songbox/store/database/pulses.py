"""Reads the stored sync pulses, and the gaps between them."""

import sqlite3
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.events import Direction


class RunPulses(NamedTuple):
    """In the order in which they were stored."""

    run: str
    samples: NDArray[np.float64]
    times: NDArray[np.float64]


def pulse_series(database: sqlite3.Connection) -> dict[tuple[str, Direction], list[str]]:
    """For each box and direction, the runs that have pulses, the earliest first."""
    series: dict[tuple[str, Direction], list[str]] = {}
    query = "SELECT box, direction, run FROM pulses GROUP BY box, direction, run ORDER BY min(rowid)"
    for box, direction, run in database.execute(query):
        series.setdefault((box, direction), []).append(run)
    return series


def read_pulses(
    database: sqlite3.Connection,
    box: str,
    direction: Direction,
    run: str,
    since: float,
    until: float,
    only_exact: bool,
) -> RunPulses:
    rows = database.execute(
        "SELECT onset_sample, onset_time FROM pulses WHERE box = ? AND direction = ? AND run = ? "
        "AND onset_time >= ? AND onset_time < ? AND exact >= ? ORDER BY serial",
        (box, direction, run, since, until, only_exact),
    )
    return RunPulses(run, *np.fromiter(chain.from_iterable(rows), np.float64).reshape(-1, 2).T)


def has_inexact_pulses(database: sqlite3.Connection) -> bool:
    return bool(database.execute("SELECT 1 FROM pulses WHERE NOT exact").fetchone())


def read_gaps(database: sqlite3.Connection, box: str, run: str, since: float, until: float) -> list[range]:
    """The samples that were not heard, in the gaps that ended within these times."""
    rows = database.execute(
        "SELECT sample - lost_samples, sample FROM statuses "
        "WHERE run = ? AND box = ? AND lost_samples > 0 AND time BETWEEN ? AND ?",
        (run, box, since, until),
    )
    return [range(start, stop) for start, stop in rows]
