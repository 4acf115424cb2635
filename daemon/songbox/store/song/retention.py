"""Deletes old recordings and wrong labels, but nothing that a user has made, renamed or reviewed."""

import logging
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.masks import read_metadata
from songbox.recordings.reviewed import was_reviewed
from songbox.song import SAMPLE_RATE
from songbox.store.song.header import count_samples
from songbox.store.song.names import FINISHED_NAME, UNLABELLED, safe_name, start_time_of

log = logging.getLogger(__name__)


def delete_before(folder: Path, first_kept: date) -> None:
    for day in sorted(folder.glob("*/????-??-??")):
        if day.name < str(first_kept) and day.is_dir():
            for path, name, _ in _recordings_in(day):
                if was_reviewed(path.with_suffix(".csv")):
                    continue
                for file in [path.with_suffix(".csv"), path] if name["labelled"] else [path]:
                    try:
                        file.unlink()
                        log.info("deleted %s, which is older than keep_song_days", file)
                    except FileNotFoundError:
                        pass
                    except OSError as error:
                        log.warning("cannot delete %s: %s", file, error.strerror)
            with suppress(OSError):  # It holds a file of the user's.
                day.rmdir()


def remove_labels(folder: Path, box: Box, since_time: float, first_start: float, last_start: float) -> None:
    """Unlabels the box's recordings that go on past `since_time`, and start between the other two times."""
    # No recording is an hour long, and a name's time is rounded down to the millisecond.
    earliest = max(since_time - 3600, first_start - 0.002)
    first, last = (date.fromtimestamp(time) for time in (earliest, last_start))
    for days in range((last - first).days + 2):
        day = folder / safe_name(box.bird) / str(first + timedelta(days))
        for path, name, crc32 in _recordings_in(day, safe_name(box.name), earliest):
            start_time = start_time_of(name)
            end_time = start_time + count_samples(path) / SAMPLE_RATE
            if since_time < end_time and start_time <= last_start + 0.001 and _is_unedited(path, crc32):
                path.rename(path.with_name(f"{name['name']}{UNLABELLED}.wav"))
                path.with_suffix(".csv").unlink()
                log.info("removed the labels of %s, which holds another bird's song", path)


def _is_unedited(path: Path, crc32: int | None) -> bool:
    """Whether the recording's only label file is as the daemon wrote it, and nobody has confirmed it."""
    labels = path.with_suffix(".csv")
    is_alone = set(path.parent.glob(f"{path.stem}.*")) == {path, labels}
    return is_alone and not was_reviewed(labels) and zlib.crc32(labels.read_bytes()) == crc32


def _recordings_in(
    day: Path, box: str | None = None, since_time: float = 0.0
) -> Iterator[tuple[Path, re.Match[str], int | None]]:
    """Yields those that still have the daemon's name and place, each with its labels' checksum."""
    for path in sorted(day.glob("*.wav")):
        name = FINISHED_NAME.fullmatch(path.name)
        # As paths, the names are compared without regard to letter case on Windows.
        if name and Path(name["bird"]) == Path(day.parent.name) and box in (None, name["box"]):
            with suppress(ValueError, SongboxError):  # It may not be the daemon's.
                days_late = (date.fromisoformat(day.name) - date.fromisoformat(name["start"][:10])).days
                if start_time_of(name) >= since_time and days_late in (0, 1):
                    metadata = read_metadata(path)
                    if not metadata or metadata.name == name["name"]:
                        yield path, name, metadata.labels_crc32 if metadata else None
