"""Finds the recording that holds each stored syllable, and the syllable's place in it."""

import logging
import math
import os
import sqlite3
from bisect import bisect, bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.masks import StreamPosition
from songbox.song import SAMPLE_RATE
from songbox.store.database.passages import SLIP_S
from songbox.store.song import names
from songbox.store.song.saved import (
    COMPARED_ONSETS,
    SavedRecording,
    named_time,
    read_recording,
    start_by_labels,
    without_copies,
)

ROW_COLUMNS = ("bird", "box", "run", "onset_sample", "offset_sample", "onset_time")
PLACE_COLUMNS = ("recording_path", "recording_onset_sample", "recording_offset_sample")
DAY_S = 86_400
REACH_S = 3600  # No recording is this long, and the clock is seldom set by more.
NAME_PRECISION_S = 0.001

Row = tuple[str, str, str, int, int, float]
"""The cells of `ROW_COLUMNS`."""
Place = tuple[str | None, int | None, int | None]
"""The cells of `PLACE_COLUMNS`. Each is None if it is not known."""

log = logging.getLogger(__name__)


class SavedSong:
    """A bird's finished recordings. It is quickest when it is asked in order of time."""

    def __init__(self, state_dir: Path, bird: str) -> None:
        self._bird, self._folder = bird, state_dir / names.SONG_FOLDER / names.safe_name(bird)
        self._days: dict[str, float] = {}  # The folders, each with about the time at which its day begins.
        for path in self._folder.glob("????-??-??"):
            with suppress(ValueError, OSError):
                self._days[path.name] = datetime.fromisoformat(path.name).timestamp()
        self._listings: dict[str, list[tuple[float, str]]] = {}
        self._recordings: dict[tuple[str, str], SavedRecording | None] = {}
        self._starts: dict[str, StreamPosition | None] = {}  # Of the recordings without a start, by name.

    def around(self, since: float, until: float) -> list[SavedRecording]:
        """The recordings that begin in or near this time, in order."""
        since, until = since - REACH_S, until + REACH_S
        # The daemon may have been in another time zone.
        days = (day for day, start in self._days.items() if since - 2 * DAY_S < start < until + DAY_S)
        self._listings = {day: self._listings.get(day) or sorted(self._list(day)) for day in days}
        files = [
            (day, file)
            for day, listing in self._listings.items()
            for _, file in listing[bisect(listing, (since,)) : bisect(listing, (until,))]
        ]
        self._recordings = {file: self._recordings.get(file) or self._read(*file) for file in files}
        found = without_copies(self._recordings.values())
        self._starts = {each.name: self._starts[each.name] for each in found if each.name in self._starts}
        return found

    def start_of(
        self, database: sqlite3.Connection, recording: SavedRecording, box: str
    ) -> StreamPosition | None:
        """Where the recording begins in its box's stream, if that is known to the sample."""
        if not recording.start and recording.name not in self._starts:
            self._starts[recording.name] = self._start_by_labels(database, recording, box)
        return recording.start or self._starts[recording.name]

    def _start_by_labels(
        self, database: sqlite3.Connection, recording: SavedRecording, box: str
    ) -> StreamPosition | None:
        published = (
            "SELECT onset_time, onset_sample, run FROM {} "
            "WHERE bird = ?1 AND onset_time BETWEEN ?2 AND ?3 AND box = ?4 AND +serial > 0"
        )
        query = f"{published.format('syllables')} UNION ALL {published.format('replaced_syllables')}"
        values = self._bird, recording.start_time, recording.end_time, box
        if not (live := database.execute(f"{query} ORDER BY 1 LIMIT {COMPARED_ONSETS}", values).fetchall()):
            return None
        time, sample, run = live[0]
        estimate = sample + round((recording.start_time - time) * SAMPLE_RATE)
        start = start_by_labels(recording.path, [onset for _, onset, _ in live], estimate)
        return None if start is None else StreamPosition(run, start, time + (start - sample) / SAMPLE_RATE)

    def _list(self, day: str) -> Iterator[tuple[float, str]]:
        """Yields each recording's start time and file name."""
        try:
            for file in os.listdir(self._folder / day):  # noqa: PTH208 (paths take five times as long)
                if file.endswith(".wav"):
                    if name := names.FINISHED_NAME.fullmatch(file):
                        yield named_time(name) or math.inf, file
                    elif renamed := self._read(day, file):
                        yield renamed.start_time, file
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            log.warning("%s: %s; its recordings are left out", self._folder / day, error.strerror)

    def _read(self, day: str, file: str) -> SavedRecording | None:
        path = self._folder.joinpath(day, file)
        try:
            return read_recording(path, self._bird)
        except (SongboxError, OSError) as error:
            if path.exists():  # Otherwise the daemon has just deleted or renamed it.
                log.warning("%s; it is left out", error)
            return None


