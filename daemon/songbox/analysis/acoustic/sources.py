"""Reads measured song from the daemon's state, from a table of measures, or from recordings' segments."""

import math
import sqlite3
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.measures import Measures
from songbox.analysis.acoustic import targets
from songbox.analysis.acoustic.arrays import encode, encode_rows
from songbox.analysis.acoustic.syllables import SyllableRows, Syllables, group_bouts
from songbox.analysis.acoustic.targets import Renditions, split_targets
from songbox.analysis.sources import MAX_SYLLABLES, check_size, choose_bird, read_notes
from songbox.errors import SongboxError
from songbox.recordings.days import TimedLabels
from songbox.song import SAMPLE_RATE
from songbox.store.database.measures import read_measures
from songbox.store.database.records import reading
from songbox.store.database.schema import check_times
from songbox.store.database.songs import LONGEST_BOUT_S


class MeasuredSong(NamedTuple):
    """What a report is made from. A table of a target's renditions has no `syllables`."""

    bird: str | None
    syllables: Syllables | None
    targets: Sequence[Renditions] = ()
    trials: Sequence[tuple[float, str]] = ()
    """The onset and the kind of each bout that was drawn as a catch or a feedback bout, in order."""
    notes: Sequence[str] = ()


def from_database(path: Path, bird: str | None, since: float, until: float) -> MeasuredSong:
    bird = choose_bird(path, bird, ("syllables", "sounds"))
    where = "WHERE bird = ? AND onset_time >= ? AND onset_time < ? AND NOT wrong_bird"
    around = bird, since - LONGEST_BOUT_S, until + LONGEST_BOUT_S  # No bout is cut at the range's ends.
    with reading(path) as database:
        for table in ("syllables", "sounds"):  # Counting is far quicker than reading.
            query = f"SELECT count(*) FROM (SELECT 1 FROM {table} {where} LIMIT {MAX_SYLLABLES + 1})"
            check_size(path, *database.execute(query, (bird, since, until)).fetchone())
        syllables = group_bouts(_stored_rows(database, *around), since, until)
        renditions = _stored_renditions(database, where, (bird, since, until))
        query = f"SELECT onset_time, trial FROM bouts {where} AND trial NOTNULL ORDER BY onset_time"
        trials = database.execute(query, around).fetchall()
        query = f"SELECT count(DISTINCT model) FROM bouts {where}"
        (models,) = database.execute(query, (bird, since, until)).fetchone()
    notes = read_notes(path, bird, since, until)
    if models > 1:
        notes.append(
            f"The song was labelled by {models} models. A new model can look like a change in the song, "
            "unless `songbox relabel` has labelled the earlier song with it."
        )
    return MeasuredSong(bird, syllables, split_targets(renditions, syllables), trials, notes)


def from_recordings(
    source: Path, recordings: Iterable[tuple[TimedLabels, Sequence[Measures]]], since: float, until: float
) -> MeasuredSong:
    """A recording without audio has no measures. Where it has them, a masked row has no duration."""
    labels: list[str] = []
    parts = [np.zeros((0, 5 + len(Measures._fields)))]
    for stream, ((name, start_time, segments), measures) in enumerate(recordings):
        if not segments:
            continue
        if start_time is None and (math.isfinite(since) or math.isfinite(until)):
            raise SongboxError(f"{source}: {name} has no clock time, so no time range applies")
        if start_time is None or (start_time < until and start_time + segments[-1].offset_s >= since):
            parts.append(part := np.full((len(segments), parts[0].shape[1]), np.nan))
            part[:, :3] = stream, math.nan if start_time is None else start_time, bool(measures)
            part[:, 3], part[:, 4], own = zip(*segments, strict=True)
            if measures:
                part[:, 5:] = np.array(measures, float)
            labels += own
            check_size(source, len(labels))
    streams, starts, is_measured, onsets, offsets, *columns = np.concatenate(parts).T
    measured = dict(zip(Measures._fields, columns, strict=True))
    masked, catch = (is_measured == 1) & np.isnan(measured["duration_ms"]), np.zeros(len(labels), bool)
    rows = SyllableRows(
        *encode(labels), streams.astype(np.intp), onsets, offsets, starts + onsets, masked, catch, measured
    )
    return MeasuredSong(None, group_bouts(rows, since, until))


def _stored_rows(database: sqlite3.Connection, bird: str, since: float, until: float) -> SyllableRows:
    rows = read_measures(database, bird, since, until)
    if len(sounds := read_measures(database, bird, since, until, "sounds")):
        rows = np.concatenate([rows, sounds]) if len(rows) else sounds
    check_times(np.abs(rows["onset_time"]).max(initial=0))
    return SyllableRows(
        *encode(rows["label"]),
        encode_rows(rows["run"], rows["box"], rows["model"])[1],
        rows["onset_sample"] / SAMPLE_RATE,
        rows["offset_sample"] / SAMPLE_RATE,
        rows["onset_time"],
        rows["masked"],
        rows["trial"] == "catch",
        {name: rows[name] for name in Measures._fields},
    )


def _stored_renditions(
    database: sqlite3.Connection, where: str, values: tuple[str, float, float]
) -> dict[str, NDArray[Any]]:
    kinds: dict[str, type] = dict.fromkeys(targets.TEXTS, object) | dict.fromkeys(targets.NUMBERS, float)
    cells = ", ".join(f"coalesce({name}, '')" if name in targets.TEXTS else name for name in kinds)
    escapes = "(SELECT *, 'escape' AS outcome FROM escapes)"
    database.text_factory = cache(database.text_factory)  # Every row repeats its target's settings.
    query = f"SELECT {cells} FROM triggers {where} UNION ALL SELECT {cells} FROM {escapes} {where}"
    rows = np.fromiter(database.execute(query, 2 * values), list(kinds.items()))
    check_times(np.abs(rows["onset_time"]).max(initial=0))
    return {name: rows[name] for name in kinds}
