from contextlib import closing

import pytest
from records import fill, serials
from systems import require_linux

from songbox.errors import SongboxError
from songbox.store.database.writer import DatabaseWriter


@pytest.mark.parametrize("pattern", ["songbox.sqlite*", "songbox.sqlite", "songbox.sqlite-*", "*"])
def test_a_deleted_database_loses_nothing(tmp_path, pattern):
    require_linux("an open file is moved or deleted")
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 6))
        for path in tmp_path.glob(pattern):
            path.unlink()
        fill(store, range(6, 11))
        assert "deleted" in store.rescue and serials(store.path) == list(range(1, 11))
        with pytest.raises(SongboxError, match="another daemon"):
            DatabaseWriter(tmp_path)


@pytest.mark.parametrize("pattern", ["songbox.sqlite*", "songbox.sqlite"])
def test_a_moved_database_is_left_whole_and_a_new_one_begins(tmp_path, pattern):
    require_linux("an open file is moved or deleted")
    (away := tmp_path / "away").mkdir()
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        fill(store, range(1, 6))
        for path in store.path.parent.glob(pattern):
            path.rename(away / path.name)
        fill(store, range(6, 11))
        assert "moved" in store.rescue
    assert (serials(away / "songbox.sqlite"), serials(store.path)) == ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])
