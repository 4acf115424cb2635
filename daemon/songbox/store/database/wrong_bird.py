"""Flags stored song as another bird's, and takes it out of the counts."""

import math
import sqlite3
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from songbox.grammar.bouts import is_bout_gap
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox.store.database.counts import PERIODS, recount_since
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


class _Run(NamedTuple):
    """Syllables without a pause, judged as the daemons before version 3 judged a stretch of sound."""

    onset_time: float
    is_stretch: bool
    fits_model: bool


def flag_earlier_alerts(database: sqlite3.Connection) -> None:
    """Before version 3, only the statuses told of the alert. Each came after the song that caused it."""
    statuses = database.execute(
        "SELECT box, bird, run, serial, time, state, sounds_like, latest_time "
        "FROM statuses JOIN runs USING (run) WHERE (run, box) IN "
        "(SELECT run, box FROM statuses WHERE sounds_like NOTNULL) ORDER BY run, box, serial"
    ).fetchall()
    for (box, bird, run), rows in groupby(statuses, lambda row: row[:3]):
        own, until = [row[3:] for row in rows], -math.inf
        for place, (serial, time, state, other, latest_time) in enumerate(own):
            if not other:
                continue
            since = time
            if not place or not own[place - 1][3]:
                since = max(until, _alert_start(_runs_before(database, box, run, 0, serial), time))
            until = math.inf
            if place + 1 < len(own):
                next_serial, until, _, next_other, _ = own[place + 1]
                if not next_other:  # The own bird's first stretch ended the alert.
                    runs = _runs_before(database, box, run, serial, next_serial)
                    until = next((each.onset_time for each in runs if each.is_stretch), until)
            heard_until = min(until, latest_time) if state in ("listening", "gap") else time
            for table in PERIODS:
                database.execute(
                    f"UPDATE {table} SET heard_s = max(0, heard_s - min(end_time, ?2) + max(start_time, ?1)) "
                    "WHERE end_time > ?1 AND start_time < ?2 AND (box, bird) = (?3, ?4)",
                    (since, heard_until, box, bird),
                )
            write_flag(database, WrongBirdFlag(box, bird, run, since, True, until))


def _alert_start(runs: Iterator[_Run], since: float) -> float:
    """Two stretches raised the alert. If the model missed one, the own bird's song comes sooner."""
    stretches = 0
    while stretches < 2 and (run := next(runs, None)) and not run.fits_model:
        since, stretches = run.onset_time, stretches + run.is_stretch
    return since


def _runs_before(database: sqlite3.Connection, box: str, run: str, after: int, before: int) -> Iterator[_Run]:
    """Yields the runs of a box's syllables between two serials, the latest first."""
    rows = database.execute(
        "SELECT onset_time, offset_time, label != ? AND confidence >= 0.9 FROM syllables "
        "WHERE run = ? AND box = ? AND serial > ? AND serial < ? ORDER BY serial DESC",
        (UNKNOWN, run, box, after, before),
    )
    row = rows.fetchone()
    while row:
        (onset, offset, confident), count = row, 1
        while (row := rows.fetchone()) and not is_bout_gap(row[1] * SAMPLE_RATE, onset * SAMPLE_RATE):
            onset, confident, count = row[0], confident + row[2], count + 1
        is_stretch = count >= 5 and offset - onset >= 0.5
        yield _Run(onset, is_stretch, is_stretch and confident >= 0.85 * count)
