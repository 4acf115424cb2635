"""Stores and reads the acoustic measures of syllables, and of the sounds in a box without a model."""

import math
import sqlite3
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.measures import Measures
from songbox.song import UNKNOWN

# Text is stored as objects, because NumPy's own strings have a fixed length.
COLUMNS = {
    **dict.fromkeys(["box", "run", "model", "label", "trial"], object),
    "masked": bool,
    **dict.fromkeys(["onset_sample", "offset_sample"], int),
    **dict.fromkeys(["onset_time", "offset_time", *Measures._fields], float),
}
SOUND_CELLS = {"model": "''", "label": f"'{UNKNOWN}'", "trial": "NULL", "masked": "0"}


class SyllableMeasures(NamedTuple):
    """These follow their syllable, which is queued first and never waits for them."""

    run: str
    serial: int
    measures: Measures


class MeasuredSound(NamedTuple):
    """`serial` counts a run's sounds, apart from its events."""

    box: str
    bird: str
    run: str
    serial: int
    onset_sample: int
    offset_sample: int
    onset_time: float
    offset_time: float
    measures: Measures


def join_measures(rows: list[dict[str, Any]], records: Sequence[SyllableMeasures]) -> list[SyllableMeasures]:
    """Adds the measures to these new rows of syllables, and returns those whose rows were stored earlier."""
    waiting, unknown = {record[:2]: record.measures for record in records}, Measures()
    for row in rows:
        row.update(zip(Measures._fields, waiting.pop((row["run"], row["serial"]), unknown), strict=True))
    return [SyllableMeasures(*place, measures) for place, measures in waiting.items()]


def write_measures(database: sqlite3.Connection, records: Sequence[SyllableMeasures]) -> None:
    cells = ", ".join(f"{name} = ?" for name in Measures._fields)
    database.executemany(
        f"UPDATE syllables SET {cells} WHERE run = ? AND serial = ?",
        [(*measures, run, serial) for run, serial, measures in records],
    )


def write_sounds(database: sqlite3.Connection, sounds: Sequence[MeasuredSound]) -> None:
    columns = [*MeasuredSound._fields[:-1], *Measures._fields]
    database.executemany(
        f"INSERT OR REPLACE INTO sounds ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})",
        [(*sound[:-1], *sound.measures) for sound in sounds],
    )


def read_measures(
    database: sqlite3.Connection,
    bird: str,
    since: float = -math.inf,
    until: float = math.inf,
    table: Literal["syllables", "sounds"] = "syllables",
) -> NDArray[np.void]:
    """A record array with `COLUMNS`, in time order, without another bird's song.

    A measure that is not known is NaN. A sound has the label `?`, and an empty `model`.
    """
    cells = [SOUND_CELLS.get(name, name) if table == "sounds" else name for name in COLUMNS]
    decode = database.text_factory
    database.text_factory = cache(decode)  # Equal strings would otherwise take most of the memory.
    try:
        rows = database.execute(
            f"SELECT {', '.join(cells)} FROM {table} "
            "WHERE bird = ? AND onset_time >= ? AND onset_time < ? AND NOT wrong_bird ORDER BY onset_time",
            (bird, since, until),
        )
        return np.fromiter(rows, list(COLUMNS.items()))
    finally:
        database.text_factory = decode
