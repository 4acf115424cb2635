import csv
import io
import sqlite3
from contextlib import ExitStack, closing

import pytest
from records import BIRD, BOUT, NOON, exported, fill, history, serials, status, syllable
from rig import stored, wait_for
from systems import full_disk

from songbox.analysis import read_songs
from songbox.errors import SongboxError
from songbox.events import BoutEvent
from songbox.grammar.bouts import bout_fields
from songbox.store.database import writer
from songbox.store.database.counts import CountsIncrement
from songbox.store.database.writer import DatabaseWriter


@pytest.fixture
def path(tmp_path):
    """A database with one bout in 2.5 s of listening."""
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        sung = [syllable(store.run, serial) for serial in range(2, 10)]
        bout = BoutEvent(1, "box1", "bird", store.run, 1, 10, **bout_fields(sung))
        store.save(status(store.run, 1, NOON), *sung, bout, CountsIncrement(BIRD, NOON, BOUT))
        store.save(status(store.run, 11, NOON + 2.5, "stopped"))
    return store.path


def change_page(path, name, change=lambda page: bytes(4096)):
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
    content, place = bytearray(path.read_bytes()), slice(4096 * (page - 1), 4096 * page)
    content[place] = change(content[place])
    path.write_bytes(content)


def repair(path):
    with closing(DatabaseWriter(path.parent)) as store:
        wait_for(lambda: "is a new one" in store.damage)
    return store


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
        store.save(CountsIncrement(BIRD, NOON, BOUT), syllable(store.run, 1))
        wait_for(lambda: not store.backlog)
        (kept,) = path.parent.glob("songbox-damaged-*.sqlite")
        assert kept.name in store.damage and scrawl in kept.read_bytes()
        kept.rename(tmp_path / "kept")
        wait_for(lambda: not store.damage)
    assert history(store).hours == {NOON: BOUT} and len(stored(tmp_path, "syllables")) == 1


@pytest.mark.slow
def test_a_zeroed_old_page_costs_only_its_own_rows(tmp_path):
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 3001))
    content = bytearray(store.path.read_bytes())
    pages = [
        at for at in range(0, len(content), 4096) if content[at] == 13 and b"hash" in content[at : at + 4096]
    ]
    content[(page := pages[len(pages) // 3]) : page + 4096] = bytes(4096)
    store.path.write_bytes(content)

    with pytest.raises(SongboxError, match=r"is damaged.*records from .* are missing"):
        exported(store.path, "syllables", out := io.StringIO())
    readable = [int(row["serial"]) for row in csv.DictReader(out.getvalue().splitlines())]
    missing = sorted(set(range(1, 3001)) - set(readable))
    assert readable == sorted(set(readable)) and 0 < len(missing) == missing[-1] - missing[0] + 1 < 60

    with closing(DatabaseWriter(tmp_path)) as store:
        wait_for(lambda: store.damage)
    assert serials(store.path) == readable
    (loss,) = exported(store.path, "losses")
    span = [NOON + (missing[0] - 1) / 10, NOON + (missing[-1] + 1) / 10]
    assert [float(loss["start_time"]), float(loss["end_time"])] == span


@pytest.mark.parametrize("table", ["hours", "minutes", "runs", "detectors", "baselines"])
def test_damage_to_what_can_be_worked_out_again_is_no_loss(path, tmp_path, table):
    hours = stored(tmp_path, "hours")
    change_page(path, table)
    repair(path)
    assert not stored(tmp_path, "losses") and stored(tmp_path, "hours") == hours
    assert stored(tmp_path, "runs")[0]["latest_time"] == NOON + 2.5


@pytest.mark.slow
def test_a_database_that_cannot_be_copied_stays_in_use_until_it_can(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "REPAIR_INTERVAL_S", 0.5)
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 5001))
    change_page(store.path, "bouts_by_bird")
    with ExitStack() as stack:
        with full_disk(200_000):
            store = stack.enter_context(closing(DatabaseWriter(tmp_path)))
            wait_for(lambda: store.damage)
            for serial in range(5001, 5004):
                fill(store, [serial])
            assert "cannot be repaired yet" in store.damage and caplog.text.count("repaired yet") < 3
        wait_for(lambda: "is a new one" in store.damage)
    assert serials(store.path) == list(range(1, 5004)) and not exported(store.path, "losses")


@pytest.mark.slow
def test_a_flipped_bit_in_an_index_costs_no_row(path):
    change_page(path, "syllables_by_bird", lambda page: page.replace(b"bird", b"bir\xf4", 1))
    with pytest.raises(SongboxError, match="is damaged"):
        exported(path, "syllables", out := io.StringIO())
    assert len(out.getvalue().splitlines()) == 1 + 8
    assert len(exported(repair(path).path, "syllables")) == 8


@pytest.mark.parametrize("cell", ["label = x'61'", "label = x'61', offset_time = 'a'"])
@pytest.mark.slow
def test_a_cell_of_the_wrong_type_costs_only_its_row(path, cell):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"UPDATE syllables SET {cell} WHERE serial = 5")
    with pytest.raises(SongboxError, match=r"is damaged.*are missing"):
        exported(path, "syllables", out := io.StringIO())
    assert len(out.getvalue().splitlines()) == 1 + 7
    with pytest.raises(SongboxError, match="is damaged"):
        read_songs(path)
    assert serials(repair(path).path) == [2, 3, 4, 6, 7, 8, 9]


@pytest.mark.slow
def test_an_impossible_time_of_a_loss_does_not_stop_the_records(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("INSERT INTO losses VALUES (NULL, NULL, 'records', 1e9, 1e200, '')")
    with pytest.raises(SongboxError, match="is damaged"):
        exported(path, "syllables")
    with closing(DatabaseWriter(path.parent)) as store:
        fill(store, [20])
        wait_for(lambda: store.damage)
    assert len(exported(path, "syllables")) == 9
