"""Reads songs from a table, a folder of label files, or the daemon's state."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from songbox.analysis.stored import stored_bird, stored_heard, stored_notes, stored_songs
from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.grammar.bouts import MIN_SYLLABLES
from songbox.grammar.search import MAX_CLASSES
from songbox.grammar.songs import Song, split_songs
from songbox.recordings.days import read_folder, read_recordings
from songbox.recordings.folders import AUDIO_SUFFIXES
from songbox.song import UNKNOWN
from songbox.store.database.records import FILE_NAME, reading

MAX_SYLLABLES = 5_000_000


def read_songs(
    source: Path | str, bird: str | None = None, since: float | None = None, until: float | None = None
) -> list[Song]:
    """The songs that start from `since` and before `until`, in Unix seconds, in the order sung.

    `bird` chooses among the birds in the daemon's state.
    """
    source = Path(source)
    low, high = -math.inf if since is None else since, math.inf if until is None else until
    if low >= high:
        raise SongboxError("the time range ends before it begins")
    ranged = since is not None or until is not None
    database = _database(source)
    if bird is not None and not database:
        raise SongboxError(f"{source}: holds labels, not the daemon's state, so there is no bird to choose")

    too_many = SongboxError(f"{source}: has over {MAX_SYLLABLES:,} syllables; choose a shorter time range")
    if database and _count_stored(database, bird, low, high) > MAX_SYLLABLES:
        raise too_many
    songs, syllables, labels = [], 0, {UNKNOWN}
    for song in stored_songs(database, bird, low, high) if database else _labelled_songs(source):
        if ranged and song.origin_time is None:
            raise SongboxError(f"{source}: {song.recording} has no clock time, so no time range applies")
        if low <= song.start_time < high:
            songs.append(song)
            syllables += len(song.labels)
            labels.update(song.labels)
        if syllables > MAX_SYLLABLES:
            raise too_many
        if len(labels) - 1 > MAX_CLASSES:
            raise SongboxError(
                f"{source}: has over {MAX_CLASSES} different labels; a label names a class of syllable, not "
                "one rendition"
            )
    if not songs:
        raise SongboxError(
            f"{source}: holds no song{' in that time range' if ranged else ''}; "
            f"a song is at least {MIN_SYLLABLES} syllables with gaps under 300 ms, timed in seconds"
        )
    return sorted(songs, key=lambda song: song.start_time) if is_timed(songs) else songs


def read_heard(
    source: Path | str, bird: str | None = None, since: float | None = None, until: float | None = None
) -> dict[int, float]:
    """The seconds heard in each clock hour that lies wholly in the range. Only the daemon's state knows."""
    database = _database(Path(source))
    return stored_heard(database, bird, since or -math.inf, until or math.inf) if database else {}


def read_notes(source: Path, bird: str | None, since: float | None, until: float | None) -> list[str]:
    """What was lost or left out in the range. Only the daemon's state knows."""
    database = _database(source)
    return stored_notes(database, bird, since or -math.inf, until or math.inf) if database else []


def read_bird(source: Path, bird: str | None) -> str | None:
    """Whose song this is. Only the daemon's state knows."""
    return stored_bird(database, bird) if (database := _database(source)) else bird


def is_timed(songs: Sequence[Song]) -> bool:
    return all(song.origin_time is not None for song in songs)


def _database(source: Path) -> Path | None:
    if not source.exists():
        raise SongboxError(f"{source}: no such file or folder")
    if source.is_dir():
        return source / FILE_NAME if (source / FILE_NAME).exists() else None
    if source.suffix.lower() == ".toml":
        return Path(load_config(source).state_dir) / FILE_NAME
    if source.suffix.lower() in AUDIO_SUFFIXES:
        raise SongboxError(f"{source}: is a recording; give the labels that `songbox label` makes of it")
    return source if source.suffix.lower() == Path(FILE_NAME).suffix else None


def _count_stored(path: Path, bird: str | None, since: float, until: float) -> int:
    """Up to just past the limit. Counting is far quicker than reading."""
    query = (
        "SELECT count(*) FROM (SELECT 1 FROM syllables WHERE bird = ? AND onset_time BETWEEN ? AND ? LIMIT ?)"
    )
    with reading(path) as database:
        values = stored_bird(path, bird), since, until, MAX_SYLLABLES + 1
        return int(database.execute(query, values).fetchone()[0])


def _labelled_songs(source: Path) -> Iterator[Song]:
    for name, start_time, segments in read_folder(source) if source.is_dir() else read_recordings(source):
        yield from split_songs(segments, start_time, name)
