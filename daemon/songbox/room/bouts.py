"""A box's latest bouts, and their sound from the saved song."""

import json
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from songbox.errors import SongboxError
from songbox.keeping.shelf import Recording, Shelf
from songbox.store.database import FILE_NAME, Subject, reading
from songbox.web.routes import Response, json_response
from songbox.web.sound import snippet

SHOWN = 24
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
    state_dir: Path, subject: Subject, count: int, any_model: bool = False
) -> list[tuple[float, float, list[str]]]:
    """Each one's start, end and labels, the newest first."""
    with reading(state_dir / FILE_NAME) as database:
        rows = database.execute(
            "SELECT onset_time, offset_time, labels, box, model FROM bouts "
            "WHERE bird = ? ORDER BY onset_time DESC LIMIT ?",
            (subject.bird, SEARCHED),
        )
        own = (
            (start, end, json.loads(labels))
            for start, end, labels, box, model in rows
            if box == subject.box and (any_model or model == subject.model)
        )
        return list(islice(own, count))


def recent(state_dir: Path, subject: Subject) -> Response:
    shelf = Shelf(state_dir, subject.box, subject.bird)
    if not subject.model:
        takes = islice(shelf.before(time.time()), SHOWN)
        return json_response([Clip(take.start_time, take.end_time, [], 0, True) for take in takes])
    return json_response(
        [
            Clip(start, end, labels[:SHOWN_LABELS], len(labels), bool(_holding(shelf, start, end)))
            for start, end, labels in latest_bouts(state_dir, subject, SHOWN, any_model=True)
        ]
    )


def sound(state_dir: Path, subject: Subject, start_time: float, end_time: float) -> Response:
    end_time = min(end_time, start_time + MAX_PLAYED_S)
    for _ in range(2):  # a recording moves once, when it is finished
        if take := _holding(Shelf(state_dir, subject.box, subject.bird), start_time, end_time):
            with suppress(OSError):
                return snippet(take.read(start_time - MARGIN_S, end_time + MARGIN_S))
    raise SongboxError("that song is not among the saved recordings")


def _holding(shelf: Shelf, start_time: float, end_time: float) -> Recording | None:
    """The recording that has all of this stretch that would be played."""
    take = next(shelf.before(start_time + SLACK_S), None)
    end_time = min(end_time, start_time + MAX_PLAYED_S)
    return take if take and start_time < end_time <= take.end_time + SLACK_S else None
