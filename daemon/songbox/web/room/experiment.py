"""The data for the plots of a bird's pitches and thresholds."""

import json
import time
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from songbox.grammar.periods import HOUR_S
from songbox.store.database.records import FILE_NAME, reading
from songbox.web.room.bird import BirdInBox

MAX_POINTS = 2000


class _Row(NamedTuple):
    target: str
    time: float
    pitch_hz: float
    kind: str
    above_hz: float | None
    below_hz: float | None
    phase: str | None
    model: str
    pattern: str
    window_json: str | None
    range_json: str | None


def plots(state_dir: Path, bird: BirdInBox, hours: int) -> dict[str, object]:
    """By target. Pitches that were measured otherwise than the latest would look like a change."""
    parts = (
        f"SELECT target, onset_time, pitch_hz, {kind}, pitch_above_hz, pitch_below_hz, phase, "
        f"model, pattern, pitch_window_ms, pitch_range_hz FROM {table} "
        "WHERE bird = ?1 AND onset_time > ?2 AND pitch_hz NOTNULL AND NOT wrong_bird "
        f"AND box NOT IN ({', '.join(f'?{n + 3}' for n in range(len(bird.other_boxes)))})"
        for table, kind in (
            ("triggers", "iif(coalesce(pitch_above_hz, pitch_below_hz) ISNULL, 'measured', 'trigger')"),
            ("escapes", "'escape'"),
        )
    )
    with reading(state_dir / FILE_NAME) as database:
        rows = database.execute(
            f"{' UNION ALL '.join(parts)} ORDER BY target, onset_time",
            (bird.name, time.time() - hours * HOUR_S, *bird.other_boxes),
        ).fetchall()
    by_target = groupby(map(_Row._make, rows), lambda row: row.target)
    return {target: _plot(list(own)) for target, own in by_target}


def _plot(rows: list[_Row]) -> dict[str, object]:
    parse = cache(lambda text: json.loads(text or "null"))  # 400 and 400.0 are the same
    ways = [(row.model, row.pattern, parse(row.window_json), parse(row.range_json)) for row in rows]
    rows = [row for row, way in zip(rows, ways, strict=True) if way == ways[-1]]
    thresholds = [(key, list(own)) for key, own in groupby(rows, lambda row: (row.above_hz, row.below_hz))]
    return {
        "count": len(rows),
        "points": [row[1:4] for row in rows[:: (len(rows) - 1) // MAX_POINTS + 1]],
        "thresholds": [(own[0].time, own[-1].time, hz) for key, own in thresholds for hz in key if hz],
        "phases": [(next(own).time, phase) for phase, own in groupby(rows, lambda row: row.phase) if phase],
    }
