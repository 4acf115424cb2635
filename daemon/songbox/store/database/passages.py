"""Replaces the stored labels of a passage of song, and keeps those that it replaces."""

import sqlite3
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import asdict

from songbox.acoustics.measures import Measures
from songbox.events import VERSION, BoutEvent, SyllableEvent, TrialKind
from songbox.grammar.bouts import bout_fields, split_bouts
from songbox.store.database.records import read_events
from songbox.store.database.schema import REPLACED_TABLES, insert

LABEL_TABLES = ("syllables", "bouts")
SLIP_S = 0.1  # A card's clock is corrected while a recording lasts.
# The index by bird finds the rows at once; `+run` keeps SQLite off the one by run.
OF_BOX = "bird = :bird AND box = :box AND +run = :run"
WITHIN = (
    f"{OF_BOX} AND onset_time BETWEEN :start_time - {SLIP_S} AND :end_time + {SLIP_S} "
    "AND (onset_sample + offset_sample) / 2 BETWEEN :start_sample AND :end_sample - 1"
)
"""An SQL condition that a row belongs to a passage."""
_LONGEST_S = "(SELECT end_time - start_time FROM passages ORDER BY end_time - start_time DESC LIMIT 1)"
_NEAR = (
    f"{OF_BOX} AND start_time BETWEEN :start_time - {_LONGEST_S} - {SLIP_S} AND :end_time + {SLIP_S} "
    f"AND end_time >= :start_time - {SLIP_S}"
)
_CONTAINS = f"{_NEAR} AND start_sample <= :start_sample AND end_sample >= :end_sample"
_IS_CONTAINED = f"{_NEAR} AND start_sample >= :start_sample AND end_sample <= :end_sample"
_OVERLAPS = f"{_NEAR} AND start_sample < :end_sample AND end_sample > :start_sample"


class Passage(NamedTuple):
    """A recording, or several that were cut within a bout. No stored bout crosses either of its ends.

    One passage lies within another if some of the recordings were missing in one relabelling.
    """

    box: str
    bird: str
    run: str
    recordings: str
    start_sample: int
    end_sample: int
    start_time: float
    end_time: float


def stored_passages(database: sqlite3.Connection, bird: str) -> dict[Passage, str]:
    """The passages that have been relabelled, in order, each with the model of its present rows."""
    query = f"SELECT model, {', '.join(Passage._fields)} FROM passages WHERE bird = ? ORDER BY start_time"
    return {Passage(*cells): model for model, *cells in database.execute(query, [bird])}


def restorable_passages(database: sqlite3.Connection, bird: str, model: str) -> list[Passage]:
    """Those that have another model's rows now, and that this model has labelled from start to end."""
    query = (
        f"SELECT 1 FROM replaced_syllables WHERE {WITHIN} AND model = :model "
        f"AND (serial > 0 OR seq IN (SELECT number FROM passages WHERE {_CONTAINS})) LIMIT 1"
    )
    return [
        passage
        for passage, present in stored_passages(database, bird).items()
        if present != model and database.execute(query, passage._asdict() | {"model": model}).fetchone()
    ]


def models_in(database: sqlite3.Connection, passage: Passage) -> set[str]:
    rows = database.execute(f"SELECT DISTINCT model FROM syllables WHERE {WITHIN}", passage._asdict())
    return {model for (model,) in rows}


def live_syllables(database: sqlite3.Connection, passage: Passage) -> list[SyllableEvent]:
    """The syllables that the daemon published, in order, whether or not they have been replaced."""
    where, values = f"{WITHIN} AND serial > 0", passage._asdict()
    tables = "syllables", REPLACED_TABLES["syllables"]
    rows = (row for table in tables for row in read_events(database, SyllableEvent, where, values, table))
    return sorted(rows, key=attrgetter("serial"))


