"""A box's latest bouts, and their sound from the saved song."""

import json
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from songbox.errors import SongboxError
from songbox.keeping.shelf import Recording, recordings_before
from songbox.store.database import FILE_NAME, Subject, reading
from songbox.web.routes import Response, json_response
from songbox.web.sound import snippet

SHOWN = 12
SHOWN_LABELS = 150
MAX_PLAYED_S = 60.0
MARGIN_S = 0.2
SLACK_S = 0.05  # a card's clock is corrected between a file's start and a bout's
SEARCHED = 5000  # of a bird's latest bouts, so that one that has moved box costs no long search


class Clip(Struct):
    """A bout, or without a model a recording, which has no labels."""

    start_time: float
    end_time: float
    labels: list[str]
    syllables: int
    is_saved: bool


def latest_bouts(
    database: sqlite3.Connection, subject: Subject, count: int, any_model: bool = False
) -> list[tuple[float, float, list[str]]]:
    """Each one's start, end and labels, the newest first."""
    rows = database.execute(
        "SELECT onset_time, offset_time, labels FROM "
        "(SELECT * FROM bouts WHERE bird = ? ORDER BY onset_time DESC LIMIT ?) "
        "WHERE box = ? AND (? OR model = ?) ORDER BY onset_time DESC LIMIT ?",
        (subject.bird, SEARCHED, subject.box, any_model, subject.model, count),
    )
    return [(start, end, json.loads(labels)) for start, end, labels in rows]


def recent(state_dir: Path, subject: Subject) -> Response:
    if not subject.model:
        takes = recordings_before(state_dir, subject.box, subject.bird, time.time(), SHOWN)
        return json_response([Clip(take.start_time, take.end_time, [], 0, True) for take in takes])
    with reading(state_dir / FILE_NAME) as database:
        bouts = latest_bouts(database, subject, SHOWN, any_model=True)
    takes, clips = [], []
    for start, end, labels in bouts:
        if not takes or takes[-1].start_time > start:
            takes = _takes(state_dir, subject, start, 4 * SHOWN)
        is_saved = any(_holds(take, start, end) for take in takes)
        clips.append(Clip(start, end, labels[:SHOWN_LABELS], len(labels), is_saved))
    return json_response(clips)


def sound(state_dir: Path, subject: Subject, start_time: float, end_time: float) -> Response:
    end_time = min(end_time, start_time + MAX_PLAYED_S)
    for _ in range(2):  # a recording moves once, when it is finished
        for take in _takes(state_dir, subject, start_time, 2):
            if _holds(take, start_time, end_time):
                with suppress(OSError):
                    return snippet(take.read(start_time - MARGIN_S, end_time + MARGIN_S))
    raise SongboxError("that song is not among the saved recordings")


def _takes(state_dir: Path, subject: Subject, start_time: float, count: int) -> list[Recording]:
    return recordings_before(state_dir, subject.box, subject.bird, start_time + SLACK_S, count)


def _holds(take: Recording, start_time: float, end_time: float) -> bool:
    end_time = min(end_time, start_time + MAX_PLAYED_S)
    return take.start_time - SLACK_S <= start_time < end_time <= take.end_time + SLACK_S
