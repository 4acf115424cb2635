"""The times in which the lack of a row does not mean that the bird was silent."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from songbox.store.database.losses import read_losses


class Gap(NamedTuple):
    start_time: float
    end_time: float
    what: str
    cause: str
    box: str


def read_gaps(database: sqlite3.Connection, bird: str, since: float, until: float) -> list[Gap]:
    """They are in order, within the range, and do not overlap. One with several causes lists them all."""
    losses = [
        Gap(loss.start_time, loss.end_time, loss.what, loss.cause, loss.box or "")
        for loss in read_losses(database, bird, since, until)
    ]
    edges: defaultdict[float, set[Gap]] = defaultdict(set)
    for gap in [*losses, *_from_statuses(database, bird, until)]:
        if (start := max(gap.start_time, since)) < (end := min(gap.end_time, until)):
            edges[start].add(gap)
            edges[end].add(gap)
    gaps: list[Gap] = []
    present: set[Gap] = set()
    for start, end in pairwise(sorted(edges)):
        if present := present ^ edges[start]:
            texts = zip(*(gap[2:] for gap in sorted(present)), strict=True)
            gaps.append(Gap(start, end, *("; ".join(dict.fromkeys(filter(None, each))) for each in texts)))
    return gaps


def _from_statuses(database: sqlite3.Connection, bird: str, until: float) -> Iterator[Gap]:
    """Neither a clean stop nor another bird's visit is a loss."""
    running: set[str] = set()
    stop: tuple[float, tuple[str, str, int]] | None = None  # its time, and its place in a stream
    visits: dict[str, Gap] = {}
    query = (
        "SELECT box, run, sample, state, time, sounds_like, coalesce(wrong_bird_since_time, time) "
        "FROM statuses WHERE bird = ? ORDER BY time, serial"
    )
    for box, run, sample, state, time, sounds_like, visit_start in database.execute(query, [bird]):
        if is_stopped := state in ("stopped", "ended"):
            running.discard(box)
            stop = None if running else stop or (time, (box, run, sample))
        else:
            running.add(box)
            # A reload with a new model stops a box and starts it again, with no sample between.
            if stop and stop[1] != (box, run, sample):
                yield Gap(stop[0], time, "stopped", "no box was listening to the bird", "")
            stop = None
        if sounds_like:
            cause = f"the song sounded like that of {sounds_like}"
            visits.setdefault(box, Gap(visit_start, until, "wrong_bird", cause, box))
        if box in visits and (is_stopped or not sounds_like):
            yield _until_own_song(database, bird, visits.pop(box)._replace(end_time=time))
    yield from visits.values()


def _until_own_song(database: sqlite3.Connection, bird: str, visit: Gap) -> Gap:
    """The status that ends the alert comes after the own bird's first bout, which is no part of the visit."""
    rows = "FROM syllables WHERE bird = ?1 AND box = ?2 AND onset_time BETWEEN ?3 AND ?4"
    query = f"SELECT min(onset_time) {rows} AND onset_time > (SELECT max(onset_time) {rows} AND wrong_bird)"
    (onset,) = database.execute(query, (bird, visit.box, visit.start_time, visit.end_time)).fetchone()
    return visit._replace(end_time=onset or visit.end_time)
