import math
from contextlib import closing

import numpy as np
from records import NOON, exported, syllable

from songbox.acoustics.measures import Measures
from songbox.events import ReplayRequest
from songbox.store.database.measures import MeasuredSound, SyllableMeasures, read_measures
from songbox.store.database.records import reading
from songbox.store.database.repair import salvage
from songbox.store.database.replay import missed_events
from songbox.store.database.writer import DatabaseWriter
from songbox.store.database.wrong_bird import WrongBirdFlag

MEASURES = Measures(50.0, None, 61.5, 2210.25, 3400.0, -3.5, 0.25, 41.0)


def test_measures_reach_their_syllable_with_it_or_after_it(tmp_path):
    with closing(DatabaseWriter(tmp_path)) as store:
        events = [syllable(store.run, serial) for serial in (1, 2, 3)]
        store.save(*events, SyllableMeasures(store.run, 1, MEASURES))
        store.wait_until_written()
        store.save(SyllableMeasures(store.run, 3, MEASURES._replace(pitch_hz=700.0)))
        store.wait_until_written()
        assert missed_events(store, ReplayRequest((store.run, 9))) == events
    with reading(store.path) as database:
        rows = read_measures(database, "bird")
        assert len(read_measures(database, "bird", NOON + 0.15, NOON + 0.25)) == 1
    np.testing.assert_equal(rows["pitch_hz"], [2210.25, math.nan, 700.0])
    assert list(rows["label"]) == ["a"] * 3 and np.isnan(rows["gap_before_ms"]).all()
    first = exported(store.path, "syllables")[0]
    assert [first[name] for name in Measures._fields] == ["" if v is None else str(v) for v in MEASURES]


def test_sounds_are_exported_flagged_and_salvaged(tmp_path):
    with closing(DatabaseWriter(tmp_path)) as store:
        own = "box1", "bird", store.run
        sounds = [MeasuredSound(*own, at, 0, 1600, NOON + at, NOON + at + 0.05, MEASURES) for at in (1, 2)]
        store.save(syllable(store.run, 1), *sounds, WrongBirdFlag(*own, NOON + 1.5, True))
    copy = tmp_path / "copy.sqlite"
    assert salvage(store.path, copy) == []
    assert [(row["pitch_hz"], row["wrong_bird"]) for row in exported(copy, "sounds")] == [
        ("2210.25", "0"),
        ("2210.25", "1"),
    ]
    with reading(copy) as database:
        (row,) = read_measures(database, "bird", table="sounds")
    assert (row["label"], row["onset_time"], row["wiener_entropy"]) == ("?", NOON + 1, -3.5)
