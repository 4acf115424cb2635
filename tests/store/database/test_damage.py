import csv
import io
import sqlite3
from contextlib import closing

import pytest
from records import BIRD, BOUT, NOON, exported, fill, history, serials, syllable
from rig import stored, wait_for

from songbox.errors import SongboxError
from songbox.store.database.counts import Increment
from songbox.store.database.writer import DatabaseWriter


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
