"""The bouts that the daemon has counted, read back to be counted under another tree."""

import sqlite3
from collections.abc import Iterator, Sequence

import msgspec

from songbox.events import Place
from songbox.grammar.periods import minute_start
from songbox.grammar.songs import Song

LONGEST_BOUT_S = 1800
_LABELS, _PLACES = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(list[int])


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
        "run, box FROM bouts "
        "WHERE bird = ? AND onset_time > ? AND onset_time <= ? AND model = ? AND box = coalesce(?, box) "
        f"AND NOT (run = ? AND serial > ?) AND box NOT IN ({', '.join('?' * len(without))}) "
        "AND NOT wrong_bird ORDER BY onset_time",
        (bird, after, until, model, box, *last, *without),
    )
    for text, masked, onset_time, offset_time, *place in bouts:
        try:
            labels, places = _LABELS.decode(text), _PLACES.decode(masked)
        except (msgspec.DecodeError, TypeError):  # a damaged row, which its syllables can stand in for
            labels, places = [], []
        times = [onset_time] * len(labels)
        if not labels or minute_start(onset_time) != minute_start(offset_time):
            rows = database.execute(
                "SELECT onset_time, label, masked FROM syllables "
                "WHERE bird = ? AND onset_time BETWEEN ? AND ? AND +run = ? AND box = ? ORDER BY serial",
                (bird, onset_time, offset_time, *place),
            ).fetchall()
            if not labels:
                labels, places = [row[1] for row in rows], [at for at, row in enumerate(rows) if row[2]]
            if len(rows) == len(labels):  # a failing disk may have lost some
                times = [row[0] for row in rows]
        if labels:
            yield Song(labels, times, times, masked=places)
