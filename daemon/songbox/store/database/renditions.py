"""Reads what a target's experiment carries over from earlier runs."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from songbox.config import Target
from songbox.events import ThresholdEvent
from songbox.store.database.counts import CountsKey
from songbox.store.database.records import read_events

KEPT_MOVES = 600


class RenditionRow(NamedTuple):
    """`is_trigger` is None if no feedback was being given."""

    time: float
    pitch_hz: float | None
    is_trigger: bool | None


class StoredExperiment(NamedTuple):
    """The renditions are the bird's own, were measured as the target now measures, and are in order."""

    thresholds: Sequence[ThresholdEvent] = ()
    renditions: Sequence[RenditionRow] = ()


def read_experiment(
    database: sqlite3.Connection,
    key: CountsKey,
    target: Target,
    other_boxes: Sequence[str],
    since: float,
    count: int,
) -> StoredExperiment:
    """An experiment goes with its bird to another box. `other_boxes` have a bird of the same name now."""
    values: dict[str, object] = {
        "bird": key.bird,
        "model": key.model,
        "target": target.name,
        "pattern": target.pattern,
        "others": msgspec.json.encode(other_boxes).decode(),
    }
    own = "bird = :bird AND target = :target AND box NOT IN (SELECT value FROM json_each(:others))"
    moves = list(
        read_events(database, ThresholdEvent, f"{own} ORDER BY rowid DESC LIMIT {KEPT_MOVES}", values)
    )
    alike = f"{own} AND model = :model AND pattern = :pattern AND NOT wrong_bird"
    for column in ("pitch_window_ms", "pitch_range_hz"):
        for place, number in enumerate(getattr(target, column) or (None, None)):
            values[f"{column}{place}"] = number
            alike += f" AND json_extract({column}, '$[{place}]') IS :{column}{place}"
    parts = (
        f"SELECT onset_time, pitch_hz, {is_trigger} FROM {table} WHERE {alike} AND onset_time > :since"
        for table, is_trigger in (("triggers", "nullif(outcome != 'withheld', 0)"), ("escapes", "0"))
    )
    query = f"{' UNION ALL '.join(parts)} ORDER BY onset_time DESC LIMIT :count"
    rows = database.execute(query, values | {"since": since, "count": count}).fetchall()
    return StoredExperiment(moves[::-1], list(map(RenditionRow._make, reversed(rows))))
