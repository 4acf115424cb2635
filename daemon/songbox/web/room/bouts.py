"""A bird's latest bouts, and their sound from the saved song."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from songbox.errors import SongboxError
from songbox.store.database.records import FILE_NAME, reading
from songbox.store.song.index import SongFile, SongFileIndex
from songbox.web.media import MAX_CLIP_S, to_wav
from songbox.web.room.bird import BirdInBox, boxes_of, songs_without_model, stored_bouts
from songbox.web.routes import Response

MAX_LISTED, MAX_LABELS = 24, 150
MARGIN_S = 0.2
TOLERANCE_S = 0.05  # A card's clock may be corrected between the start of a file and that of a bout.


class ListedSong(Struct):
    """A bout, or a song from a box without a model."""

    start_time: float
    end_time: float
    labels: list[str]
    syllables: int
    is_saved: bool
    wrong_bird: bool = False


def recent(state_dir: Path, bird: BirdInBox) -> list[ListedSong]:
    with reading(state_dir / FILE_NAME) as database:
        bouts = list(islice(stored_bouts(database, bird), MAX_LISTED))
        unlabelled = songs_without_model(database, state_dir, bird, MAX_LISTED)
    indexes = {box: SongFileIndex(state_dir, box, bird.name) for box in {bout.box for bout in bouts}}
    entries = [ListedSong(*span, [], 0, True) for span in unlabelled]
    for bout in bouts:
        span, labels = (bout.start_time, bout.end_time), bout.labels
        is_saved = bool(_file_with(indexes[bout.box], *span))
        entries.append(ListedSong(*span, labels[:MAX_LABELS], len(labels), is_saved, bool(bout.wrong_bird)))
    return sorted(entries, key=lambda entry: -entry.start_time)[:MAX_LISTED]


def sound(state_dir: Path, bird: BirdInBox, start_time: float, end_time: float) -> Response:
    end_time, boxes = min(end_time, start_time + MAX_CLIP_S), [bird.box]
    with suppress(SongboxError), reading(state_dir / FILE_NAME) as database:
        boxes = boxes_of(database, bird)
    for box in 2 * boxes:  # A file moves when it is finished, so a second search may find it.
        if file := _file_with(SongFileIndex(state_dir, box, bird.name), start_time, end_time):
            with suppress(OSError):
                return to_wav(file.read(start_time - MARGIN_S, end_time + MARGIN_S))
    raise SongboxError("that song is not among the saved recordings")


def _file_with(index: SongFileIndex, start_time: float, end_time: float) -> SongFile | None:
    """Finds the file that has as much of this interval as would be played."""
    file = next(index.before(start_time + TOLERANCE_S), None)
    end_time = min(end_time, start_time + MAX_CLIP_S)
    return file if file and start_time < end_time <= file.end_time + TOLERANCE_S else None
