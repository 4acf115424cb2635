"""The tables that the Python functions return, and the two functions that read one from disk."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from songbox.acoustics.measures import Measures
from songbox.recordings.segments import read_segments
from songbox.store.database.damage import damage_notice
from songbox.store.database.losses import read_losses, summarise
from songbox.store.database.records import choose_birds, database_path, reading
from songbox.support.times import Time, time_range

log = logging.getLogger(__name__)

# Text is stored as objects, because NumPy's own strings have a fixed length.
LABEL_COLUMNS = {"onset_s": float, "offset_s": float, "label": object}
STORED_COLUMNS = {
    **dict.fromkeys(["bird", "box", "label"], object),
    **dict.fromkeys(["onset_time", "offset_time", "confidence"], float),
    "masked": bool,
    **dict.fromkeys(["heard_as", "trial", "model", "run"], object),
    **dict.fromkeys(["onset_sample", "offset_sample"], int),
    **dict.fromkeys(Measures._fields, float),
}


class Table(np.recarray[Any, Any]):
    """Rows with named columns: `table[0].label` is a cell, and `table.label` is a column.

    It is a NumPy record array and not a list, so that pandas finds the columns even when there is no row.
    Like a list, it is false when empty, and `==` compares whole tables.
    """

    def __bool__(self) -> bool:
        return self.size > 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | np.recarray) and self.tolist() == list(map(tuple, other))

    def __ne__(self, other: object) -> bool:
        return not self == other


def to_table(rows: Iterable[tuple[object, ...]], columns: Mapping[str, type]) -> Table:
    return np.fromiter(rows, list(columns.items())).view(Table)


def read_labels(path: Path | str, *, channel: int | None = None) -> Table:
    """Read a label file in any format, or the labels of the recording at `path`.

    Each row has `onset_s`, `offset_s` and `label`. `channel` counts from 1.
    """
    return to_table(read_segments(path, channel), LABEL_COLUMNS)


def read_syllables(
    source: Path | str, *, bird: str | None = None, since: Time = None, until: Time = None
) -> Table:
    """Read the syllables that a daemon stored, in time order, without those that were another bird's song.

    `source` is the daemon's config or its state folder. A time is text such as "yesterday" or
    "2026-03-28 14:30", a `date` or `datetime`, or Unix seconds. A date alone as `until` includes that day.
    """
    path, (start, end) = database_path(Path(source)), time_range(since, until)
    with reading(path) as database:
        birds = choose_birds(database, path, bird)
        # Equal strings are shared, as they would otherwise take most of the memory.
        database.text_factory = cache(database.text_factory)
        rows = database.execute(
            f"SELECT {', '.join(STORED_COLUMNS)} FROM syllables "
            f"WHERE bird IN ({', '.join('?' * len(birds))}) "
            "AND onset_time >= ? AND onset_time < ? AND NOT wrong_bird ORDER BY onset_time",
            [*birds, start, end],
        )
        table = to_table(rows, STORED_COLUMNS)
        losses = read_losses(database, bird, start, end)
    for warning in filter(None, [losses and summarise(losses), damage_notice(path)]):
        log.warning("%s", warning)
    return table
