"""Databases as earlier releases wrote them. `schema_1.sql` and `schema_2.sql` must never change."""

import csv
import io
import json
import math
import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath

import numpy as np
import pytest
from records import syllable
from rig import ROOT, stored

from songbox.acoustics.measures import Measures
from songbox.analysis import read_songs
from songbox.events import ReplayRequest
from songbox.grammar.counts import Counts
from songbox.grammar.periods import hour_start
from songbox.store.database.counts import CountsIncrement, CountsKey
from songbox.store.database.export import export
from songbox.store.database.measures import SyllableMeasures, read_measures
from songbox.store.database.pulses import pulse_series
from songbox.store.database.records import reading
from songbox.store.database.replay import missed_events
from songbox.store.database.schema import SCHEMA_VERSION, uri_of
from songbox.store.database.state import read_stored_state
from songbox.store.database.writer import DatabaseWriter

NOON = hour_start(1_800_000_000)
LABELS = list("abababab")
CONTEXTS = {"^": {"a": 1}, "a": {"b": 4}, "b": {"a": 3}}
TABLES = ("runs", "syllables", "bouts", "statuses", "changes", "baselines", "detectors", "hours", "minutes")


@pytest.fixture(params=[1, 2])
def old(tmp_path, request):
    """One bout that was counted, and one that a crash cut off."""
    (tmp_path / "state").mkdir()
    with closing(sqlite3.connect(path := tmp_path / "state/songbox.sqlite")) as database, database:
        database.executescript(
            (ROOT / "tests/store/database/schema_1.sql").read_text() + "PRAGMA user_version = 1;"
        )
        database.execute("PRAGMA journal_mode = WAL")

        def insert(table, *row):
            database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

        def edges(first, last):
            return 3200 * first, 3200 * last + 1600, NOON + first / 10, NOON + last / 10 + 0.05, "m"

        own = "box1", "bird", "old"
        insert("runs", 1, "old", NOON + 3)
        insert("statuses", *own, 1, 1, "listening", "", NOON, 0, 0, "{}", None, None, None)
        for first in (2, 20):
            for place, label in enumerate(LABELS, first):
                insert("syllables", *own, place, place, label, 0.9, *edges(place, place))
        insert("bouts", *own, 1, 10, json.dumps(LABELS), *edges(2, 9))
        insert("changes", *own, 1, 11, NOON, NOON, "a", "b", 0.5, 0.9, 40, "base", "m")
        insert("detectors", "bird", "m", "base", NOON, "{}")
        repeats = [{"label": label, "mean_length": 1, "lengths": {"1": 4}} for label in "ab"]
        counts = 1, "{}", "{}", 1.0, 0.0, None, json.dumps(CONTEXTS), json.dumps({"repeats": repeats})
        insert("hours", "box1", "bird", "m", NOON, NOON + 3600, 60.0, *counts)
        if request.param == 2:
            database.executescript(
                (ROOT / "tests/store/database/schema_2.sql").read_text() + "PRAGMA user_version = 2;"
            )
    return path


def exported(path, table):
    export(path, table, "bird", -math.inf, math.inf, out := io.StringIO())
    return list(csv.reader(out.getvalue().splitlines()))


def test_readers_see_an_old_database_as_a_new_one_and_leave_it_alone(old, tmp_path):
    before, columns = old.read_bytes(), list(stored(tmp_path, "syllables")[0])
    seen = {table: exported(old, table) for table in ("syllables", "statuses", "changes", "renditions")}
    songs = read_songs(old)
    with reading(old) as database:  # Readers sort by rowid, which most builds of SQLite refuse for a view.
        assert database.execute("SELECT rowid, measure FROM changes").fetchall() == [(1, None)]
        assert pulse_series(database) == {}
    assert old.read_bytes() == before
    assert [list(song.labels) for song in songs] == [LABELS] * 2
    assert seen["syllables"][0][: len(columns)] == columns and len(seen["syllables"]) == 17

    DatabaseWriter(old.parent).close()
    upgraded = {table: exported(old, table) for table in seen}
    added = [row for row in upgraded["statuses"] if row not in seen["statuses"]]
    assert [row[5] for row in added] == ["gap", "stopped"]  # for the crash
    assert upgraded | {"statuses": [row for row in upgraded["statuses"] if row not in added]} == seen
    assert read_songs(old) == songs


