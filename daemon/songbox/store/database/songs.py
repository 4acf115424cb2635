"""Reads a bird's stored songs."""

import itertools
import logging
import sqlite3
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from songbox.events import Place
from songbox.grammar.bouts import Song, SyllableRow, song_of, split_bouts
from songbox.grammar.periods import minute_start
from songbox.store.database.schema import check_times

LONGEST_BOUT_S = 1800
_LABELS, _PLACES = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(list[int])

log = logging.getLogger(__name__)


def stored_songs(database: sqlite3.Connection, bird: str, since: float, until: float) -> Iterator[Song]:
    """Cuts the syllables in and around a time range into songs, as the daemon did. A status is a break."""
    breaks = defaultdict(list)
    statuses = "SELECT run, box, serial FROM statuses WHERE bird = ? ORDER BY serial"
    for run, box, serial in database.execute(statuses, [bird]):
        breaks[run, box].append(serial)
    # The order is by serial, as the samples begin again when a reload gives a box another input.
    rows = database.execute(
        "SELECT run, box, model, serial, seq, onset_sample, offset_sample, label, onset_time, offset_time, "
        "trial, masked FROM syllables "
        "WHERE bird = ? AND onset_time BETWEEN ? AND ? AND NOT wrong_bird ORDER BY run, box, serial",
        (bird, since - 2 * LONGEST_BOUT_S, until + 2 * LONGEST_BOUT_S),
    )
    models = set()
    # A relabelled syllable has a negative serial, and the number of its passage as `seq`.
    parts = itertools.groupby(
        rows, lambda row: (row[:3], bisect_right(breaks[row[:2]], row[3]) if row[3] >= 0 else -row[4])
    )
    for ((_, box, model), _), unbroken in parts:
        for song in map(song_of, split_bouts(SyllableRow(*row[5:]) for row in unbroken)):
            models.add(model)
            check_times(*song.onsets_s, *song.offsets_s)
            yield song._replace(labels=tuple(map(sys.intern, song.labels)), recording=box)
    if len(models) > 1:
        log.warning(
            "%s was labelled by %d models; a new model can look like a new grammar, "
            "unless `songbox relabel` has labelled the earlier song with it",
            bird,
            len(models),
        )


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
    """Reads the bouts that start in a range, in order, without those that a run published after `last`.

    `box` takes one box, and `without` leaves some out. This is far quicker than `stored_songs`, because only
    a song's start is exact. Its other times are right to the minute.
    """
    bouts = database.execute(
        "SELECT labels, masked_places, onset_time, offset_time, run, box FROM bouts "
        "WHERE bird = ? AND onset_time > ? AND onset_time <= ? AND model = ? AND box = coalesce(?, box) "
        f"AND NOT (run = ? AND serial > ?) AND box NOT IN ({', '.join('?' * len(without))}) "
        "AND NOT wrong_bird ORDER BY onset_time",
        (bird, after, until, model, box, *last, *without),
    )
    for text, masked, onset_time, offset_time, *place in bouts:
        try:
            labels, places = _LABELS.decode(text), _PLACES.decode(masked)
        except (msgspec.DecodeError, TypeError):  # The row is damaged, so its syllables stand in for it.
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
            if len(rows) == len(labels):  # A failing disk may have lost some.
                times = [row[0] for row in rows]
        if labels:
            yield Song(labels, times, times, masked=places)
