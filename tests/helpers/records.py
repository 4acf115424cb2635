"""Records for a database, made and read without a daemon."""

import csv
import io
import math
import sqlite3
from contextlib import closing

from rig import wait_for

from songbox.events import StatusEvent, SyllableEvent
from songbox.grammar.counts import Counts
from songbox.grammar.periods import hour_start
from songbox.store.database.counts import CountsKey
from songbox.store.database.export import export
from songbox.store.database.records import reading
from songbox.store.database.state import read_stored_state

NOON = hour_start(1_800_000_000)

BIRD = CountsKey("box1", "bird", "hash")

BOUT = Counts(1, {"^": {"a": 1}, "a": {"a": 7}}, {"a": {8: 1}}, 2.5)


def history(store, subject=BIRD, now=NOON + 600):
    with reading(store.path) as database:
        return read_stored_state(database, subject, now)


def syllable(run, serial):
    onset, time = 3200 * serial, NOON + serial / 10
    return SyllableEvent(
        1, "box1", "bird", run, serial, serial, "a", 1.0, onset, onset + 1600, time, time + 0.05, "hash"
    )


def status(run, serial, time, state="listening"):
    return StatusEvent(1, "box1", "bird", run, serial, serial, state, "", time, 0, 0, {}, None, None, None)


def fill(store, numbers):
    store.save(*(syllable(store.run, serial) for serial in numbers))
    wait_for(lambda: not store.backlog, lambda: store.fault)


def serials(path):
    with closing(sqlite3.connect(path)) as database:
        return [serial for (serial,) in database.execute("SELECT serial FROM syllables ORDER BY rowid")]


def exported(path, what, out=None):
    out = out or io.StringIO()
    export(path, what, None, -math.inf, math.inf, out)
    return list(csv.DictReader(out.getvalue().splitlines()))
