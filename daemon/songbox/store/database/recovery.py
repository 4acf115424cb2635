"""Completes the record of a run that was killed, or that could not store its end."""

import sqlite3
from collections.abc import Iterator, Mapping
from itertools import count, takewhile
from typing import Any

from msgspec.structs import replace

from songbox.events import VERSION, BoutEvent, PresentationEvent, StatusEvent, SyllableEvent
from songbox.grammar.bouts import BoutFinder, bout_fields, song_of
from songbox.grammar.counts import count_songs
from songbox.grammar.periods import minute_start
from songbox.song import SAMPLE_RATE
from songbox.store.database.baselines import latest_baseline
from songbox.store.database.counts import CountsIncrement, CountsKey
from songbox.store.database.losses import Loss
from songbox.store.database.presentations import OpenPresentation
from songbox.store.database.records import TABLES, Record, read_events, write
from songbox.store.database.songs import LONGEST_BOUT_S

# This is later than all that a killed run published, so that a resuming subscriber asks for it.
RECOVERED_SERIAL = 2**40
CAUSE = "the daemon was killed, crashed, or was stopped while it could not write to its disk"


def recover(database: sqlite3.Connection, own_run: str, unfinished: Mapping[str, float], now: float) -> None:
    """`unfinished` has the start times of the runs that the state folder knows to be incomplete."""
    records: list[Record] = []
    latest_times = dict(database.execute("SELECT run, latest_time FROM runs ORDER BY number"))
    lost_since = {run: max(start, latest_times.get(run, 0)) for run, start in unfinished.items()}
    if (run := next(reversed(latest_times), own_run)) != own_run:
        if not latest_times[run]:
            _extend_losses(database, next(filter(None, reversed(latest_times.values())), 0), now)
        queries = (f"SELECT max(serial) FROM {table} WHERE run = ?" for table in TABLES.values())
        last_serials = (database.execute(query, [run]).fetchone()[0] or 0 for query in queries)
        serials = count(max(RECOVERED_SERIAL, *last_serials) + 1)
        records += _interrupted_presentations(database, run, serials)
        statuses = _boxes_left_running(database, run)
        times = [min(stored_until(database, status, latest_times[run]), now) for status in statuses]
        for status, since in zip(statuses, times, strict=True):
            lost_since[run] = max(times)
            records += _interrupted_bout(database, status, latest_times[run], serials)
            records += _gap(database, status, since, now, serials)
            if since < lost_since[run]:
                records.append(Loss(status.box, status.bird, "records", since, lost_since[run], CAUSE))
    # These are about all boxes, as the run may have had boxes and birds of which nothing was stored.
    records += [Loss(None, None, "records", min(since, now), now, CAUSE) for since in lost_since.values()]
    write(database, records)


def _extend_losses(database: sqlite3.Connection, latest_time: float, now: float) -> None:
    """The last start failed before it stored an event, so the losses that it ended went on until now."""
    values = {"latest": latest_time, "now": now, "cause": CAUSE}
    samples = f"round((:now - time) * {SAMPLE_RATE})"
    with database:
        database.execute(
            "UPDATE losses SET end_time = :now "
            "WHERE cause = :cause AND box ISNULL AND end_time BETWEEN :latest AND :now",
            values,
        )
        database.execute(
            f"UPDATE statuses SET time = :now, sample = sample + {samples}, "
            f"lost_samples = lost_samples + (state = 'gap') * {samples} "
            "WHERE detail = :cause AND time BETWEEN :latest AND :now",
            values,
        )


def _boxes_left_running(database: sqlite3.Connection, run: str) -> list[StatusEvent]:
    """Returns the last status of each box that was running."""
    where = "run = ?1 AND serial IN (SELECT max(serial) FROM statuses WHERE run = ?1 GROUP BY box)"
    statuses = read_events(database, StatusEvent, where, [run])
    return [status for status in statuses if status.state not in ("ended", "stopped")]


