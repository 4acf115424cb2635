import sqlite3
from contextlib import closing

import pytest
from records import BIRD, BOUT, NOON, history, syllable
from rig import stored, wait_for
from systems import full_disk

from songbox.errors import SongboxError
from songbox.events import ReplayRequest
from songbox.store.database import replay, writer
from songbox.store.database.counts import CountsIncrement
from songbox.store.database.writer import DatabaseWriter


def test_records_wait_and_are_replayed_while_the_database_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "PAGE", 4)
    with closing(DatabaseWriter(tmp_path)) as store, closing(sqlite3.connect(store.path)) as other:
        events = [syllable(store.run, serial) for serial in range(1, 11)]
        store.save(*events[:5])
        wait_for(lambda: not store.backlog)
        other.execute("ALTER TABLE hours RENAME TO away")
        store.save(CountsIncrement(BIRD, NOON, BOUT), *events[5:9])
        store.hold(events[9])
        wait_for(lambda: store.fault)
        pages = [
            replay.missed_events(store, ReplayRequest((store.run, 11), (store.run, n))) for n in (0, 5, 9, 10)
        ]
        assert pages == [events[:4], events[5:9], events[9:], []]
        other.execute("ALTER TABLE away RENAME TO hours")
        wait_for(lambda: not store.fault)
    assert history(store).hours == {NOON: BOUT}


def test_records_that_were_dropped_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_BACKLOG", 0)
    store = DatabaseWriter(tmp_path)
    store.save(CountsIncrement(BIRD, NOON, BOUT))
    assert not store.backlog
    with pytest.raises(SongboxError, match="1 records could not be stored"):
        store.close()


def test_a_newer_store_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "songbox.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    content = path.read_bytes()
    with pytest.raises(SongboxError, match="schema version 99"):
        DatabaseWriter(tmp_path)
    assert path.read_bytes() == content


def test_a_run_starts_on_a_full_disk_and_is_stored_once_there_is_room(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(syllable(store.run, 1))
    with full_disk():
        store = DatabaseWriter(tmp_path / "state")
        store.save(syllable(store.run, 1))
        fault = store.fault
    store.close()
    assert fault and not store.damage
    assert [len(stored(tmp_path, table)) for table in ("runs", "syllables")] == [2, 2]


def test_dropped_records_are_on_record(tmp_path, monkeypatch):
    store = DatabaseWriter(tmp_path / "state")
    monkeypatch.setattr(writer, "MAX_BACKLOG", 0)
    store.save(syllable(store.run, 1))
    with pytest.raises(SongboxError):
        store.close()
    assert [(row["box"], row["what"]) for row in stored(tmp_path, "losses")] == [(None, "records")]
