import resource
import sqlite3
from contextlib import closing

import pytest
from records import BIRD, BOUT, NOON, history, syllable
from rig import stored, wait_for

from songbox.errors import SongboxError
from songbox.events import ReplayRequest, StatusEvent
from songbox.grammar.counts import Counts
from songbox.store.database import replay, writer
from songbox.store.database.counts import Increment
from songbox.store.database.recovery import RECOVERED_SERIAL
from songbox.store.database.writer import DatabaseWriter


def test_an_hour_is_added_to_and_kept_apart_from_other_birds_and_models(tmp_path):
    for minute in (NOON, NOON + 60):
        with closing(DatabaseWriter(tmp_path)) as store:
            store.save(Increment(BIRD, minute, BOUT))
    assert history(store).hours == {NOON: Counts(2, {"^": {"a": 2}, "a": {"a": 14}}, {"a": {8: 2}}, 5.0)}
    assert history(store).minutes == {NOON: BOUT, NOON + 60: BOUT}
    assert (
        history(store, BIRD._replace(bird="other")).hours
        == history(store, BIRD._replace(model="new")).hours
        == {}
    )


def test_a_bout_cut_off_by_a_crash_is_counted_once(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(
            StatusEvent(1, "box1", "bird", store.run, 1, 1, "listening", "", NOON, 0, 0, {}, None, None, None)
        )
        store.save(*(syllable(store.run, serial) for serial in range(2, 11)))
    for _ in range(2):
        DatabaseWriter(tmp_path / "state").close()
    assert [row["serial"] for row in stored(tmp_path, "bouts")] == [RECOVERED_SERIAL + 1]
    assert history(store).hours == {NOON: Counts(1, {"^": {"a": 1}, "a": {"a": 8}}, {"a": {9: 1}})}


def test_records_wait_and_are_replayed_while_the_database_cannot_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "PAGE", 4)
    with closing(DatabaseWriter(tmp_path)) as store, closing(sqlite3.connect(store.path)) as other:
        events = [syllable(store.run, serial) for serial in range(1, 11)]
        store.save(*events[:5])
        wait_for(lambda: not store.backlog)
        other.execute("ALTER TABLE hours RENAME TO away")
        store.save(Increment(BIRD, NOON, BOUT), *events[5:])
        wait_for(lambda: store.fault)
        pages = [
            replay.missed_events(store, ReplayRequest((store.run, 10), (store.run, n))) for n in (0, 4, 8, 9)
        ]
        assert pages == [events[:4], events[4:8], events[8:9], []]
        other.execute("ALTER TABLE away RENAME TO hours")
        wait_for(lambda: not store.fault)
    assert history(store).hours == {NOON: BOUT}


def test_records_that_were_dropped_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_BACKLOG", 0)
    store = DatabaseWriter(tmp_path)
    store.save(Increment(BIRD, NOON, BOUT))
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
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        store = DatabaseWriter(tmp_path / "state")
        store.save(syllable(store.run, 1))
        fault = store.fault
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    store.close()
    assert fault and not store.damage
    assert [len(stored(tmp_path, table)) for table in ("runs", "syllables")] == [2, 2]


@pytest.mark.parametrize("table", ["sqlite_master", "hours"])  # found at the start, and at a later write
def test_a_damaged_store_is_set_aside_whole(tmp_path, table):
    DatabaseWriter(tmp_path / "state").close()
    with closing(sqlite3.connect(path := tmp_path / "state/songbox.sqlite")) as database:
        (page,) = database.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
        ).fetchone() or [1]
    with path.open("r+b") as file:
        file.seek(4096 * (page - 1))
        file.write(scrawl := b"scrawl" * 500)
    with closing(DatabaseWriter(path.parent)) as store:
        store.save(Increment(BIRD, NOON, BOUT), syllable(store.run, 1))
        wait_for(lambda: not store.backlog)
        (kept,) = path.parent.glob("songbox-damaged-*.sqlite")
        assert kept.name in store.damage and scrawl in kept.read_bytes()
        kept.rename(tmp_path / "kept")
        wait_for(lambda: not store.damage)
    assert history(store).hours == {NOON: BOUT} and len(stored(tmp_path, "syllables")) == 1
