"""A bird's stored song, from every box and model that it has had."""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from songbox.grammar.bouts import MIN_SONG_LIKE_SAMPLES, SILENCE_SAMPLES
from songbox.grammar.periods import HOUR_S
from songbox.song import SAMPLE_RATE
from songbox.store.song.index import SongFile, SongFileIndex
from songbox.store.song.names import SONG_FOLDER, UNLABELLED, safe_name

SEARCHED_DAYS = 7  # Only days that have recordings count.

# This skips from box to box along the primary key, as a year of hours is too many rows to read.
_BOXES = """
WITH RECURSIVE boxes(name) AS (
    SELECT min(box) FROM hours
    UNION ALL SELECT (SELECT min(box) FROM hours WHERE box > name) FROM boxes WHERE name NOTNULL
) SELECT name FROM boxes WHERE EXISTS (SELECT 1 FROM hours WHERE box = name AND bird = ?)
"""


class BirdInBox(NamedTuple):
    """A bird, its present box and model. Song from `other_boxes`, which record it now too, is left out."""

    box: str
    name: str
    model: str
    other_boxes: tuple[str, ...] = ()


class TimeSpan(NamedTuple):
    start_time: float
    end_time: float


class BoutRow(NamedTuple):
    start_time: float
    end_time: float
    box: str
    model: str
    wrong_bird: int
    labels_json: str

    @property
    def labels(self) -> list[str]:
        return list(json.loads(self.labels_json))


def boxes_of(database: sqlite3.Connection, bird: BirdInBox) -> list[str]:
    """Returns the bird's present box, and then those that it has left."""
    found = (box for (box,) in database.execute(_BOXES, [bird.name]))
    return [bird.box, *(box for box in found if box not in (bird.box, *bird.other_boxes))]


def stored_bouts(database: sqlite3.Connection, bird: BirdInBox, since: float = 0) -> Iterator[BoutRow]:
    """Yields the newest first. A bout that two boxes recorded at once is yielded once."""
    rows = database.execute(
        "SELECT onset_time, offset_time, box, model, wrong_bird, labels FROM bouts "
        "WHERE bird = ? AND onset_time >= ? ORDER BY onset_time DESC",
        (bird.name, since),
    )
    later: BoutRow | None = None
    for bout in map(BoutRow._make, rows):
        if bout.box in bird.other_boxes:
            continue
        if bout.wrong_bird:
            yield bout
        elif not (later and later.box != bout.box and later.start_time < bout.end_time):
            yield (later := bout)


def songs_without_model(
    database: sqlite3.Connection, state_dir: Path, bird: BirdInBox, count: int
) -> list[TimeSpan]:
    """Returns the latest that were saved, newest first. A box without a model stores no bouts."""
    found: list[TimeSpan] = []
    now = time.time()
    for box in boxes_of(database, bird):
        (last_hour,) = database.execute(
            "SELECT max(start_time) FROM hours WHERE box = ? AND bird = ? AND model = ''", (box, bird.name)
        ).fetchone()
        is_ongoing = box == bird.box and not bird.model
        if not is_ongoing and last_hour is None:
            continue
        index = SongFileIndex(state_dir, box, bird.name)
        until = now if is_ongoing else min(now, last_hour + HOUR_S)
        for end in islice(_ends_of_days(state_dir, bird, until), SEARCHED_DAYS):
            unlabelled = (
                song
                for each in index.before(end)
                if each.path.stem.endswith(UNLABELLED) or (is_ongoing and not each.is_finished)
                for song in reversed(_songs_in(database, each, box, bird.name))
            )
            if latest := list(islice(unlabelled, count)):
                found += latest
                break
    return sorted(found, reverse=True)[:count]


def _songs_in(database: sqlite3.Connection, file: SongFile, box: str, bird: str) -> list[TimeSpan]:
    """A recording that was saved for its song is one song. In any other, the stored sounds show the songs."""
    if file.has_only_song():
        return [TimeSpan(file.start_time, file.end_time)]
    stretches: list[list[TimeSpan]] = []
    for onset, offset in database.execute(
        "SELECT onset_time, offset_time FROM sounds "
        "WHERE bird = ? AND onset_time >= ? AND onset_time < ? AND box = ? ORDER BY onset_time",
        (bird, file.start_time, file.end_time, box),
    ):
        if not stretches or (onset - stretches[-1][-1].end_time) * SAMPLE_RATE >= SILENCE_SAMPLES:
            stretches.append([])
        stretches[-1].append(TimeSpan(onset, min(offset, file.end_time)))
    return [
        TimeSpan(sounds[0].start_time, sounds[-1].end_time)
        for sounds in stretches
        if sum(end - start for start, end in sounds) * SAMPLE_RATE >= MIN_SONG_LIKE_SAMPLES
    ]


def _ends_of_days(state_dir: Path, bird: BirdInBox, until: float) -> Iterator[float]:
    """Yields `until`, and then the end of each earlier day that has a folder of the bird's recordings."""
    yield until
    for folder in sorted((state_dir / SONG_FOLDER / safe_name(bird.name)).glob("????-??-??"), reverse=True):
        with suppress(ValueError):
            if (end := time.mktime(date.fromisoformat(folder.name).timetuple()) + 24 * HOUR_S) < until:
                yield end
