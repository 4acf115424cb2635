"""The counts of song by the hour and by the minute."""

import logging
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from songbox.events import Repeats
from songbox.grammar.baseline import Baseline
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, hour_start, minute_start
from songbox.store.database.baselines import baseline_by_id
from songbox.store.database.bouts import LONGEST_BOUT_S, counted_songs
from songbox.store.database.rows import insert

DAMAGED = "damaged"  # in place of a row's baseline. It matches none, so the row is counted again.
PERIODS = {"hours": (HOUR_S, hour_start), "minutes": (60, minute_start)}

log = logging.getLogger(__name__)


class CountsKey(NamedTuple):
    """Whose counts these are. Counts under different birds or models are never added up."""

    box: str
    bird: str
    model: str


class Increment(NamedTuple):
    """Counts to add to a minute and to its hour. Only ever adding means that no restart overwrites one."""

    subject: CountsKey
    minute: int
    counts: Counts
    baseline: Baseline | None = None


class _Runs(msgspec.Struct):
    """The part of the stored figures that is a count."""

    repeats: list[Repeats]


def write_increments(database: sqlite3.Connection, increments: Sequence[Increment]) -> None:
    for table in PERIODS:
        _add_up(database, table, increments)
    database.executemany(
        "DELETE FROM minutes WHERE (box, bird, model) = (?, ?, ?) AND start_time < ?",
        {(*each.subject, each.minute - HOUR_S) for each in increments},
    )


def recount_since(database: sqlite3.Connection, box: str, bird: str, since: float, until: float) -> None:
    """Count a box's rows in a time range again, from its stored bouts."""
    for table in PERIODS:
        rows = database.execute(
            f"SELECT model, start_time, baseline, heard_s FROM {table} "
            "WHERE (box, bird) = (?, ?) AND end_time > ? AND start_time < ?",
            (box, bird, since, until),
        ).fetchall()
        for model, start, baseline, heard_s in rows:
            under = baseline_by_id(database, baseline)
            row = Increment(CountsKey(box, bird, model), start, Counts(heard_s=heard_s), under)
            _write_row(database, table, row._replace(counts=_recount(database, table, row)))


def read_counts(
    database: sqlite3.Connection,
    table: str,
    subject: CountsKey,
    baseline: Baseline | None,
    first: float,
    last: float,
) -> dict[int, Counts]:
    """The hours or minutes that start in this range, by their start, under this baseline."""
    rows = _read_rows(database, table, subject, first, last)
    return {
        start: counts
        if under == (baseline and baseline.id)
        else _recount(database, table, Increment(subject, start, counts, baseline))
        for start, (under, counts) in rows.items()
    }


def _read_rows(
    database: sqlite3.Connection, table: str, subject: CountsKey, first: float, last: float
) -> dict[int, tuple[str | None, Counts]]:
    """Each row's counts, with the baseline that they are under."""
    rows = database.execute(
        f"SELECT start_time, baseline, bouts, contexts, figures, heard_s FROM {table} "
        "WHERE (box, bird, model) = (?, ?, ?) AND start_time BETWEEN ? AND ?",
        (*subject, first, last),
    )
    found = {}
    for start, baseline, bouts, contexts, figures, heard_s in rows:
        try:
            runs = {each.label: each.lengths for each in msgspec.json.decode(figures, type=_Runs).repeats}
            following = msgspec.json.decode(contexts, type=dict[str, dict[str, int]])
            found[start] = baseline, Counts(bouts, following, runs, heard_s)
        except (msgspec.DecodeError, TypeError):
            log.warning("a row of `%s` for %s is damaged, so its song is counted again", table, subject.bird)
            found[start] = DAMAGED, Counts(heard_s=heard_s)
    return found


def _recount(database: sqlite3.Connection, table: str, row: Increment) -> Counts:
    """The row's song counted again from the stored bouts, under its baseline."""
    (length_s, period_of), ((box, bird, model), start, counts, baseline) = PERIODS[table], row
    songs = counted_songs(database, bird, model, start - LONGEST_BOUT_S, start + length_s, box)
    own = (song for song in songs if song.onsets_s[-1] >= start)
    return count_songs(baseline, own, period_of).get(start, Counts()).add(Counts(heard_s=counts.heard_s))


def _add_up(database: sqlite3.Connection, table: str, increments: Sequence[Increment]) -> None:
    _, period_of = PERIODS[table]
    by_row: dict[tuple[CountsKey, int], list[Increment]] = {}
    for each in increments:
        by_row.setdefault((each.subject, period_of(each.minute)), []).append(each)
    for (subject, start), own in by_row.items():
        trees, baseline = {each.baseline and each.baseline.id for each in own}, own[-1].baseline
        total = Counts()
        for under, stored in _read_rows(database, table, subject, start, start).values():
            trees.add(under)
            total = stored
        for each in own:
            total.add(each.counts)
        if len(trees) > 1:  # counts under different trees do not add up
            total = _recount(database, table, Increment(subject, start, total, baseline))
        _write_row(database, table, Increment(subject, start, total, baseline))


def _write_row(database: sqlite3.Connection, table: str, row: Increment) -> None:
    subject, start, counts, baseline = row
    span = {"start_time": start, "end_time": start + PERIODS[table][0]}
    insert(database, table, [subject._asdict() | span | counts.summary(baseline)])
