"""Loads or fits a box's baseline, and tests its stored song. This is too slow for the live loop."""

import itertools
import math
import sqlite3
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from songbox.acoustics.change import MeasureChange
from songbox.events import ChangeEvent, Place
from songbox.grammar.baseline import BASELINE_DAYS, MIN_SONGS, Baseline, fit_baseline
from songbox.grammar.bouts import Song
from songbox.grammar.change import ChangeDetector, GrammarChange
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, day_start, hour_start, local_day, minute_start
from songbox.grammar.windows import HOURS_KEPT_S
from songbox.store.database.baselines import (
    BaselineRecord,
    Checkpoint,
    fitted_baseline,
    is_relabelled,
    read_checkpoint,
)
from songbox.store.database.changes import find_changes, is_same_change, stored_changes
from songbox.store.database.counts import CountsKey, CountsTable
from songbox.store.database.measure_changes import find_measure_changes, has_untested_song
from songbox.store.database.records import reading
from songbox.store.database.songs import LONGEST_BOUT_S, counted_songs
from songbox.store.database.writer import DatabaseWriter
from songbox.support.jobs import JobProcess


class BaselineRequest(NamedTuple):
    """Every bout up to `last` is to be taken in, and no later one.

    The test for changes follows a bird from box to box, but the `other_boxes` that have this bird and
    model now each have their own.
    """

    key: CountsKey
    other_boxes: Sequence[str]
    chosen: Baseline | None
    in_use: Baseline | None
    oldest_hour: float
    last: Place
    now: float
    must_recount: bool = False
    is_relabelled: bool = False
    """The stored song has been relabelled since the box last read it."""


class BaselineResult(NamedTuple):
    """`recount` has the minutes and the hours, if asked for or if the baseline is not the one in use."""

    baseline: Baseline | None
    adoption: BaselineRecord | None
    recount: tuple[dict[int, Counts], dict[int, Counts]] | None
    detector: ChangeDetector | None
    tested_until: float
    changes: list[GrammarChange]
    last_change: ChangeEvent | None = None


class BaselineFitter:
    """Takes one box at a time. Its thread only waits: for the database, then for the process that works."""

    def __init__(self, database: DatabaseWriter) -> None:
        self._database, self._thread, self._process = (
            database,
            ThreadPoolExecutor(1, "baselines"),
            JobProcess(),
        )

    def submit(self, request: BaselineRequest) -> Future[BaselineResult]:
        return self._thread.submit(self._fit_or_load, request)

    def test_measures(
        self, key: CountsKey, until: float
    ) -> Future[tuple[list[MeasureChange], Checkpoint] | None]:
        def test() -> tuple[list[MeasureChange], Checkpoint] | None:
            self._database.wait_until_written()
            arguments = self._database.path, key, until
            return (
                self._process.call(find_measure_changes, *arguments)
                if has_untested_song(*arguments)
                else None
            )

        return self._thread.submit(test)

    def close(self) -> None:
        self._process.close()
        self._thread.shutdown(cancel_futures=True)

    def _fit_or_load(self, request: BaselineRequest) -> BaselineResult:
        self._database.wait_until_written()
        if (
            request.chosen
            or request.in_use
            or request.must_recount
            or _has_earlier_song(self._database.path, request)
        ):
            return self._process.call(_fit_or_load, self._database.path, request)
        return BaselineResult(None, None, None, None, math.inf, [])  # a new bird needs no process


def _has_earlier_song(path: Path, request: BaselineRequest) -> bool:
    key, now = request.key, request.now
    with reading(path) as database:
        songs = counted_songs(database, key.bird, key.model, -math.inf, day_start(now))
        return next(songs, None) is not None


def _fit_or_load(path: Path, request: BaselineRequest) -> BaselineResult:
    key, other_boxes, chosen, in_use, oldest_hour, last, now, must_recount, is_stale = request
    box, bird, model = key
    with reading(path) as database:
        baseline = (
            chosen or fitted_baseline(database, bird, model) or fit_first_days(database, bird, model, now)
        )
        adoption = recount = detector = None
        tested_until, changes = math.inf, []
        if must_recount or (baseline and baseline.id) != (in_use and in_use.id):
            since = min(now - HOURS_KEPT_S, oldest_hour) - LONGEST_BOUT_S
            songs = list(counted_songs(database, bird, model, since, math.inf, box, last))
            recent = [song for song in songs if song.start_time > now - HOUR_S - LONGEST_BOUT_S]
            recount = count_songs(baseline, recent, minute_start), count_songs(baseline, songs, hour_start)
            if is_stale:  # the earlier model's time of listening has come with its song
                for name, periods in zip(("minutes", "hours"), recount, strict=True):
                    first = now - HOUR_S if name == "minutes" else since + LONGEST_BOUT_S
                    for start, heard_s in CountsTable(database, name, key).heard_since(first).items():
                        periods.setdefault(start, Counts()).heard_s = heard_s
        stored = stored_changes(database, bird, other_boxes) if is_relabelled(database, bird, model) else []
        if baseline:
            adoption = BaselineRecord(bird, model, not chosen, baseline.id, msgspec.json.encode(baseline))
            tested_until, state = read_checkpoint(database, bird, model, baseline, other_boxes)
            if is_stale:
                tested_until, state = baseline.end_time, None
            detector = ChangeDetector(baseline, state)
            found, tested_until = find_changes(database, key, other_boxes, detector, tested_until, last)
            # A change that was reported under the earlier labels is not reported again.
            changes = [each for each in found if not any(is_same_change(each, old) for old in stored)]
    return BaselineResult(baseline, adoption, recount, detector, tested_until, changes, *stored[-1:])


def fit_first_days(database: sqlite3.Connection, bird: str, model: str, now: float) -> Baseline | None:
    """From the first days with song, once they are over. A bird that sings little takes more of them."""
    stored = counted_songs(database, bird, model, -math.inf, day_start(now))
    songs: list[Song] = []
    for days, (_, own) in enumerate(itertools.groupby(stored, lambda song: local_day(song.start_time)), 1):
        songs += own
        if days >= BASELINE_DAYS and len(songs) >= MIN_SONGS:
            return fit_baseline(songs)
    return None
