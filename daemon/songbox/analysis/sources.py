"""Reads songs from a table, a folder of label files, or the daemon's state."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from songbox.errors import SongboxError
from songbox.grammar.bouts import MIN_SYLLABLES, Song, split_songs
from songbox.grammar.search import MAX_CLASSES
from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.days import read_folder, read_recordings
from songbox.song import UNKNOWN
from songbox.store.database.losses import read_losses, summarise
from songbox.store.database.records import database_path, reading
from songbox.store.database.songs import stored_songs

MAX_SYLLABLES = 5_000_000


def read_songs(
    source: Path | str, bird: str | None = None, since: float | None = None, until: float | None = None
) -> list[Song]:
    """The songs that start from `since` and before `until`, in Unix seconds, in the order of time.

    `bird` chooses among the birds in the daemon's state.
    """
    source = Path(source)
    low, high = -math.inf if since is None else since, math.inf if until is None else until
    if low >= high:
        raise SongboxError("the time range ends before it begins")
    ranged = since is not None or until is not None
    database = database_of(source)
    if bird is not None and not database:
        raise SongboxError(f"{source}: holds labels, not the daemon's state, so there is no bird to choose")

    songs, syllables, labels = [], 0, {UNKNOWN}
    for song in _stored_songs(source, database, bird, low, high) if database else _labelled_songs(source):
        if ranged and song.origin_time is None:
            raise SongboxError(f"{source}: {song.recording} has no clock time, so no time range applies")
        if low <= song.start_time < high:
            songs.append(song)
            syllables += len(song.labels)
            labels.update(song.labels)
        check_size(source, syllables)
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


def read_heard(source: Path, bird: str | None, since: float | None, until: float | None) -> dict[int, float]:
    """The seconds of listening in each clock hour wholly in the range. Only the daemon's state has them."""
    if not (path := database_of(source)):
        return {}
    query = "SELECT start_time, sum(heard_s) FROM hours WHERE bird = ? AND start_time >= ? AND end_time <= ?"
    values = choose_bird(path, bird), since or -math.inf, until or math.inf
    with reading(path) as database:
        return dict(database.execute(f"{query} GROUP BY start_time", values))


def read_notes(source: Path, bird: str | None, since: float | None, until: float | None) -> list[str]:
    """Says what the daemon lost or left out in the range. `bird` is from `read_bird`."""
    if not (path := database_of(source)):
        return []
    query = "SELECT count(*) FROM bouts WHERE bird = ? AND onset_time BETWEEN ? AND ? AND wrong_bird"
    values = bird, since or -math.inf, until or math.inf
    with reading(path) as database:
        losses, (wrong,) = read_losses(database, *values), database.execute(query, values).fetchone()
    notes = [f"Note that {summarise(losses)}."] if losses else []
    return notes + [f"{wrong:,} bouts are left out, as they sounded like another bird."] * bool(wrong)


def read_bird(source: Path, bird: str | None) -> str | None:
    """Whose song this is. Only the daemon's state says so."""
    return choose_bird(path, bird) if (path := database_of(source)) else bird


def is_timed(songs: Sequence[Song]) -> bool:
    return all(song.origin_time is not None for song in songs)


def database_of(source: Path) -> Path | None:
    """Returns None if the source holds labels, and not the daemon's state."""
    if not source.exists():
        raise SongboxError(f"{source}: no such file or folder")
    if source.is_dir():
        return path if (path := database_path(source)).exists() else None
    if source.suffix.lower() in AUDIO_SUFFIXES:
        raise SongboxError(f"{source}: is a recording; give the labels that `songbox label` makes of it")
    return database_path(source) if source.suffix.lower() in (".toml", ".sqlite") else None


def choose_bird(path: Path, bird: str | None, tables: Sequence[str] = ("syllables",)) -> str:
    """The bird that was asked for, or else the only one that has rows in these tables."""
    with reading(path) as database:
        if any(
            database.execute(f"SELECT 1 FROM {each} WHERE bird = ?", [bird]).fetchone() for each in tables
        ):
            return str(bird)
        query = " UNION ".join(f"SELECT DISTINCT bird FROM {each}" for each in tables)
        birds: list[str] = [name for (name,) in database.execute(query)]
    return pick_bird(path, bird, birds)


def pick_bird(path: Path, bird: str | None, birds: Sequence[str]) -> str:
    if bird is not None and bird in birds:
        return bird
    if not birds:
        raise SongboxError(f"{path}: holds no syllables yet")
    if bird is None and len(birds) == 1:
        return birds[0]
    fault = "holds several birds" if bird is None else f"holds no bird named {bird!r}"
    raise SongboxError(f"{path}: {fault}; choose with --bird from {', '.join(sorted(birds))}")


def check_size(source: Path, syllables: int) -> None:
    if syllables > MAX_SYLLABLES:
        raise SongboxError(f"{source}: has over {MAX_SYLLABLES:,} syllables; choose a shorter time range")


def _stored_songs(source: Path, path: Path, bird: str | None, since: float, until: float) -> Iterator[Song]:
    values = choose_bird(path, bird), since, until
    rows = f"SELECT 1 FROM syllables WHERE bird = ? AND onset_time BETWEEN ? AND ? LIMIT {MAX_SYLLABLES + 1}"
    with reading(path) as database:  # Counting is far quicker than reading, so too many are refused at once.
        check_size(source, *database.execute(f"SELECT count(*) FROM ({rows})", values).fetchone())
        yield from stored_songs(database, *values)


def _labelled_songs(source: Path) -> Iterator[Song]:
    for name, start_time, segments in read_folder(source) if source.is_dir() else read_recordings(source):
        yield from split_songs(segments, start_time, name)