def replace_labels(
    database: sqlite3.Connection,
    passage: Passage,
    model: str,
    syllables: Sequence[SyllableEvent],
    measures: Sequence[Measures] | None = None,
) -> None:
    """Stores these syllables and their bouts. They were never published, so their serials are negative."""
    values = passage._asdict() | {"model": model}
    for table in LABEL_TABLES:
        move_rows(database, table, REPLACED_TABLES[table], WITHIN, values)
        # A passage that has grown by a recording would otherwise hold this model's labels twice.
        database.execute(
            f"DELETE FROM {REPLACED_TABLES[table]} WHERE {WITHIN} AND model = :model AND serial < 0", values
        )
    own = VERSION, passage.box, passage.bird, passage.run
    query = f"SELECT onset_sample, offset_sample, trial FROM replaced_bouts WHERE {WITHIN} AND serial > 0"
    live = database.execute(query, values).fetchall()
    bouts = [
        BoutEvent(*own, 0, 0, **bout_fields(bout), wrong_bird=bout[0].wrong_bird, trial=_trial_of(bout, live))
        for bout in split_bouts(syllables)
    ]
    number = _number_of(database, passage)
    for table, events in zip(LABEL_TABLES, (syllables, bouts), strict=True):
        queries = (
            f"SELECT min(serial) FROM {each} WHERE run = ?" for each in (table, REPLACED_TABLES[table])
        )
        lowest = min(0, *(database.execute(query, [passage.run]).fetchone()[0] or 0 for query in queries))
        numbered = enumerate(events, lowest - len(events))
        if rows := [asdict(event) | {"seq": number, "serial": serial} for serial, event in numbered]:
            if table == "syllables" and measures:
                rows = [row | own._asdict() for row, own in zip(rows, measures, strict=True)]
            insert(database, table, rows)
    _record(database, passage, model)


def _trial_of(
    bout: Sequence[SyllableEvent], live: list[tuple[int, int, TrialKind | None]]
) -> TrialKind | None:
    """A bout is of the kind of the live bouts that it overlaps, if those agree."""
    kinds = {
        kind
        for onset, offset, kind in live
        if onset < bout[-1].offset_sample and offset > bout[0].onset_sample
    }
    return kinds.pop() if len(kinds) == 1 else None


def restore_labels(database: sqlite3.Connection, passage: Passage, model: str) -> None:
    """Puts back the rows that this model once gave."""
    values = passage._asdict() | {"model": model}
    for table in LABEL_TABLES:
        move_rows(database, table, REPLACED_TABLES[table], f"{WITHIN} AND model != :model", values)
        move_rows(database, REPLACED_TABLES[table], table, f"{WITHIN} AND model = :model", values)
    _record(database, passage, model)


def count_rows(database: sqlite3.Connection, passage: Passage) -> int:
    queries = (f"SELECT count(*) FROM {table} WHERE {WITHIN}" for table in LABEL_TABLES)
    return sum(database.execute(query, passage._asdict()).fetchone()[0] for query in queries)


def move_rows(
    database: sqlite3.Connection, source: str, target: str, where: str, values: dict[str, object]
) -> None:
    database.execute(f"INSERT OR REPLACE INTO {target} SELECT * FROM {source} WHERE {where}", values)
    database.execute(f"DELETE FROM {source} WHERE {where}", values)


def _number_of(database: sqlite3.Connection, passage: Passage) -> int:
    """Stores the passage if it is new. Its rows have this number as `seq`, which says how far they reach."""
    query = f"SELECT max(number) FROM passages WHERE {_CONTAINS} AND {_IS_CONTAINED}"
    (number,) = database.execute(query, passage._asdict()).fetchone()
    insert(database, "passages", [passage._asdict() | {"number": number, "model": "", "row_count": 0}])
    return int(database.execute("SELECT last_insert_rowid()").fetchone()[0])


def _record(database: sqlite3.Connection, passage: Passage, model: str) -> None:
    """Notes the passage's new rows, also in the passages that share some of them."""
    values = passage._asdict() | {"model": model}
    database.execute(f"UPDATE passages SET model = '' WHERE {_OVERLAPS} AND model != :model", values)
    database.execute(f"UPDATE passages SET model = :model WHERE {_IS_CONTAINED}", values)
    query = f"SELECT number, {', '.join(Passage._fields)} FROM passages WHERE {_OVERLAPS}"
    for number, *cells in database.execute(query, values).fetchall():
        row_count = count_rows(database, Passage(*cells))
        database.execute("UPDATE passages SET row_count = ? WHERE number = ?", (row_count, number))
