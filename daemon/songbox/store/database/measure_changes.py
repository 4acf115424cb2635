"""Tests a box's stored measures for lasting changes, from the hour where the last test ended."""

import sqlite3
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.change import MIN_RENDITIONS, HourlyMedian, MeasureChange, MeasureChangeDetector
from songbox.events import TestedMeasure
from songbox.grammar.periods import HOUR_S, hour_start
from songbox.song import UNKNOWN
from songbox.store.database.baselines import Checkpoint, decode_cell
from songbox.store.database.counts import CountsKey
from songbox.store.database.measures import read_measures
from songbox.store.database.records import reading
from songbox.store.database.songs import LONGEST_BOUT_S

MAX_HIDDEN_SHARE = 0.1
CHECKPOINT_NAME = "measures"
"""A checkpoint has this in place of a grammar's baseline."""


def has_untested_song(path: Path, key: CountsKey, until: float) -> bool:
    with reading(path) as database:
        return _next_hour(database, key, _read_checkpoint(database, key)[0], until) is not None


def find_measure_changes(path: Path, key: CountsKey, until: float) -> tuple[list[MeasureChange], Checkpoint]:
    """Tests the clock hours that end by `until`. Store the checkpoint together with the changes."""
    with reading(path) as database:
        since, detector = _read_checkpoint(database, key)
        changes = []
        while (start := _next_hour(database, key, since, until)) is not None:
            since = start + HOUR_S
            changes += detector.add(hourly_medians(_read_song(database, key, start, since), start))
        # After a relabelling, the same song is tested again.
        reported = "SELECT 1 FROM changes WHERE (box, bird, label, measure) = (?, ?, ?, ?) AND time > ?"
        changes = [
            each
            for each in changes
            if not database.execute(
                reported, (*key[:2], each.label, each.measure, each.since_time)
            ).fetchone()
        ]
    state = msgspec.json.encode(detector)
    return changes, Checkpoint(key.bird, key.model, CHECKPOINT_NAME, since, state, key.box)


def hourly_medians(
    rows: NDArray[np.void], start_time: float
) -> dict[tuple[str, TestedMeasure], HourlyMedian]:
    """The rows are one hour's, as `read_measures` gives them.

    Noise hides the renditions on one side of a threshold, so the rest would look shifted. The catch trials
    therefore count for the hidden ones, and an hour with too few of them is passed over.
    """
    medians = {}
    for label in sorted(set(rows["label"]) - {UNKNOWN}):
        own = rows[rows["label"] == label]
        is_catch, hidden = own["trial"] == "catch", np.sum(own["masked"])
        if hidden > MAX_HIDDEN_SHARE * len(own) and is_catch.sum() < MIN_RENDITIONS:
            continue
        weights = np.where(is_catch, 1 + hidden / max(is_catch.sum(), 1), 1)
        for measure in get_args(TestedMeasure):
            known = ~np.isnan(own[measure])
            # A class that seldom has a pitch has none to speak of.
            if known.sum() >= max(MIN_RENDITIONS, (len(own) - hidden) / 2):
                median = np.quantile(own[measure][known], 0.5, weights=weights[known], method="inverted_cdf")
                medians[label, measure] = HourlyMedian(start_time, float(median), int(known.sum()))
    return medians


def _read_song(database: sqlite3.Connection, key: CountsKey, since: float, until: float) -> NDArray[np.void]:
    """Calls and cage noise can get a class's label, and fill the hours without song. So only bouts count."""
    rows = read_measures(database, key.bird, since, until)
    bouts = database.execute(
        "SELECT onset_time, offset_time FROM bouts WHERE (box, bird, model) = (?, ?, ?) "
        "AND onset_time >= ? AND onset_time < ?",
        (*key, since - LONGEST_BOUT_S, until),
    )
    begun, ended = (
        np.searchsorted(np.sort(edges), rows["onset_time"], "right")
        for edges in np.reshape(bouts.fetchall(), (-1, 2)).T
    )
    return rows.compress((begun > ended) & (rows["box"] == key.box) & (rows["model"] == key.model))


def _read_checkpoint(database: sqlite3.Connection, key: CountsKey) -> tuple[float, MeasureChangeDetector]:
    query = "SELECT song_time, state FROM detectors WHERE (box, bird, model, baseline) = (?, ?, ?, ?)"
    row = database.execute(query, (*key, CHECKPOINT_NAME)).fetchone()
    detector = row and decode_cell(row[1], MeasureChangeDetector)
    return (row[0], detector) if detector else (0, MeasureChangeDetector())


def _next_hour(database: sqlite3.Connection, key: CountsKey, since: float, until: float) -> int | None:
    """The song of earlier releases has no measures, and is passed over."""
    row = database.execute(
        "SELECT onset_time FROM syllables WHERE (box, bird, model) = (?, ?, ?) "
        "AND onset_time >= ? AND onset_time < ? AND duration_ms NOTNULL ORDER BY onset_time LIMIT 1",
        (*key, since, until),
    ).fetchone()
    return hour_start(row[0]) if row else None
