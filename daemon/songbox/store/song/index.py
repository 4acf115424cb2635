"""Finds a box's recordings again, finished or not, by the times in their names."""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.recordings.masks import HEADER_BYTES
from songbox.song import SAMPLE_RATE, Audio
from songbox.store.song.names import DRAFT, DRAFTS_FOLDER, OUR_FILE, SONG_FOLDER, safe_name, start_time_of
from songbox.store.song.recorder import FULL_SCALE
from songbox.store.song.unfinished import count_samples

Listing = list[tuple[float, str]]
"""The start times and paths of files."""


class SongFile(NamedTuple):
    start_time: float
    end_time: float
    path: Path

    def read(self, start_time: float, end_time: float) -> Audio:
        """As much of this stretch as the recording has. Raises OSError if it has just been moved."""
        first, last = (max(0, round((at - self.start_time) * SAMPLE_RATE)) for at in (start_time, end_time))
        last = min(last, count_samples(self.path))
        with self.path.open("rb") as file:
            file.seek(HEADER_BYTES + 2 * first)
            pcm = file.read(2 * max(0, last - first))
        return np.asarray(np.frombuffer(pcm, "<i2", len(pcm) // 2) / FULL_SCALE, np.float32)


class SongFileIndex:
    """One box's recordings as they lie now: each folder is listed only once."""

    def __init__(self, state_dir: Path, box: str, bird: str) -> None:
        self._box, self._bird = safe_name(box), safe_name(bird)
        # Drafts first: one that is filed meanwhile is then found in its new place.
        self._drafts = self._list(state_dir / DRAFTS_FOLDER / self._bird)
        self._folder = state_dir / SONG_FOLDER / self._bird
        self._around: dict[date, Listing] = {}

    def before(self, until: float) -> Iterator[SongFile]:
        """Those that start by `until`, on its date or a neighbouring one, the newest first."""
        if (day := date.fromtimestamp(until)) not in self._around:
            days = (self._list(self._folder / str(day + timedelta(days))) for days in (-1, 0, 1))
            self._around[day] = sorted(sum(days, self._drafts), reverse=True)
        for start_time, name in self._around[day]:
            if start_time <= until:
                with suppress(OSError):
                    samples = count_samples(path := Path(name))
                    yield SongFile(start_time, start_time + samples / SAMPLE_RATE, path)

    def _list(self, folder: Path) -> Listing:
        found = []
        with suppress(OSError), os.scandir(folder) as files:
            for file in files:
                name = DRAFT.fullmatch(file.name) or OUR_FILE.fullmatch(file.name)
                is_audio = not file.name.endswith(".csv")
                if name and is_audio and (name["box"], name["bird"]) == (self._box, self._bird):
                    with suppress(ValueError):  # not a file of ours after all
                        found.append((start_time_of(name), file.path))
        return found
