"""The bouts that the daemon has counted, read back to be counted under another tree."""

import json
import sqlite3
from collections.abc import Iterator, Sequence

from songbox.events import Place
from songbox.grammar.periods import minute_start
from songbox.grammar.songs import Song

LONGEST_BOUT_S = 1800


def counted_songs(
    database: sqlite3.Connection,
    bird: str,
    model: str,
    after: float,
    until: float,
    box: str | None = None,
    last: Place = ("", 0),
    without: Sequence[str] = (),
) -> Iterator[Song]:
    """The songs that start in a range, in order, without those that a run published later than `last`.

    `box` takes one box, and `without` leaves some out.
    A song's start is exact. Its other times are right to the minute, which spares reading most syllables.
    """
    bouts = database.execute(
        "SELECT labels, masked_places, onset_time, offset_time, "
        "run, serial, box, onset_sample, offset_sample FROM bouts "
        "WHERE bird = ? AND onset_time > ? AND onset_time <= ? AND model = ? AND box = coalesce(?, box) "
        f"AND NOT (run = ? AND serial > ?) AND box NOT IN ({', '.join('?' * len(without))}) "
        "ORDER BY onset_time",
        (bird, after, until, model, box, *last, *without),
    )
    for text, masked, onset_time, offset_time, *place in bouts:
        labels = json.loads(text)
        times = [onset_time] * len(labels)
        if minute_start(onset_time) != minute_start(offset_time):
            rows = database.execute(
                "SELECT onset_time FROM syllables WHERE run = ? AND serial < ? AND box = ? "
                "AND onset_sample >= ? AND offset_sample <= ? ORDER BY serial DESC LIMIT ?",
                (*place, len(labels)),
            ).fetchall()
            if len(rows) == len(labels):  # a failing disk may have lost some
                times = [time for (time,) in reversed(rows)]
        yield Song(labels, times, times, masked=json.loads(masked))
