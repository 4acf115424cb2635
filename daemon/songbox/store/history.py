"""What a box carries over from earlier runs."""

import math
import sqlite3
from typing import NamedTuple

from songbox.events import VERSION, BoutEvent, ChangeEvent, SyllableEvent
from songbox.grammar.baseline import Baseline
from songbox.grammar.bouts import BoutFinder, describe
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, minute_start
from songbox.grammar.songs import song_of
from songbox.grammar.windows import REMEMBERED_S
from songbox.store.baselines import latest_baseline
from songbox.store.database import TABLES, Increment, Record, Subject, read_counts, read_events, write
from songbox.store.songs import LONGEST_BOUT_S

# Later than all that a killed run published, stored or not, so that a resuming subscriber asks for it.
RECOVERED_SERIAL = 2**40


class History(NamedTuple):
    minutes: dict[int, Counts]
    hours: dict[int, Counts]
    last_song_time: float | None
    baseline: Baseline | None
    last_change: ChangeEvent | None
    last_hour: int | None
    """The hour in which the last run ended. It is among `hours`, however long ago that was."""

    @classmethod
    def empty(cls) -> "History":
        return cls({}, {}, None, None, None, None)


def read_history(database: sqlite3.Connection, subject: Subject, now: float) -> History:
    latest = database.execute(
        "SELECT offset_time FROM bouts WHERE bird = ? ORDER BY onset_time DESC LIMIT 1", [subject.bird]
    ).fetchone()
    baseline = latest_baseline(database, subject.bird, subject.model)
    changes = read_events(database, ChangeEvent, "bird = ? ORDER BY rowid DESC LIMIT 1", [subject.bird])
    (last_hour,) = database.execute(
        "SELECT max(start_time) FROM hours WHERE (box, bird, model) = (?, ?, ?) AND start_time <= ?",
        (*subject, now),
    ).fetchone()
    return History(
        read_counts(database, "minutes", subject, baseline, now - HOUR_S, now),
        read_counts(
            database, "hours", subject, baseline, min(now - REMEMBERED_S, last_hour or now), math.inf
        ),
        latest and latest[0],
        baseline,
        next(changes, None),
        last_hour,
    )


def count_interrupted_bouts(database: sqlite3.Connection) -> None:
    """If the last run was killed during a bout, store and count what it had heard of that bout."""
    last = database.execute("SELECT run, latest_time FROM runs ORDER BY number DESC LIMIT 1").fetchone()
    if not last:
        return
    run, latest_time = last
    serial = max(
        database.execute(f"SELECT max(serial) FROM {table} WHERE run = ?", [run]).fetchone()[0] or 0
        for table in TABLES.values()
    )
    serial = max(serial, RECOVERED_SERIAL)
    records: list[Record] = []
    for box, bird, break_sample in _boxes_left_listening(database, run):
        # The index by bird finds the last minutes at once; `+run` keeps SQLite off the one by run.
        where = "bird = ? AND onset_time > ? AND box = ? AND +run = ?"
        values = (bird, latest_time - LONGEST_BOUT_S, box, run)
        query = f"SELECT max(offset_sample) FROM bouts WHERE {where}"
        counted = max(break_sample, database.execute(query, values).fetchone()[0] or 0)
        finder = BoutFinder()
        where += " AND onset_sample >= ? ORDER BY serial"
        for syllable in read_events(database, SyllableEvent, where, (*values, counted)):
            finder.add(syllable)
        if bout := finder.end():
            serial += 1
            query = "SELECT seq FROM bouts WHERE run = ? AND box = ? ORDER BY serial DESC LIMIT 1"
            (seq,) = database.execute(query, (run, box)).fetchone() or (0,)
            records.append(BoutEvent(VERSION, box, bird, run, seq + 1, serial, **describe(bout)))
            subject = Subject(box, bird, bout[0].model)
            baseline = latest_baseline(database, bird, subject.model)
            minutes = count_songs(baseline, [song_of(bout)], minute_start)
            records += [Increment(subject, minute, counts, baseline) for minute, counts in minutes.items()]
    write(database, records)


def _boxes_left_listening(database: sqlite3.Connection, run: str) -> list[tuple[str, str, int]]:
    """Each with its bird, and the sample of the latest break in its audio."""
    query = "SELECT box, bird, sample, state, max(serial) FROM statuses WHERE run = ? GROUP BY box"
    return [row[:3] for row in database.execute(query, [run]) if row[3] in ("listening", "gap")]
