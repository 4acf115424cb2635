from contextlib import closing

import pytest
from records import NOON, fill, serials
from rig import stored
from systems import require_linux

from songbox.errors import SongboxError
from songbox.events import PresentationEvent, ThresholdEvent
from songbox.store.database.writer import DatabaseWriter

RULE = "d e", (12, 28), (400, 10_000), "m"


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
        own, span = (1, "box1", "bird", store.run, 1), (0, 32_000, NOON, NOON + 1)
        store.save(
            PresentationEvent(*own, 101, "tutor", "song", *span, "played", True, "", 1, 1, 0, 0.0),
            ThresholdEvent(*own, 102, "high", NOON, "follow", "up", 0.7, 2000.0, 1990.0, 40, None, *RULE),
        )
        fill(store, range(1, 6))
        for path in store.path.parent.glob(pattern):
            path.rename(away / path.name)
        fill(store, range(6, 11))
        assert "moved" in store.rescue
    assert (serials(away / "songbox.sqlite"), serials(store.path)) == ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])
    for table in ("thresholds", "presentations"):  # The next start goes on from these.
        assert [row["bird"] for row in stored(tmp_path, table)] == ["bird"]
