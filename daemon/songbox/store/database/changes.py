"""Tests a bird's stored song for changes of grammar, and compares the result with the stored changes."""

import heapq
import math
import sqlite3
from collections.abc import Sequence
from operator import attrgetter

from songbox.events import ChangeEvent, Place
from songbox.grammar.change import ChangeDetector, GrammarChange
from songbox.grammar.tree import last_label
from songbox.store.database.baselines import is_relabelled
from songbox.store.database.counts import CountsKey
from songbox.store.database.records import read_events
from songbox.store.database.songs import counted_songs


def find_changes(
    database: sqlite3.Connection,
    key: CountsKey,
    other_boxes: Sequence[str],
    detector: ChangeDetector,
    after: float,
    last: Place = ("", 0),
) -> tuple[list[GrammarChange], float]:
    """Gives the detector the songs after a time. Returns its changes, and the start of the last song."""
    _, bird, model = key
    models = {model}
    if is_relabelled(database, bird, model):
        # Song that could not be relabelled holds the earlier changes, if it has the same baseline.
        query = "SELECT model FROM baselines WHERE (bird, id) = (?, ?)"
        models.update(each for (each,) in database.execute(query, (bird, detector.baseline.id)))
    songs = (
        counted_songs(database, bird, each, after, math.inf, last=last, without=other_boxes)
        for each in sorted(models)
    )
    changes = []
    for song in heapq.merge(*songs, key=attrgetter("start_time")):
        changes += detector.add(song)
        after = song.start_time
    return changes, after


def stored_changes(database: sqlite3.Connection, bird: str, without: Sequence[str] = ()) -> list[ChangeEvent]:
    """The bird's changes of grammar in the order of their storing, except in the boxes in `without`."""
    changes = read_events(database, ChangeEvent, "bird = ? AND measure ISNULL ORDER BY rowid", [bird])
    return [change for change in changes if change.box not in without]


def is_same_change(found: GrammarChange, stored: ChangeEvent) -> bool:
    """Other labels give a change a slightly different time, and perhaps a longer or shorter context."""
    is_simultaneous = found.since_time <= stored.time and stored.since_time <= found.time
    return is_simultaneous and last_label(found.context) == last_label(stored.context)