def _interrupted_presentations(
    database: sqlite3.Connection, run: str, serials: Iterator[int]
) -> list[Record]:
    """It is not known when such a sound broke off, so it keeps the end that it would have had."""
    records: list[Record] = []
    for row in list(read_events(database, PresentationEvent, "run = ? AND serial < 0", [run])):
        query = "SELECT max(seq) FROM presentations WHERE run = ? AND box = ?"
        (seq,) = database.execute(query, (run, row.box)).fetchone()
        event = replace(row, seq=seq + 1, serial=next(serials), outcome="interrupted")
        records += [event, OpenPresentation(row, is_over=True)]
    return records


def _interrupted_bout(
    database: sqlite3.Connection, status: StatusEvent, latest_time: float, serials: Iterator[int]
) -> list[Record]:
    """Returns the stored part of the bout that was in progress, with its counts."""
    box, bird, run = status.box, status.bird, status.run
    # The index by bird finds the last minutes at once; `+run` keeps SQLite off the one by run.
    # Only what follows the status counts, as a reload may have begun the samples again.
    where = "bird = ? AND onset_time > ? AND box = ? AND +run = ? AND serial > ?"
    values: tuple[Any, ...] = (bird, latest_time - LONGEST_BOUT_S, box, run, status.serial)
    (counted,) = database.execute(f"SELECT max(offset_sample) FROM bouts WHERE {where}", values).fetchone()
    finder = BoutFinder[SyllableEvent]()
    where += " AND onset_sample >= ? ORDER BY serial"
    for syllable in read_events(database, SyllableEvent, where, (*values, counted or 0)):
        finder.add(syllable)
    if not (bout := finder.end()):
        return []
    query = "SELECT seq FROM {} WHERE run = ? AND box = ? AND serial > 0 ORDER BY serial DESC LIMIT 1"
    latest = (database.execute(query.format(table), (run, box)) for table in ("bouts", "replaced_bouts"))
    (seq,) = max(rows.fetchone() or (0,) for rows in latest)
    fields: dict[str, Any] = bout_fields(bout) | {"wrong_bird": bout[-1].wrong_bird}
    event = BoutEvent(VERSION, box, bird, run, seq + 1, next(serials), **fields)
    key, baseline = CountsKey(box, bird, event.model), latest_baseline(database, bird, event.model)
    minutes = count_songs(baseline, [] if event.wrong_bird else [song_of(bout)], minute_start)
    return [event, *(CountsIncrement(key, minute, counts, baseline) for minute, counts in minutes.items())]


def stored_until(database: sqlite3.Connection, status: StatusEvent, latest_time: float) -> float:
    """A silent box stores no events, only its `heard_s`."""
    if status.state == "lost":
        return status.time
    query = "SELECT max(start_time + heard_s) FROM minutes WHERE (box, bird) = (?, ?) AND heard_s"
    (heard_until,) = database.execute(query, (status.box, status.bird)).fetchone()
    return max(latest_time, float(heard_until or 0))


def _gap(
    database: sqlite3.Connection, last: StatusEvent, since: float, now: float, serials: Iterator[int]
) -> list[Record]:
    """The box's stream ends with a gap that lasts until now."""
    sample = last.sample + max(0, round((now - last.time) * SAMPLE_RATE))

    def status(state: str, lost_samples: int) -> StatusEvent:
        # The run published statuses that it did not store, and a subscriber skips a `seq` that it has seen.
        serial = next(serials)
        event = replace(last, seq=serial, serial=serial, time=now, sample=sample)
        return replace(event, state=state, detail=CAUSE, lost_samples=lost_samples)

    gap, stopped = status("gap", round((now - since) * SAMPLE_RATE)), status("stopped", 0)
    records: list[Record] = [gap, stopped]
    if "song_not_saved" in last.alerts:  # Song was waiting in memory.
        query = "SELECT time, alerts FROM statuses WHERE run = ? AND box = ? ORDER BY serial DESC"
        statuses = database.execute(query, (last.run, last.box))
        start = min(time for time, _ in takewhile(lambda row: '"song_not_saved":' in row[1], statuses))
        records.append(Loss(last.box, last.bird, "song", min(start, since), since, CAUSE))
    return records
