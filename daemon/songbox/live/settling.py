"""Settles which baseline a box is under, and goes over its stored song. Too slow for the live loop."""

import itertools
import math
import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from songbox.events import Place
from songbox.grammar.baseline import BASELINE_DAYS, MIN_SONGS, Baseline, fit_baseline, local_day
from songbox.grammar.change import ChangeDetector, GrammarChange
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, hour_start, minute_start
from songbox.grammar.songs import Song
from songbox.grammar.windows import REMEMBERED_S
from songbox.store.baselines import Adoption, latest_baseline, read_checkpoint
from songbox.store.database import Subject, reading
from songbox.store.songs import LONGEST_BOUT_S, counted_songs
from songbox.store.writer import Store


class Settled(NamedTuple):
    """`recount` has the minutes and the hours, if the baseline is another than the one in use."""

    baseline: Baseline | None
    adoption: Adoption | None
    recount: tuple[dict[int, Counts], dict[int, Counts]] | None
    detector: ChangeDetector | None
    tested_until: float
    changes: list[GrammarChange]


def settle(
    store: Store,
    subject: Subject,
    twins: Sequence[str],
    chosen: Baseline | None,
    in_use: Baseline | None,
    oldest_hour: float,
    last: Place,
) -> Settled:
    """Takes in every bout up to `last`, and no later one.

    The test for changes follows a bird from box to box, but `twins`, the other boxes that have this bird and
    model now, each have their own.
    """
    box, bird, model = subject
    store.wait_until_written()
    with reading(store.path) as database:
        baseline = (
            chosen or latest_baseline(database, bird, model, only_fitted=True) or _fit(database, subject)
        )
        adoption = recount = detector = None
        tested_until, changes = math.inf, []
        if (baseline and baseline.id) != (in_use and in_use.id):
            now = time.time()
            since = min(now - REMEMBERED_S, oldest_hour) - LONGEST_BOUT_S
            songs = list(counted_songs(database, bird, model, since, math.inf, box, last))
            recent = [song for song in songs if song.start_time > now - HOUR_S - LONGEST_BOUT_S]
            recount = count_songs(baseline, recent, minute_start), count_songs(baseline, songs, hour_start)
        if baseline:
            adoption = Adoption(bird, model, not chosen, baseline.id, msgspec.json.encode(baseline))
            tested_until, state = read_checkpoint(database, bird, model, baseline, twins)
            detector = ChangeDetector(baseline, state)
            for song in counted_songs(
                database, bird, model, tested_until, math.inf, last=last, without=twins
            ):
                changes += detector.add(song)
                tested_until = song.start_time
    return Settled(baseline, adoption, recount, detector, tested_until, changes)


def _fit(database: sqlite3.Connection, subject: Subject) -> Baseline | None:
    """From the first days with song, once they are over. A bird that sings little takes more of them."""
    midnight = time.mktime((*time.localtime()[:3], 0, 0, 0, 0, 0, -1))
    stored = counted_songs(database, subject.bird, subject.model, -math.inf, midnight)
    songs: list[Song] = []
    for days, (_, own) in enumerate(itertools.groupby(stored, lambda song: local_day(song.start_time)), 1):
        songs += own
        if days >= BASELINE_DAYS and len(songs) >= MIN_SONGS:
            return fit_baseline(songs)
    return None
