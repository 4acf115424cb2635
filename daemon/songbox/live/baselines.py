"""Loads or fits a box's baseline, and tests its stored song. This is too slow for the live loop."""

import itertools
import math
import sqlite3
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from songbox.events import Place
from songbox.grammar.baseline import BASELINE_DAYS, MIN_SONGS, Baseline, fit_baseline
from songbox.grammar.bouts import Song
from songbox.grammar.change import ChangeDetector, GrammarChange
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, day_start, hour_start, local_day, minute_start
from songbox.grammar.windows import HOURS_KEPT_S
from songbox.store.database.baselines import BaselineRecord, latest_baseline, read_checkpoint
from songbox.store.database.counts import CountsKey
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


class BaselineResult(NamedTuple):
    """`recount` has the minutes and the hours, if asked for or if the baseline is not the one in use."""

    baseline: Baseline | None
    adoption: BaselineRecord | None
    recount: tuple[dict[int, Counts], dict[int, Counts]] | None
    detector: ChangeDetector | None
    tested_until: float
    changes: list[GrammarChange]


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
    key, other_boxes, chosen, in_use, oldest_hour, last, now, must_recount = request
    box, bird, model = key
    with reading(path) as database:
        baseline = (
            chosen or latest_baseline(database, bird, model, only_fitted=True) or _fit(database, key, now)
        )
        adoption = recount = detector = None
        tested_until, changes = math.inf, []
        if must_recount or (baseline and baseline.id) != (in_use and in_use.id):
            since = min(now - HOURS_KEPT_S, oldest_hour) - LONGEST_BOUT_S
            songs = list(counted_songs(database, bird, model, since, math.inf, box, last))
            recent = [song for song in songs if song.start_time > now - HOUR_S - LONGEST_BOUT_S]
            recount = count_songs(baseline, recent, minute_start), count_songs(baseline, songs, hour_start)
        if baseline:
            adoption = BaselineRecord(bird, model, not chosen, baseline.id, msgspec.json.encode(baseline))
            tested_until, state = read_checkpoint(database, bird, model, baseline, other_boxes)
            detector = ChangeDetector(baseline, state)
            for song in counted_songs(
                database, bird, model, tested_until, math.inf, last=last, without=other_boxes
            ):
                changes += detector.add(song)
                tested_until = song.start_time
    return BaselineResult(baseline, adoption, recount, detector, tested_until, changes)


def _fit(database: sqlite3.Connection, key: CountsKey, now: float) -> Baseline | None:
    """From the first days with song, once they are over. A bird that sings little takes more of them."""
    stored = counted_songs(database, key.bird, key.model, -math.inf, day_start(now))
    songs: list[Song] = []
    for days, (_, own) in enumerate(itertools.groupby(stored, lambda song: local_day(song.start_time)), 1):
        songs += own
        if days >= BASELINE_DAYS and len(songs) >= MIN_SONGS:
            return fit_baseline(songs)
    return None
