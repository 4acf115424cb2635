"""Finds a bird's saved recordings, and where each lies among the rows of the database."""

import math
import sqlite3
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from songbox.events import StatusEvent
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.masked import EDGE_SAMPLES
from songbox.recordings.masks import StreamPosition
from songbox.song import SAMPLE_RATE
from songbox.store.database.passages import LABEL_TABLES, OF_BOX, SLIP_S, Passage, live_syllables
from songbox.store.database.records import read_events
from songbox.store.database.recovery import stored_until
from songbox.store.database.songs import LONGEST_BOUT_S
from songbox.store.song import names
from songbox.store.song.recorder import LONGEST_RECORDING
from songbox.store.song.saved import SavedRecording, read_recording, start_by_labels, without_copies

ANY_SAMPLE = 2**62
LONGEST_CLOCK_STEP_S = 26 * 3600
STORING_S = 2  # A syllable is stored within this time of its end.


class SavedPassage(NamedTuple):
    """A passage with its recordings, which follow each other from `start`."""

    passage: Passage
    start: StreamPosition
    recordings: Sequence[SavedRecording]


def find_recordings(state_dir: Path, bird: str, bad_inputs: BadInputHandler) -> list[list[SavedRecording]]:
    """Returns them in order of time. Those that were cut from one stretch of song are listed together."""
    found = []
    for path in sorted((state_dir / names.SONG_FOLDER / names.safe_name(bird)).glob("*/*.wav")):
        with bad_inputs.catch():
            found.append(read_recording(path, bird))
    groups: list[list[SavedRecording]] = []
    latest: dict[str, list[SavedRecording]] = {}
    for recording in without_copies(found):
        group = latest.get(recording.box)
        if not (group and _continues(recording, group[-1])):
            groups.append(group := [])
        group.append(recording)
        latest[recording.box] = group
    return groups


def _continues(recording: SavedRecording, before: SavedRecording) -> bool:
    """A reload with another model ends a bout, although it loses no sample."""
    is_next = abs(recording.start_time - before.end_time) < SLIP_S
    return is_next and _is_cut(before) and recording.model == before.model


def _is_cut(recording: SavedRecording) -> bool:
    """Whether it may end within a bout."""
    return recording.samples >= LONGEST_RECORDING


