"""The real daemon's baselines, figures and changes, after days of stored song."""

import csv
import json
import sqlite3
import time
from contextlib import closing
from datetime import date, datetime, timedelta

import msgspec
import numpy as np
import pytest
from msgspec.structs import asdict
from rig import PATIENCE_S, Rig, assert_match_schemas, box, song_file, songbox, stored, wait_for

from songbox import subscribe
from songbox.analysis import fit_baseline, read_songs
from songbox.config import load_config
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config
from songbox.events import BoutEvent, ChangeEvent, SyllableEvent
from songbox.grammar.bouts import bout_fields, song_of
from songbox.grammar.counts import count_songs
from songbox.grammar.periods import minute_start
from songbox.live.baselines import BaselineFitter, BaselineRequest
from songbox.live.preflight import prepare
from songbox.model import load_model
from songbox.store.database.baselines import Checkpoint
from songbox.store.database.counts import CountsIncrement, CountsKey
from songbox.store.database.writer import DatabaseWriter

pytestmark = pytest.mark.slow

BIRD = "bird of box1"


def store_song(folder, starts, chance):
    """Bouts of the demo's bird, as a daemon without a baseline stores them. `e` follows `d` by `chance`."""
    dice, subject = np.random.default_rng(0), CountsKey("box1", BIRD, load_model(MODEL_PATH).hash)
    with closing(DatabaseWriter(folder / "state")) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(synth, "BRANCH_PROBABILITY", chance)
        serial = 0
        for start in starts:
            bout, labels = [], synth.labels(0)
            for place, index in enumerate(synth.bout_classes(len(labels), dice)):
                serial, onset = serial + 1, start + place / 10
                sample = round((onset - starts[0]) * 32_000)
                edges = sample, sample + 1600, onset, onset + 0.05
                head = 1, "box1", BIRD, store.run, serial, serial
                bout.append(SyllableEvent(*head, labels[index], 1.0, *edges, subject.model))
            serial += 1
            minutes = count_songs(None, [song_of(bout)], minute_start)
            event = BoutEvent(1, "box1", BIRD, store.run, serial, serial, **bout_fields(bout))
            store.save(*bout, event, *(CountsIncrement(subject, *item) for item in minutes.items()))


def days_ago(*days):
    dates = (date.today() - timedelta(back) for back in days)
    return [datetime(*day.timetuple()[:3], 8).timestamp() + 300 * n for day in dates for n in range(40)]


