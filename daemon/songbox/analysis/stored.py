"""Cuts a bird's stored syllables into the songs that the daemon counted."""

import itertools
import logging
import sqlite3
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from songbox.errors import SongboxError
from songbox.events import TrialKind
from songbox.grammar.songs import Song, song_spans
from songbox.store.database.losses import read_losses, summarise
from songbox.store.database.records import reading

log = logging.getLogger(__name__)

MARGIN_S = 3600  # longer than any bout, so that the range's ends cut none
BATCH = 100_000


def stored_songs(path: Path, bird: str | None, since: float, until: float) -> Iterator[Song]:
    """Songs in and around a time range. `bird` may be None where only one has sung."""
    with reading(path) as database:
        yield from _songs(database, _bird(path, database, bird), since - MARGIN_S, until + MARGIN_S)


def stored_heard(path: Path, bird: str | None, since: float, until: float) -> dict[int, float]:
    query = (
        "SELECT start_time, sum(heard_s) FROM hours WHERE bird = ? AND start_time >= ? AND end_time <= ? "
        "GROUP BY start_time"
    )
    with reading(path) as database:
        return dict(database.execute(query, (_bird(path, database, bird), since, until)))


def stored_notes(path: Path, bird: str | None, since: float, until: float) -> list[str]:
    """What a reader of the analysis must know about the song that it lacks."""
    with reading(path) as database:
        bird = _bird(path, database, bird)
        losses = read_losses(database, bird, since, until)
        query = "SELECT count(*) FROM bouts WHERE bird = ? AND onset_time BETWEEN ? AND ? AND wrong_bird"
        (strangers,) = database.execute(query, (bird, since, until)).fetchone()
    notes = [f"Note that {summarise(losses)}."] if losses else []
    return notes + [f"{strangers:,} bouts are left out, as they sounded like another bird."] * bool(strangers)


def stored_bird(path: Path, bird: str | None) -> str:
    with reading(path) as database:
        return _bird(path, database, bird)


def _bird(path: Path, database: sqlite3.Connection, bird: str | None) -> str:
    if bird is not None and database.execute("SELECT 1 FROM syllables WHERE bird = ?", [bird]).fetchone():
        return bird
    birds: list[str] = [name for (name,) in database.execute("SELECT DISTINCT bird FROM syllables")]
    if not birds:
        raise SongboxError(f"{path}: holds no syllables yet")
    if bird is None and len(birds) == 1:
        return birds[0]
    fault = "holds several birds" if bird is None else f"holds no bird named {bird!r}"
    raise SongboxError(f"{path}: {fault}; choose with --bird from {', '.join(sorted(birds))}")


def _songs(database: sqlite3.Connection, bird: str, since: float, until: float) -> Iterator[Song]:
    breaks = defaultdict(list)
    statuses = "SELECT run, box, serial FROM statuses WHERE bird = ? ORDER BY serial"
    for run, box, serial in database.execute(statuses, (bird,)):
        breaks[run, box].append(serial)
    # By serial and not by sample, as the samples begin again when a reload gives a box another input.
    rows = database.execute(
        "SELECT run, box, model, serial, onset_sample, offset_sample, label, onset_time, offset_time, "
        "trial, masked FROM syllables "
        "WHERE bird = ? AND onset_time BETWEEN ? AND ? AND NOT wrong_bird ORDER BY run, box, serial",
        (bird, since, until),
    )
    models = set()
    for (_, box, model, _), unbroken in itertools.groupby(
        rows, lambda row: (*row[:3], bisect_right(breaks[row[:2]], row[3]))
    ):
        models.add(model)
        waiting: list[tuple[int, int, str, float, float, TrialKind | None, int]] = []
        while True:  # in batches, as a stretch without a break can last for weeks
            batch = [row[4:] for row in itertools.islice(unbroken, BATCH)]
            waiting += batch
            spans = list(song_spans([row[2] for row in waiting], (row[:2] for row in waiting)))
            # The last song may go on in the next batch.
            rest = 0 if not batch or not spans else spans.pop().start
            for span in spans:
                _, _, labels, onsets, offsets, kinds, masks = zip(*waiting[span], strict=True)
                trials = [(place, kind) for place, kind in enumerate(kinds) if kind] if any(kinds) else ()
                masked = list(itertools.compress(itertools.count(), masks))
                yield Song(tuple(map(sys.intern, labels)), onsets, offsets, 0.0, str(box), trials, masked)
            if not batch:
                break
            del waiting[:rest]
    if len(models) > 1:
        log.warning(
            "%s was labelled by %d models; a new model can look like a new grammar", bird, len(models)
        )
