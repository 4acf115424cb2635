"""Lasting changes of a measure, from stored syllables to the daemon's event."""

import time
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace
from records import syllable
from rig import Rig, assert_match_schemas, box, song_file, songbox, stored, wait_for

from songbox.acoustics.measures import Measures
from songbox.demo import MODEL_PATH
from songbox.events import BoutEvent
from songbox.grammar.periods import HOUR_S, day_start
from songbox.model import load_model
from songbox.store.database.counts import CountsKey
from songbox.store.database.measure_changes import find_measure_changes, has_untested_song
from songbox.store.database.measures import SyllableMeasures
from songbox.store.database.writer import DatabaseWriter

DAY_S = 24 * HOUR_S
FIRST_DAY = day_start(time.time()) - 6 * DAY_S
KEY = CountsKey("box1", "bird", "hash")


def plant(folder, rise, key=KEY, days=4, renditions=20, noise_from_day=None, song_days=9):
    """`rise(day, hour)` gives the share by which the pitch is higher. Noise covers the lowest 70%."""
    dice, serial = np.random.default_rng(0), 0
    with closing(DatabaseWriter(folder)) as store:
        for day in range(days):
            for hour in range(8, 20):
                start, records = FIRST_DAY + day * DAY_S + hour * HOUR_S, []
                for at, deviation in enumerate(dice.normal(size=renditions)):
                    serial, pitch_hz = serial + 1, 2000 * (1 + rise(day, hour) + 0.025 * deviation)
                    event = replace(syllable(store.run, serial), **key._asdict(), onset_time=start + at)
                    measures = Measures(duration_ms=50 + dice.normal(), pitch_hz=pitch_hz)
                    if noise_from_day is not None and day >= noise_from_day and deviation < 0.52:
                        is_catch = dice.random() < 0.2
                        event = replace(event, trial="catch" if is_catch else "feedback", masked=not is_catch)
                        measures = measures if is_catch else Measures()
                    records += [event, SyllableMeasures(store.run, serial, measures)]
                if day < song_days:
                    serial, edges = serial + 1, (0, 1, start, start + renditions)
                    records.append(BoutEvent(1, *key[:2], store.run, serial, serial, [], *edges, key.model))
                store.save(*records)
    return store.path


def test_a_lasting_shift_is_reported_once_however_the_hours_are_split(tmp_path):
    path = plant(tmp_path, lambda day, hour: 0.05 * (day >= 2))
    (change,), _ = find_measure_changes(path, KEY, time.time())
    assert (change.label, change.measure) == ("a", "pitch_hz")
    assert change.old == pytest.approx(2000, rel=0.01) and change.new == pytest.approx(2100, rel=0.01)
    assert change.since_time == FIRST_DAY + 2 * DAY_S + 8 * HOUR_S
    assert 4 * HOUR_S <= change.time - change.since_time <= 6 * HOUR_S

    found = []
    with closing(DatabaseWriter(tmp_path)) as store:
        for until in (change.since_time - DAY_S, change.since_time + HOUR_S, time.time(), time.time()):
            changes, checkpoint = find_measure_changes(path, KEY, until)
            found += changes
            store.save(checkpoint)
            store.wait_until_written()
    assert found == [change]


@pytest.mark.parametrize(
    "rise",
    [lambda day, hour: 0.008 * (hour - 14), lambda day, hour: 0.2 * (day == 2 and 10 <= hour < 13)],
    ids=["a wide daily cycle", "three odd hours"],
)
def test_a_shift_that_does_not_last_is_no_change(tmp_path, rise):
    assert find_measure_changes(plant(tmp_path, rise), KEY, time.time())[0] == []


def test_sounds_outside_bouts_are_no_change(tmp_path):
    path = plant(tmp_path, lambda day, hour: 0.2 * (day >= 2), days=3, song_days=2)
    assert find_measure_changes(path, KEY, time.time())[0] == []


def test_song_without_measures_is_not_read(tmp_path):
    with closing(DatabaseWriter(tmp_path)) as store:
        store.save(syllable(store.run, 1))
    assert not has_untested_song(store.path, KEY, np.inf)


def test_an_odd_hour_in_the_first_days_hides_no_later_change(tmp_path):
    path = plant(tmp_path, lambda day, hour: 1 if (day, hour) == (0, 9) else 0.05 * (day >= 2), days=3)
    (change,), _ = find_measure_changes(path, KEY, time.time())
    assert change.old == pytest.approx(2000, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("learnt", [0, 0.05])
def test_renditions_under_noise_do_not_make_the_rest_look_shifted(tmp_path, learnt):
    path = plant(tmp_path, lambda day, hour: learnt * (day >= 2), days=3, renditions=150, noise_from_day=2)
    changes, _ = find_measure_changes(path, KEY, time.time())
    assert [change.new for change in changes] == [pytest.approx(2100, rel=0.01)] * bool(learnt)


@pytest.mark.slow
def test_the_daemon_publishes_stores_and_shows_the_change(tmp_path):
    own = box("box1", file=song_file(tmp_path / "song.wav", 2), loop=True)
    key = CountsKey("box1", own["bird"], load_model(MODEL_PATH).hash)
    plant(tmp_path / "state", lambda day, hour: 0.05 * (day >= 2), key)
    with Rig(tmp_path, [own]) as rig:
        (event,) = rig.expect("change")
        assert_match_schemas([event])
        assert (event["measure"], event["label"], event["context"]) == ("pitch_hz", "a", "")
        assert rig.metric("songbox_measure_change_timestamp_seconds", label="a") == event["time"]
        assert "the sound of 'a' has changed" in songbox("status", tmp_path / "songbox.toml").stdout
        (row,) = wait_for(lambda: stored(tmp_path, "changes"))
        rig.stop()
    assert (row["measure"], row["new"]) == ("pitch_hz", event["new"])
