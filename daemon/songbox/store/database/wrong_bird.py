"""Flags stored song as another bird's, and takes it out of the counts."""

import math
import sqlite3
from itertools import zip_longest
from typing import NamedTuple

from songbox.store.database.counts import recount_since
from songbox.store.database.schema import SONG_TABLES
from songbox.store.database.songs import LONGEST_BOUT_S


class WrongBirdFlag(NamedTuple):
    """Whether the song that a run has stored for a box, from a time on, is another bird's."""

    box: str
    bird: str
    run: str
    since_time: float
    is_wrong: bool
    until_time: float = math.inf


def write_flag(database: sqlite3.Connection, flag: WrongBirdFlag) -> None:
    box, bird, run, since, is_wrong, until = flag
    # The index by bird finds the rows at once; `+run` keeps SQLite off the one by run.
    where = "bird = ? AND box = ? AND +run = ? AND onset_time >= ? AND onset_time < ?"
    query = f"SELECT min(onset_time) FROM bouts WHERE {where} AND offset_time > ?"
    (onset,) = database.execute(query, (bird, box, run, since - LONGEST_BOUT_S, since, since)).fetchone()
    since = onset or since  # A bout is flagged whole.
    values = is_wrong, bird, box, run, since, until
    for table in SONG_TABLES:
        database.execute(f"UPDATE {table} SET wrong_bird = ? WHERE {where}", values)
    recount_since(database, box, bird, since, until)


def flag_earlier_alerts(database: sqlite3.Connection) -> None:
    """Before version 3, only the statuses said when a box had the alert."""
    statuses = database.execute(
        "SELECT box, bird, run, time, sounds_like FROM statuses WHERE (run, box) IN "
        "(SELECT run, box FROM statuses WHERE sounds_like NOTNULL) ORDER BY run, box, serial"
    ).fetchall()
    for (box, bird, run, since, other), after in zip_longest(statuses, statuses[1:]):
        if other:
            until = after[3] if after and after[:3] == (box, bird, run) else math.inf
            write_flag(database, WrongBirdFlag(box, bird, run, since, True, until))
