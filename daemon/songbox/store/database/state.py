"""What a box carries over from earlier runs."""

import json
import math
import sqlite3
from typing import NamedTuple

from songbox.events import ChangeEvent, PresentationEvent
from songbox.grammar.baseline import Baseline
from songbox.grammar.counts import Counts
from songbox.grammar.periods import HOUR_S, day_start
from songbox.grammar.windows import HOURS_KEPT_S
from songbox.song import SAMPLE_RATE
from songbox.store.database.baselines import latest_baseline, relabelling_times
from songbox.store.database.counts import CountsKey, CountsTable
from songbox.store.database.records import read_events


class StoredState(NamedTuple):
    minutes: dict[int, Counts]
    hours: dict[int, Counts]
    last_song_time: float | None
    baseline: Baseline | None
    last_change: ChangeEvent | None
    last_hour: int | None
    """The hour in which the last run ended. It is among `hours`, however long ago that was."""
    relabelling_time: float | None = None
    last_measure_change: ChangeEvent | None = None

    @classmethod
    def empty(cls) -> "StoredState":
        return cls({}, {}, None, None, None, None)


def read_stored_state(database: sqlite3.Connection, key: CountsKey, now: float) -> StoredState:
    latest = database.execute(
        "SELECT offset_time FROM bouts WHERE bird = ? AND NOT wrong_bird ORDER BY onset_time DESC LIMIT 1",
        [key.bird],
    ).fetchone()
    baseline = latest_baseline(database, key.bird, key.model)
    change, measure_change = (
        next(read_events(database, ChangeEvent, f"bird = ? AND {kind} ORDER BY rowid DESC", [key.bird]), None)
        for kind in ("measure ISNULL", "measure NOTNULL")
    )
    (last_hour,) = database.execute(
        "SELECT max(start_time) FROM hours WHERE (box, bird, model) = (?, ?, ?) AND start_time <= ?",
        (*key, now),
    ).fetchone()
    first_hour = min(now - HOURS_KEPT_S, last_hour or now)
    minutes = CountsTable(database, "minutes", key).read(now - HOUR_S, now, baseline)
    hours = CountsTable(database, "hours", key).read(first_hour, math.inf, baseline)
    relabelled = relabelling_times(database).get((key.bird, key.model))
    return StoredState(
        minutes, hours, latest and latest[0], baseline, change, last_hour, relabelled, measure_change
    )


def read_played_today(database: sqlite3.Connection, now: float) -> list[tuple[str, str, float]]:
    """Each box and bird that has had presentations today, with their seconds."""
    query = (
        f"SELECT box, bird, total(offset_sample - onset_sample) / {SAMPLE_RATE} FROM presentations "
        "WHERE bird IN (SELECT DISTINCT bird FROM presentations) AND onset_time >= ?1 "
        "AND onset_time < ?2 GROUP BY box, bird"
    )
    return database.execute(query, (day_start(now), now + HOUR_S)).fetchall()


def read_recent_presentations(database: sqlite3.Connection, bird: str, now: float) -> list[PresentationEvent]:
    """Those of today, and those of each playlist's latest repeat, in the order in which they were played."""
    rowids = []
    for (playlist,) in database.execute("SELECT DISTINCT playlist FROM presentations WHERE bird = ?", [bird]):
        query = "SELECT rowid, number, repeat FROM presentations WHERE (bird, playlist) = (?, ?)"
        latest_repeat = None
        for rowid, number, repeat in database.execute(f"{query} ORDER BY rowid DESC", (bird, playlist)):
            if repeat != (latest_repeat := latest_repeat or repeat):
                break
            rowids.append(rowid)
            if number == 1:
                break
    where = "(bird = ? AND onset_time >= ?) OR rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid"
    return list(read_events(database, PresentationEvent, where, (bird, day_start(now), json.dumps(rowids))))