def test_the_daemon_upgrades_it_whole_and_goes_on_counting(old, tmp_path):
    before = {table: stored(tmp_path, table) for table in TABLES}
    subject = CountsKey("box1", "bird", "m")
    with closing(DatabaseWriter(old.parent)) as store:
        store.save(CountsIncrement(subject, NOON, Counts(heard_s=5.0)))
        replayed = missed_events(store, ReplayRequest((store.run, 1)))
    for table in ("syllables", "bouts", "statuses", "changes", "detectors"):
        after = stored(tmp_path, table)
        assert all(row.items() <= new.items() for row, new in zip(before[table], after, strict=False))
        assert len(after) == len(before[table]) + {"bouts": 1, "statuses": 2}.get(table, 0)
    assert len(replayed) == 22 and replayed[1].masked is False and replayed[-3].masked_places == []
    with reading(old) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
        (hour,) = read_stored_state(database, subject, NOON + 600).hours.values()
    assert (hour.bouts, hour.heard_s, hour.following["a"], hour.runs["a"]) == (2, 65.0, {"b": 8}, {1: 8})


def test_old_syllables_have_no_measures_before_or_after_the_upgrade_and_new_ones_do(old):
    def pitches():
        with reading(old) as database:
            assert not len(read_measures(database, "bird", table="sounds"))
            return np.nan_to_num(read_measures(database, "bird")["pitch_hz"]).tolist()

    assert pitches() == [0] * 16
    with closing(DatabaseWriter(old.parent)) as store:
        store.save(syllable(store.run, 99), SyllableMeasures(store.run, 99, Measures(pitch_hz=700.0)))
    assert pitches() == [0] * 16 + [700]


def test_an_upgrade_that_fails_changes_nothing(old, tmp_path):
    with closing(sqlite3.connect(old)) as database:
        database.execute("CREATE TABLE losses (mine)")
    before = stored(tmp_path, "syllables")
    with closing(DatabaseWriter(old.parent)) as store:
        assert "losses already exists" in store.fault
    assert stored(tmp_path, "syllables") == before


def test_an_upgrade_flags_the_song_of_earlier_alerts_and_lists_earlier_gaps(old, tmp_path):
    with closing(sqlite3.connect(old)) as database, database:
        database.execute("UPDATE statuses SET sounds_like = 'other', lost_samples = 64000")
    assert exported(old, "losses")[1:] == [["box1", "bird", "audio", f"{NOON - 2}.0", f"{NOON}.0", ""]]
    DatabaseWriter(old.parent).close()
    assert {row["wrong_bird"] for table in ("syllables", "bouts") for row in stored(tmp_path, table)} == {1}
    assert [(row["bouts"], row["heard_s"]) for row in stored(tmp_path, "hours")] == [(0, 57)]
    assert ("box1", "bird", "audio", NOON - 2, NOON, "") in [
        tuple(row.values()) for row in stored(tmp_path, "losses")
    ]


@pytest.mark.parametrize("visits", [[10, 20], [20]])  # The model may find no syllable in a stretch.
def test_an_upgrade_flags_an_earlier_visit_from_its_first_stretch_to_its_last(old, tmp_path, visits):
    with closing(sqlite3.connect(old)) as database, database:
        database.execute("UPDATE runs SET latest_time = ?", [NOON + 60])
        own, columns = "'box1', 'bird', 'old'", "box, bird, run, seq, serial"
        for start in [*visits, 30, 40, 50]:
            for serial in range(10 * start, 10 * start + 6):
                database.execute(
                    f"INSERT INTO syllables ({columns}, label, confidence, onset_sample, offset_sample, "
                    f"onset_time, offset_time, model) "
                    f"VALUES ({own}, ?1, ?1, 'a', ?2, 0, 0, ?3, ?3 + 0.05, 'm')",
                    (serial, 0.5 if start < 40 else 1.0, NOON + serial / 10),
                )
        for at, other in [(21, "other"), (41, None)]:
            database.execute(
                f"INSERT INTO statuses ({columns}, state, detail, time, sample, lost_samples, alerts, "
                f"sounds_like) VALUES ({own}, ?1, ?1, 'listening', '', ?2, 0, 0, '{{}}', ?3)",
                (10 * at, NOON + at, other),
            )
    DatabaseWriter(old.parent).close()
    flagged = [row["serial"] // 10 for row in stored(tmp_path, "syllables") if row["wrong_bird"]]
    assert flagged == sorted([*visits, 30] * 6)
    assert stored(tmp_path, "hours")[0]["heard_s"] == 60 - (40 - visits[0])


def test_a_windows_share_is_a_path_and_not_a_host_in_the_uri():
    class AbsolutePath(PureWindowsPath):
        def absolute(self):
            return self

    assert uri_of(AbsolutePath(r"\\lab\rig 1\a#.sqlite"), "ro") == "file:////lab/rig%201/a%23.sqlite?mode=ro"
    assert uri_of(AbsolutePath(r"D:\a.sqlite"), "rw") == "file:///D:/a.sqlite?mode=rw"