class BoxHistory:
    """What the statuses say of the boxes in which a bird has been."""

    def __init__(self, database: sqlite3.Connection, bird: str) -> None:
        self._bird = bird
        self._by_run: defaultdict[tuple[str, str], list[StatusEvent]] = defaultdict(list)
        self._restarted: set[tuple[str, str]] = set()  # where a new input has begun the samples again
        for status in read_events(database, StatusEvent, "bird = ? ORDER BY serial", [bird]):
            own = self._by_run[key := (status.run, names.safe_name(status.box))]
            if own and status.sample < own[-1].sample and own[-1].state in ("stopped", "ended"):
                self._restarted.add(key)
            own.append(status)
        self._by_box: defaultdict[str, list[StatusEvent]] = defaultdict(list)
        for (_, box), own in self._by_run.items():
            self._by_box[box] += own
        for own in self._by_box.values():
            own.sort(key=attrgetter("time"))

    def locate(
        self, database: sqlite3.Connection, recordings: Sequence[SavedRecording]
    ) -> SavedPassage | None:
        """Returns None if the database does not know the run, or has not yet stored all of this song."""
        first, samples = recordings[0], sum(each.samples for each in recordings)
        if not (status := self._status_at(first)):
            return None
        start = first.start or self._estimate_start(database, status, first)
        end_time, last_status = start.time + samples / SAMPLE_RATE, self._by_run[start.run, first.box][-1]
        if last_status.state in ("listening", "gap") and last_status.time < end_time:
            query = "SELECT max(latest_time) FROM runs WHERE run = ?"
            latest_time = database.execute(query, [start.run]).fetchone()[0] or 0
            if (
                _is_cut(recordings[-1])
                or stored_until(database, last_status, latest_time) < end_time + STORING_S
            ):
                return None
        own = status.box, self._bird, start.run, " ".join(each.name for each in recordings)
        passage = Passage(*own, start.sample, start.sample + samples, start.time, end_time)
        if (start.run, first.box) not in self._restarted:
            passage = _across_clock_steps(database, passage)
        return SavedPassage(_whole_bouts(database, passage), start, recordings)

    def wrong_bird_spans(self, passage: Passage) -> list[tuple[float, float]]:
        """The times during which the passage's box had the alert, from the song that raised it."""
        own = self._by_run[passage.run, names.safe_name(passage.box)]
        return [
            (status.wrong_bird_since_time or status.time, following.time if following else math.inf)
            for status, following in zip_longest(own, own[1:])
            if status.sounds_like
        ]

    def _status_at(self, recording: SavedRecording) -> StatusEvent | None:
        if start := recording.start:  # A database that was moved has only the later part of a run.
            own = self._by_run.get((start.run, recording.box), [])
            return next((each for each in own if each.sample <= start.sample or each.time < start.time), None)
        # A status is stored a moment after its sample, so the middle of the recording is the safer time.
        own, middle = self._by_box[recording.box], (recording.start_time + recording.end_time) / 2
        place = bisect(own, middle, key=attrgetter("time"))
        return own[place - 1] if place and own[place - 1].state in ("listening", "gap") else None

    def _estimate_start(
        self, database: sqlite3.Connection, status: StatusEvent, recording: SavedRecording
    ) -> StreamPosition:
        """A recording without the chunk has its start only in its name."""
        time = recording.start_time
        span = Passage(status.box, self._bird, status.run, "", 0, ANY_SAMPLE, time, recording.end_time)
        if not (live := live_syllables(database, span)):
            sample = status.sample + round((time - status.time) * SAMPLE_RATE)
            return StreamPosition(status.run, max(sample, 0), time)
        sample = live[0].onset_sample + round((time - live[0].onset_time) * SAMPLE_RATE)
        exact = start_by_labels(recording.path, [row.onset_sample for row in live], sample)
        return StreamPosition(status.run, max(sample if exact is None else exact, 0), time)


def _across_clock_steps(database: sqlite3.Connection, passage: Passage) -> Passage:
    """If the computer's clock was set during a passage, its rows' times are not between those of its ends."""
    query = (
        f"SELECT min(onset_time), max(offset_time) FROM {{}} WHERE {OF_BOX} "
        f"AND onset_time BETWEEN :start_time - {LONGEST_CLOCK_STEP_S} AND :end_time + {LONGEST_CLOCK_STEP_S} "
        "AND onset_sample >= :start_sample AND offset_sample <= :end_sample"
    )
    for table in ("bouts", "syllables"):  # The bouts are far fewer, so they are asked first.
        first, last = database.execute(query.format(table), passage._asdict()).fetchone()
        if first is None or (passage.start_time - SLIP_S < first and last < passage.end_time + SLIP_S):
            return passage
    return passage._replace(start_time=min(first, passage.start_time), end_time=max(last, passage.end_time))


def _whole_bouts(database: sqlite3.Connection, passage: Passage) -> Passage:
    """Leaves out a bout or syllable that was only partly saved, so that each has one model's labels."""
    start, end = passage.start_sample, passage.end_sample
    for table, longest_s in zip(LABEL_TABLES, (10, LONGEST_BOUT_S), strict=True):
        rows = database.execute(
            f"SELECT onset_sample, offset_sample FROM {table} WHERE {OF_BOX} "
            f"AND onset_time BETWEEN :start_time - {longest_s} AND :end_time AND offset_time > :start_time "
            "AND offset_sample > :start_sample AND onset_sample < :end_sample",
            passage._asdict(),
        )
        for onset, offset in rows:
            start = max(start, offset) if onset < passage.start_sample - EDGE_SAMPLES else start
            end = min(end, onset) if offset > passage.end_sample + EDGE_SAMPLES else end
    return passage._replace(start_sample=start, end_sample=max(start, end))
