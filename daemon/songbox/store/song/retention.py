"""Takes away old recordings and wrong labels. Nothing that a user has made or renamed is touched."""

import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.masks import read_metadata
from songbox.song import SAMPLE_RATE
from songbox.store.song.names import OUR_FILE, UNLABELLED, safe_name, start_time_of
from songbox.store.song.unfinished import count_samples

log = logging.getLogger(__name__)


class Mislabelled(NamedTuple):
    """The box's recordings that go on past `since_time`, among those that start between the other times."""

    box: Box
    since_time: float
    first_start_time: float
    last_start_time: float


class Saved(NamedTuple):
    path: Path
    name: re.Match[str]
    start_time: float
    labels_crc32: int | None


def delete_before(folder: Path, first_kept: date) -> None:
    for day in sorted(folder.glob("*/????-??-??")):
        if day.name < str(first_kept) and day.is_dir():
            for path, name, _, _ in _saved_in(day):
                for file in [path.with_suffix(".csv"), path] if name["labelled"] else [path]:
                    try:
                        file.unlink()
                        log.info("deleted %s, which is older than keep_song_days", file)
                    except FileNotFoundError:
                        pass
                    except OSError as error:
                        log.warning("cannot delete %s: %s", file, error.strerror)
            with suppress(OSError):  # it holds something of the user's
                day.rmdir()


def remove_labels(folder: Path, request: Mislabelled) -> None:
    box, since_time, first_start_time, last_start_time = request
    # No recording is an hour long, and a name's time is rounded down to the millisecond.
    earliest = max(since_time - 3600, first_start_time - 0.002)
    first, last = (date.fromtimestamp(time) for time in (earliest, last_start_time))
    for days in range((last - first).days + 2):
        day = folder / safe_name(box.bird) / str(first + timedelta(days))
        for path, name, start_time, crc32 in _saved_in(day, safe_name(box.name), earliest):
            end_time = start_time + count_samples(path) / SAMPLE_RATE
            if since_time < end_time and start_time <= last_start_time + 0.001 and _is_unedited(path, crc32):
                path.rename(path.with_name(f"{name['name']}{UNLABELLED}.wav"))
                path.with_suffix(".csv").unlink()
                log.info("removed the labels of %s, which holds another bird's song", path)


def _is_unedited(path: Path, crc32: int | None) -> bool:
    """Whether its one label file is as the daemon wrote it."""
    labels = path.with_suffix(".csv")
    is_alone = set(path.parent.glob(f"{path.stem}.*")) == {path, labels}
    return is_alone and zlib.crc32(labels.read_bytes()) == crc32


def _saved_in(day: Path, box: str | None = None, since_time: float = 0.0) -> Iterator[Saved]:
    """The recordings in a day's folder that have the name and the place that the daemon gave them."""
    for path in sorted(day.glob("*.wav")):
        name = OUR_FILE.fullmatch(path.name)
        if name and name["bird"] == day.parent.name and box in (None, name["box"]):
            try:
                start_time = start_time_of(name)
                days_late = (date.fromisoformat(day.name) - date.fromisoformat(name["start"][:10])).days
                if start_time < since_time or days_late not in (0, 1):
                    continue
                metadata = read_metadata(path)
            except (ValueError, SongboxError):  # we cannot tell that it is ours
                continue
            if not metadata or metadata.name == name["name"]:
                yield Saved(path, name, start_time, metadata.labels_crc32 if metadata else None)
