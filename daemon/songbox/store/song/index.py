"""Finds a box's recordings again, finished or not, by the times in their names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.masks import HEADER_BYTES, read_metadata
from songbox.song import SAMPLE_RATE, Audio
from songbox.store.song import names
from songbox.store.song.header import count_samples, read_shape
from songbox.store.song.unfinished import FULL_SCALE, UnfinishedFile


class SongFile(NamedTuple):
    start_time: float
    end_time: float
    path: Path

    @property
    def is_finished(self) -> bool:
        return self.path.suffix == ".wav"

    def has_only_song(self) -> bool:
        """Whether it was saved for its song, and not in one of the modes that save more."""
        with suppress(SongboxError, OSError):
            noted = (
                read_metadata(self.path) if self.is_finished else UnfinishedFile(self.path).read_metadata()
            )
            return not noted or noted.save == "song"
        return False

    def read(self, start_time: float, end_time: float) -> Audio:
        """Reads what the file has of the microphone in this time. Raises OSError if it has just moved."""
        first, last = (max(0, round((at - self.start_time) * SAMPLE_RATE)) for at in (start_time, end_time))
        samples, channels = read_shape(self.path)
        count = channels * max(0, min(last, samples) - first)
        pcm = np.fromfile(self.path, "<i2", count, offset=HEADER_BYTES + 2 * channels * first)[::channels]
        return np.asarray(pcm / FULL_SCALE, np.float32)


class SongFileIndex:
    """One box's recordings at this moment. Each folder is listed only once."""

    def __init__(self, state_dir: Path, box: str, bird: str) -> None:
        self._box, self._bird = names.safe_name(box), names.safe_name(bird)
        # These are listed first, so that one that is finished meanwhile is found in its new place.
        self._unfinished = list(
            _list(state_dir / names.UNFINISHED_FOLDER / self._bird, self._bird, self._box)
        )
        self._folder = state_dir / names.SONG_FOLDER / self._bird
        self._around: dict[date, list[tuple[float, str]]] = {}

    def before(self, until: float) -> Iterator[SongFile]:
        """The recordings that start by `until`, on its date or a neighbouring one, the newest first."""
        if (day := date.fromtimestamp(until)) not in self._around:
            folders = (self._folder / str(day + timedelta(days)) for days in (-1, 0, 1))
            days = (_list(folder, self._bird, self._box) for folder in folders)
            self._around[day] = sorted(chain(self._unfinished, *days), reverse=True)
        return _read_lengths(each for each in self._around[day] if each[0] <= until)


def unfinished_files(state_dir: Path, bird: str) -> Iterator[SongFile]:
    """Those of the bird in any box."""
    own = names.safe_name(bird)
    return _read_lengths(_list(state_dir / names.UNFINISHED_FOLDER / own, own))


def _read_lengths(listed: Iterable[tuple[float, str]]) -> Iterator[SongFile]:
    for start_time, name in listed:
        with suppress(OSError):
            samples = count_samples(path := Path(name))
            yield SongFile(start_time, start_time + samples / SAMPLE_RATE, path)


def _list(folder: Path, bird: str, box: str | None = None) -> Iterator[tuple[float, str]]:
    """Yields each recording's start time and path. `bird` and `box` are as a file's name spells them."""
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            name = names.UNFINISHED_NAME.fullmatch(file.name) or names.FINISHED_NAME.fullmatch(file.name)
            is_audio = not file.name.endswith(".csv")
            if name and is_audio and name["bird"] == bird and box in (None, name["box"]):
                with suppress(ValueError):  # The daemon did not give it this name.
                    yield names.start_time_of(name), file.path
