"""A bird's latest bouts, and their sound from the saved song."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from songbox.errors import SongboxError
from songbox.store.database.records import FILE_NAME, reading
from songbox.store.song.index import SongFile, SongFileIndex
from songbox.web.room.bird import Bird, boxes_of, recordings_without_model, stored_bouts
from songbox.web.routes import Response, json_response
from songbox.web.sound import snippet

SHOWN = 24
SHOWN_LABELS = 150
MAX_PLAYED_S = 60.0
MARGIN_S = 0.2
SLACK_S = 0.05  # a card's clock is corrected between a file's start and a bout's


class ListedBout(Struct):
    """A bout, or without a model a recording, which has no labels."""

    start_time: float
    end_time: float
    labels: list[str]
    syllables: int
    is_saved: bool
    wrong_bird: bool = False


def recent(state_dir: Path, bird: Bird) -> Response:
    with reading(state_dir / FILE_NAME) as database:
        bouts = list(islice(stored_bouts(database, bird), SHOWN))
        recordings = recordings_without_model(database, state_dir, bird, SHOWN)
    shelves = {box: SongFileIndex(state_dir, box, bird.name) for box in {bout.box for bout in bouts}}
    clips = [ListedBout(each.start_time, each.end_time, [], 0, True) for each in recordings]
    for bout in bouts:
        span, labels = (bout.start_time, bout.end_time), bout.labels
        is_saved = bool(_holding(shelves[bout.box], *span))
        clips.append(ListedBout(*span, labels[:SHOWN_LABELS], len(labels), is_saved, bool(bout.wrong_bird)))
    return json_response(sorted(clips, key=lambda clip: -clip.start_time)[:SHOWN])


def sound(state_dir: Path, bird: Bird, start_time: float, end_time: float) -> Response:
    end_time, boxes = min(end_time, start_time + MAX_PLAYED_S), [bird.box]
    with suppress(SongboxError), reading(state_dir / FILE_NAME) as database:
        boxes = boxes_of(database, bird)
    for box in 2 * boxes:  # a recording moves once, when it is finished
        if take := _holding(SongFileIndex(state_dir, box, bird.name), start_time, end_time):
            with suppress(OSError):
                return snippet(take.read(start_time - MARGIN_S, end_time + MARGIN_S))
    raise SongboxError("that song is not among the saved recordings")


def _holding(shelf: SongFileIndex, start_time: float, end_time: float) -> SongFile | None:
    """The recording that has all of this stretch that would be played."""
    take = next(shelf.before(start_time + SLACK_S), None)
    end_time = min(end_time, start_time + MAX_PLAYED_S)
    return take if take and start_time < end_time <= take.end_time + SLACK_S else None