def _path_in_state_dir(recording: SavedRecording) -> str:
    return "/".join(recording.path.parts[-4:])


class PlaceFinder:
    """A syllable has a place only in a recording that holds all of it. `name_of` names that recording."""

    def __init__(
        self, state_dir: Path, name_of: Callable[[SavedRecording], str] = _path_in_state_dir
    ) -> None:
        self._state_dir, self._name_of = state_dir, name_of
        self._saved: dict[str, SavedSong] = {}
        self._restarts: dict[tuple[str, str], bool] = {}

    def find(self, database: sqlite3.Connection, rows: Sequence[Row]) -> list[Place]:
        """The rows are in order of time."""
        places: list[Place] = [(None, None, None)] * len(rows)
        streams: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        for number, row in enumerate(rows):
            streams[row[:3]].append(number)
        for numbers in streams.values():
            self._find_in_stream(database, rows, numbers, places)
        return places

    def _find_in_stream(
        self, database: sqlite3.Connection, rows: Sequence[Row], numbers: list[int], places: list[Place]
    ) -> None:
        """Fills in the places of the rows with these numbers, which are all of one box in one run."""
        bird, box, run, *_, since = rows[numbers[0]]
        until, safe_box = rows[numbers[-1]][5], names.safe_name(box)
        if bird not in self._saved:
            self._saved[bird] = SavedSong(self._state_dir, bird)
        saved = self._saved[bird]
        if not (recordings := [each for each in saved.around(since, until) if each.box == safe_box]):
            return
        by_sample = sorted(numbers, key=lambda at: rows[at][3])
        onsets = [rows[at][3] for at in by_sample]
        for recording in recordings:
            is_near = since - SLIP_S < recording.end_time and recording.start_time < until + SLIP_S
            if not (recording.start or is_near):
                continue
            name = self._name_of(recording)
            if not (start := saved.start_of(database, recording, box)):
                ends = recording.start_time + NAME_PRECISION_S, recording.end_time - NAME_PRECISION_S
                for at in numbers[slice(*(bisect(numbers, end, key=lambda at: rows[at][5]) for end in ends))]:
                    *_, onset, offset, time = rows[at]
                    if time + (offset - onset) / SAMPLE_RATE <= ends[1]:
                        places[at] = name, None, None
            elif start.run == run:
                first, end = start.sample, start.sample + recording.samples
                origin = start.time - first / SAMPLE_RATE
                for at in by_sample[bisect_left(onsets, first) : bisect_left(onsets, end)]:
                    _, _, _, onset, offset, time = rows[at]
                    # The times disagree if the computer's clock was set, or if the samples began again.
                    is_on_time = -SLIP_S < time - onset / SAMPLE_RATE - origin < SLIP_S
                    if offset <= end and (is_on_time or not self._has_restarted(database, box, run)):
                        places[at] = name, onset - first, offset - first

    def _has_restarted(self, database: sqlite3.Connection, box: str, run: str) -> bool:
        """Whether a reload gave the box another input, so that the same sample's number came twice."""
        if (box, run) not in self._restarts:
            query = "SELECT sample, state FROM statuses WHERE run = ? AND box = ? ORDER BY serial"
            self._restarts[box, run] = any(
                later < sample and state in ("stopped", "ended")
                for (sample, state), (later, _) in pairwise(database.execute(query, (run, box)))
            )
        return self._restarts[box, run]