def offline(folder, *options):
    result = songbox("grammar", folder / "state", "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_live_equals_offline(rig, analysis, since):
    expected = {hour["start_time"]: hour["figures"] for hour in analysis["hours"]}
    rows = {row["start_time"]: json.loads(row["figures"]) for row in stored(rig.folder, "hours")}
    # An hour that was completed under an earlier baseline is not published again.
    events = rig.select("grammar", window="hour", baseline=rig.select("grammar")[-1]["baseline"])
    published = {event["start_time"]: event["figures"] for event in events}
    for live in (rows, published):
        starts = [start for start, own in live.items() if start > since - 3600 and own["syllables"]]
        assert starts
        for start in starts:
            for key, value in expected[start].items():
                is_rate = key.endswith("per_hour") and value
                assert live[start][key] == (pytest.approx(value, rel=1e-4) if is_rate else value), key
            assert live[start]["surprise_bits"] > 0


def test_a_change_is_told_once_and_the_hours_equal_the_offline_command(tmp_path, monkeypatch):
    started = time.time()
    store_song(tmp_path, days_ago(4, 3), chance=0.1)
    # Too few bouts for an alarm, and the last lies across a minute's end.
    store_song(tmp_path, [minute_start(started) - back for back in (81, 71, 61)], chance=1.0)
    monkeypatch.setattr(synth, "BRANCH_PROBABILITY", 1.0)
    boxes = [box("box1", file=song_file(tmp_path / "a.wav", 2.9), loop=True)]
    with Rig(tmp_path, boxes) as rig:
        change = rig.expect("change")[0]
        assert change["context"].endswith("d") and change["time"] > started
        assert (change["label"], round(change["old"], 1), change["new"]) in [("e", 0.1, 1), ("f", 0.9, 0)]
        told = f"the probability of {change['label']!r} went from {change['old']:.2f}"
        assert told in songbox("status", tmp_path / "songbox.toml").stdout and told in rig.log
        assert rig.metric("songbox_grammar_change_timestamp_seconds") == pytest.approx(change["time"])
        assert rig.metric("songbox_grammar_surprise") > rig.metric("songbox_grammar_entropy")
        wait_for(lambda: stored(tmp_path, "changes"))
    assert_match_schemas(rig.events)

    with Rig(tmp_path, boxes) as rig:  # the first was killed
        with closing(subscribe(rig.config.publish, topics="change/", since=0, timeout_s=PATIENCE_S)) as past:
            assert next(past) == change
        rig.expect("bout")
        rig.stop()
    assert {event["baseline"] for event in rig.select("grammar")} == {change["baseline"]}
    assert len(stored(tmp_path, "changes")) == 1
    analysis = offline(tmp_path)
    (expected,) = analysis["changes"]
    assert expected.items() <= change.items()
    assert_live_equals_offline(rig, analysis, started - 150)
    (row,) = csv.DictReader(
        songbox("export", tmp_path / "songbox.toml", "--what", "changes").stdout.splitlines()
    )
    assert row["context"] == change["context"]


def test_a_chosen_baseline_takes_over_at_a_reload(tmp_path):
    started = time.time()
    store_song(tmp_path, days_ago(5), chance=0.1)
    baseline = fit_baseline(read_songs(tmp_path / "state"))
    (chosen := tmp_path / "before.json").write_bytes(msgspec.json.encode({"baseline": baseline}))
    store_song(tmp_path, [started - 1000 + 10 * n for n in range(20)], chance=0.9)
    file = song_file(tmp_path / "a.wav", 2)
    with Rig(tmp_path, [box("box1", file=file, loop=True)]) as rig:
        rig.expect("bout")
        assert "not reloaded" in rig.reload([box("box1", file=file, loop=True, baseline="absent.json")])
        rig.reload([box("box1", file=file, loop=True, baseline=chosen.name)])
        change = rig.expect("change")[0]
        assert change["time"] < started  # found in the song that was already stored
        rig.stop()
    assert rig.select("grammar")[-1]["baseline"] == change["baseline"] != rig.select("grammar")[0]["baseline"]
    assert_live_equals_offline(rig, offline(tmp_path, "--baseline", chosen), started - 1000)

    (tmp_path / "other.json").write_text(chosen.read_text().replace('"a"', '"z"'))
    assert offline(tmp_path)["bird"] == BIRD
    (tmp_path / "named.json").write_bytes(msgspec.json.encode({"bird": "another", "baseline": baseline}))
    for boxes, message in [
        ([box("box1", file=file, baseline="other.json")], "labels that the box's model lacks"),
        ([box(name, file=file, baseline=chosen) for name in "ab"], "is the baseline of bird of a"),
        ([box("box1", file=file, baseline=file)], "holds no baseline"),
        ([box("box1", file=file, baseline="named.json")], f"is the baseline of another, not {BIRD}"),
    ]:
        (fault,) = prepare(load_config(write_config(tmp_path, boxes))).bad_baselines.values()
        assert message in fault


def test_an_hour_that_ended_while_the_daemon_was_down_is_completed_once(tmp_path):
    store_song(tmp_path, days_ago(3), chance=0.5)
    last = max(stored(tmp_path, "hours"), key=lambda row: row["start_time"])
    for expected in ([(last["start_time"], last["bouts"])], []):
        with Rig(tmp_path, [box("box1", file=song_file(tmp_path / "a.wav", 1))]) as rig:
            assert rig.wait() == 0
        hours = [each for each in rig.select("grammar", complete=True) if each["end_time"] < days_ago(1)[0]]
        assert [(each["start_time"], each["bouts"]) for each in hours] == expected


def test_the_test_for_changes_follows_a_bird_but_is_not_shared_by_two_boxes(tmp_path):
    store_song(tmp_path, days_ago(5), chance=0.1)
    baseline = fit_baseline(read_songs(tmp_path / "state"))
    store_song(tmp_path, days_ago(4), chance=0.9)

    def settled(twins):
        question = BaselineRequest(
            CountsKey("box2", BIRD, model), twins, baseline, baseline, 0, ("", 0), time.time()
        )
        return settler.submit(question).result()

    model = load_model(MODEL_PATH).hash
    with closing(DatabaseWriter(tmp_path / "state")) as store, closing(BaselineFitter(store)) as settler:
        moved = settled([])
        assert moved.changes and not settled(["box1"]).changes
        state = msgspec.json.encode(moved.detector.state)
        store.save(Checkpoint(BIRD, model, baseline.id, moved.tested_until, state, "box1"))
        assert not settled([]).changes
        assert settled(["box1"]).tested_until == baseline.end_time < moved.tested_until


def test_relabelled_song_is_tested_again_but_a_change_is_not_reported_twice(tmp_path):
    store_song(tmp_path, days_ago(5), chance=0.1)
    baseline = fit_baseline(read_songs(tmp_path / "state"))
    store_song(tmp_path, days_ago(4), chance=0.9)
    key = CountsKey("box1", BIRD, load_model(MODEL_PATH).hash)
    request = BaselineRequest(key, [], baseline, baseline, 0, ("", 0), time.time(), True, True)
    with closing(DatabaseWriter(tmp_path / "state")) as store, closing(BaselineFitter(store)) as fitter:
        with closing(sqlite3.connect(store.path)) as database, database:
            database.execute("INSERT INTO relabellings VALUES (?, ?, 1, 1, NULL)", key[1:])
        first = fitter.submit(request).result()
        state = msgspec.json.encode(first.detector.state)
        store.save(Checkpoint(BIRD, key.model, baseline.id, first.tested_until, state, "box1"))
        [change] = fitter.submit(request).result().changes
        fields = asdict(change) | {"time": change.time + 600, "context": "x d", "baseline": "b", "model": "m"}
        store.save(reported := ChangeEvent(1, "box1", BIRD, store.run, 1, 1, **fields))
        again = fitter.submit(request).result()
    assert (again.changes, again.last_change, again.detector.state) == ([], reported, first.detector.state)


def test_a_baseline_is_fitted_outside_the_daemons_interpreter(tmp_path, monkeypatch):
    store_song(tmp_path, days_ago(4, 3), chance=0.1)
    expected = fit_baseline(read_songs(tmp_path / "state"))
    monkeypatch.setattr(
        "songbox.live.baselines.fit_baseline", lambda _: pytest.fail("fitted beside the tick")
    )
    subject = CountsKey("box1", BIRD, load_model(MODEL_PATH).hash)
    with closing(DatabaseWriter(tmp_path / "state")) as store, closing(BaselineFitter(store)) as settler:
        settled = settler.submit(BaselineRequest(subject, [], None, None, 0, ("", 0), time.time())).result()
    assert settled.baseline.tally == expected.tally
