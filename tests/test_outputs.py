import sqlite3
import time
from contextlib import closing

import pytest
from rig import wait_for

import songbox
from songbox.capture.source import Change
from songbox.config import Box
from songbox.errors import SongboxError
from songbox.events import StatusEvent
from songbox.grammar.counts import Counts
from songbox.grammar.windows import hour_start
from songbox.live.box import LiveBox
from songbox.outputs import store as store_module
from songbox.outputs.publisher import Publisher
from songbox.outputs.store import HourKey, Store
from songbox.song import Syllable

HOUR = HourKey("box1", "bird", "hash", 3600)
BOUT = Counts(1, {"a": 8}, {"a": {"a": 7}})


def test_an_hour_is_added_to_and_kept_apart_from_other_birds_and_models(tmp_path):
    for _ in range(2):
        with closing(Store(tmp_path)) as store:
            store.save((HOUR, BOUT))
    assert store.read_hour(HOUR) == Counts(2, {"a": 16}, {"a": {"a": 14}})
    assert (
        store.read_hour(HOUR._replace(bird="other"))
        == store.read_hour(HOUR._replace(model="new"))
        == Counts()
    )


def test_a_box_stores_each_hour_and_counts_nothing_across_a_gap(tmp_path):
    start = hour_start(time.time()) + 3600
    with closing(Store(tmp_path)) as store, closing(Publisher(f"ipc://{tmp_path}/s")) as publisher:
        box = LiveBox(
            Box("box1", "bird", "model"), "hash", ["a", "b"], lambda n: start + n / 32_000, publisher, store
        )
        for label, change in [("a", Change(0, "listening", 0)), ("b", Change(0, "gap", 16_001, 1))]:
            box.changed(change)
            for onset in range(0, 16_000, 2000):
                box.sang(Syllable(onset, onset + 1000, label, 1.0))
        for seconds in (10, 3610, 7210):
            box.settled(seconds * 32_000)
            box.report(start + seconds)
    with closing(sqlite3.connect(store.path)) as database:
        query = (
            "SELECT start_time, bouts, transitions, syllable_entropy_bits FROM hours WHERE start_time >= ?"
        )
        assert sorted(database.execute(query, [start])) == [
            (start, 2, '{"a": {"a": 7}, "b": {"b": 7}}', 1.0),
            (start + 3600, 0, "{}", None),
        ]


def test_records_wait_while_the_database_cannot_be_written(tmp_path):
    with closing(Store(tmp_path)) as store, closing(sqlite3.connect(store.path)) as other:
        other.execute("ALTER TABLE hours RENAME TO away")
        store.save((HOUR, BOUT))
        wait_for(lambda: store.fault)
        other.execute("ALTER TABLE away RENAME TO hours")
        wait_for(lambda: not store.fault)
    assert store.read_hour(HOUR) == BOUT


def test_records_that_were_dropped_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "MAX_BACKLOG", 0)
    store = Store(tmp_path)
    store.save((HOUR, BOUT))
    with pytest.raises(SongboxError, match="1 records could not be stored"):
        store.close()


def test_a_newer_or_foreign_store_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "songbox.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    for content, message in [(path.read_bytes(), "schema version 99"), (b"notes" * 99, "not a database")]:
        path.write_bytes(content)
        with pytest.raises(SongboxError, match=message):
            Store(tmp_path)
        assert path.read_bytes() == content


def test_a_subscriber_gets_only_its_box_and_is_told_what_it_missed(tmp_path, caplog):
    endpoint = f"ipc://{tmp_path}/s"
    fields = {"state": "listening", "detail": "", "time": 0.0, "sample": 0, "lost_samples": 0}
    with (
        closing(Publisher(endpoint)) as publisher,
        closing(songbox.subscribe(endpoint, topics=["status/box1/"], timeout_s=0.1)) as events,
    ):

        def exchange():
            for name in ("box10", "box1"):
                publisher.publish(StatusEvent, Box(name, "bird", "model"), **fields)
            try:
                return next(events)
            except TimeoutError:
                return None

        assert wait_for(exchange)["box"] == "box1"
        publisher._sent["status/box1/"] += 3
        wait_for(lambda: exchange() and "missed 3 events" in caplog.text)


def test_a_bad_endpoint_is_explained():
    with pytest.raises(SongboxError, match="write it like tcp://"):
        songbox.subscribe("127.0.0.1:5556")
