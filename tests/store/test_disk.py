"""`check` says how fast the disk will fill."""

from contextlib import closing
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from records import BIRD, NOON, syllable
from saved_recordings import BOX, save

from songbox.acoustics.measures import Measures
from songbox.config import Config
from songbox.grammar.counts import Counts
from songbox.store import disk
from songbox.store.database import records
from songbox.store.database.counts import CountsIncrement
from songbox.store.database.measures import SyllableMeasures

DAY = date.fromtimestamp(NOON)
CONTINUOUS = replace(BOX, save="continuous", extra_channels=(2,))


@pytest.fixture
def describe(tmp_path, monkeypatch):
    def describe(*boxes, free=100e9, today=DAY + timedelta(1), **keys):
        with monkeypatch.context() as patch:
            patch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
            return "\n".join(disk.describe_disk_use(Config(list(boxes), str(tmp_path), **keys), today))

    return describe


def store(state_dir, rows):
    with closing(records.open_for_writing(state_dir / records.FILE_NAME)) as database:
        records.write(database, rows)


def test_a_new_rig_is_told_its_rate_its_time_and_what_is_assumed(describe):
    assert describe(CONTINUOUS, replace(BOX, name="b"), replace(BOX, name="c")).splitlines() == [
        "disk: about 12.0 GB a day (12.0 GB of audio, 27 MB of records), and 100.0 GB is free",
        "  it will be full in about 8 days, as nothing is deleted without `keep_song_days`",
        "  box1: 11.1 GB a day, for all its audio in 2 channels, and 30,000 syllables "
        "(assumed until it has saved a whole day in this way)",
        "  each of 2 boxes: 470 MB a day, for 2 h of song and 30,000 syllables "
        "(assumed until it has saved a whole day in this way)",
    ]


def test_retention_helps_only_if_its_days_fit_beside_the_song_that_is_there(describe, tmp_path):
    assert "levels off at 88.5 GB, and the records would fill the rest in about 4 years" in describe(
        CONTINUOUS, keep_song_days=7
    )
    assert "full in about 9 days, as `keep_song_days` = 9 needs 110.6 GB" in describe(
        CONTINUOUS, keep_song_days=9
    )
    free = 2 * 24 * 2 * disk.HOUR_BYTES + 2 * 9e6 - 30_000
    assert "may be full" in describe(CONTINUOUS, keep_song_days=1, free=free)
    save(tmp_path, "run", 0, 32_000)
    assert "levels off" in describe(CONTINUOUS, keep_song_days=1, free=free)


def test_a_whole_day_that_the_box_saved_in_the_same_way_replaces_the_assumption(describe, tmp_path):
    save(tmp_path, "run", 0, 36 * 32_000, extra_channels=(2,), mode="sounds")
    store(tmp_path, [syllable("run", serial) for serial in range(1, 51)])
    box = replace(BOX, save="sounds", extra_channels=(2, 3))
    for heard_s, expected in [(19 * 3600.0, "8 h of sounds"), (5 * 3600.0, "0.01 h of sounds")]:
        store(tmp_path, [CountsIncrement(BIRD, NOON, Counts(heard_s=heard_s))])
        assert expected in describe(box)
    assert f"7 MB a day, for 0.01 h of sounds in 3 channels and 50 syllables (as on {DAY})" in describe(box)
    assert "assumed" in describe(BOX) and "assumed" in describe(box, today=DAY)
    (tmp_path / records.FILE_NAME).write_text("damaged " * 99)
    assert "assumed" in describe(box)


def test_a_syllable_takes_the_bytes_that_are_counted_for_it(tmp_path):
    rows = [replace(syllable("r" * 16, serial), model="m" * 16) for serial in range(1, 5001)]
    store(tmp_path, [])
    empty = (tmp_path / records.FILE_NAME).stat().st_size
    store(tmp_path, rows + [SyllableMeasures(row.run, row.serial, Measures(*[0.1] * 8)) for row in rows])
    label_row = len("12.345678,12.456789,a,0.9876\n")
    stored = ((tmp_path / records.FILE_NAME).stat().st_size - empty) / len(rows) + label_row
    assert stored == pytest.approx(disk.SYLLABLE_BYTES, rel=0.2)
