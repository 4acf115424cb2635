"""What the room's page is told, without a browser."""

import io
import json
import multiprocessing
import sqlite3
import time
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import closing
from datetime import date

import numpy as np
import psutil
import pytest
import soundfile
from rig import wait_for

from songbox.acoustics.measures import Measures
from songbox.config import Box
from songbox.demo import synth
from songbox.demo.history import make_up_hours
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE
from songbox.store.database.counts import CountsKey
from songbox.store.database.measures import MeasuredSound
from songbox.store.database.records import FILE_NAME, reading
from songbox.store.database.writer import DatabaseWriter
from songbox.store.song.index import SongFileIndex
from songbox.store.song.writer import SongWriter
from songbox.web.room import bouts, hours, limits, syntax
from songbox.web.room.bird import BirdInBox
from songbox.web.routes import HttpError, as_response

SUBJECT = CountsKey("box/1 [a]", "../red_12", "0123abcd")
BIRD = BirdInBox(*SUBJECT, other_boxes=("other",))


def as_json(answer):
    return json.loads(as_response(answer).body)


@pytest.fixture(scope="module")
def state_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("state")
    make_up_hours(folder, SUBJECT, 30, seed=1)
    make_up_hours(folder, SUBJECT._replace(box="other"), 30, seed=2)
    return folder


def test_the_hourly_plots_have_the_stored_counts_and_the_known_branch(state_dir):
    plots = as_json(hours.plots(state_dir, BIRD, 48))
    with reading(state_dir / FILE_NAME) as database:
        onsets = database.execute("SELECT onset_time FROM bouts WHERE box = ?", [SUBJECT.box]).fetchall()
    edges = [hour["start_time"] for hour in plots["hours"]]
    counts = np.histogram(onsets, [*edges, edges[-1] + 3600])[0]
    assert [hour["bouts"] for hour in plots["hours"]] == counts.tolist()
    assert [hour["heard_s"] for hour in plots["hours"]].count(3600) == 30
    context, branches = plots["branch_points"][0]
    assert (context, list(branches)) == ("d", ["e", "f"])
    measured = [hour["probability"] for hour in branches["e"] if hour]
    assert np.mean(measured) == pytest.approx(synth.BRANCH_PROBABILITY, abs=0.06)


def test_another_model_keeps_the_songs_but_not_the_grammar(state_dir):
    retrained = BIRD._replace(model="ffff")
    plots = as_json(hours.plots(state_dir, retrained, 24))
    assert any(hour["bouts"] for hour in plots["hours"])
    assert not plots["branch_points"] and not any(hour["entropy_bits"] for hour in plots["hours"])
    assert as_json(syntax.diagram(state_dir, retrained))["layout"] is None
    drawn = as_json(syntax.diagram(state_dir, BIRD))
    assert drawn["bouts"] == syntax.MAX_BOUTS
    assert {node["name"] for node in drawn["layout"]["nodes"]} == {"start", *"abcde", "fg", "end"}


def shown(state_dir, bird):
    """The songs of each hour, the latest bouts, and how many bouts the diagram is of."""
    syntax._cache.clear()
    plotted = as_json(hours.plots(state_dir, bird, 48))["hours"]
    drawn = as_json(syntax.diagram(state_dir, bird))["bouts"]
    return [hour["bouts"] for hour in plotted], as_json(bouts.recent(state_dir, bird)), drawn


def test_a_bird_takes_its_song_to_a_new_box_and_what_two_boxes_heard_counts_once(tmp_path):
    make_up_hours(tmp_path, SUBJECT, 5, seed=1)
    before = shown(tmp_path, BIRD)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        database.execute("CREATE TEMP TABLE copied AS SELECT * FROM bouts")
        database.execute("UPDATE copied SET box = 'second microphone', run = 'second'")
        database.execute("INSERT INTO bouts SELECT * FROM copied")
    moved = shown(tmp_path, BIRD._replace(box="new"))
    assert sum(moved[0]) == pytest.approx(sum(before[0]), rel=0.05) and moved[2] == sum(moved[0])
    assert len(moved[1]) == bouts.MAX_LISTED


def test_another_birds_song_is_marked_in_the_list_and_counts_nowhere(tmp_path):
    make_up_hours(tmp_path, SUBJECT, 5, seed=1)
    counts, listed, drawn = shown(tmp_path, BIRD)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        database.execute("UPDATE bouts SET wrong_bird = 1 WHERE onset_time >= ?", [listed[2]["start_time"]])
    fewer, marked, drawn_now = shown(tmp_path, BIRD)
    assert (sum(fewer), drawn_now) == (sum(counts) - 3, drawn - 3)
    assert [bout["wrong_bird"] for bout in marked[:4]] == [True, True, True, False]


def test_a_bird_without_a_model_has_its_recordings_of_last_week(tmp_path):
    make_up_hours(tmp_path, SUBJECT._replace(bird="neighbour"), 1, seed=1)
    start = time.time() - 9 * 24 * 3600
    with closing(SongWriter(tmp_path, None)) as writer:
        recording = writer.open_recording(Box(SUBJECT.box, SUBJECT.bird), "", start, start)
        recording.add(np.ones(SAMPLE_RATE, np.int16))
        recording.finish(None)
    (bout,) = shown(tmp_path, BIRD._replace(model=""))[1]
    assert bout["end_time"] == pytest.approx(start + 1, abs=0.01)


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_continuous_recording_without_a_model_lists_its_songs_and_not_its_silence(tmp_path, is_finished):
    start, box = int(time.time()) - 100, Box(SUBJECT.box, SUBJECT.bird)
    onsets_s = [1, 1.2, 1.4, 3, 5, 5.2, 5.4, 5.6]  # The one in the middle is a single call.
    with closing(DatabaseWriter(tmp_path)) as store:
        for serial, onset in enumerate(start + np.array(onsets_s)):
            store.save(MeasuredSound(*SUBJECT[:2], store.run, serial, 0, 0, onset, onset + 0.1, Measures()))
    with closing(SongWriter(tmp_path, None)) as writer:
        for first in (start, start + 7):  # The second is silent.
            recording = writer.open_recording(box, "", first, first)
            recording.save = "continuous"
            recording.add(np.ones(7 * SAMPLE_RATE, np.int16))
            if is_finished:
                recording.finish(None)
    songs = bouts.recent(tmp_path, bird := BIRD._replace(model=""))
    spans = [(song.start_time - start, song.end_time - start) for song in songs]
    np.testing.assert_allclose(spans, [(5, 5.7), (1, 1.5)], atol=0.001)
    sound = bouts.sound(tmp_path, bird, songs[0].start_time, songs[0].end_time)
    assert soundfile.info(io.BytesIO(sound.body)).duration == pytest.approx(
        0.7 + 2 * bouts.MARGIN_S, abs=0.01
    )


def test_hours_under_an_earlier_baseline_have_no_entropy_to_pass_for_a_change(tmp_path):
    make_up_hours(tmp_path, SUBJECT, 30, seed=1)
    since = time.time() - 12 * 3600
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        database.execute("UPDATE hours SET baseline = 'new' WHERE start_time > ?", [since])
    plotted = as_json(hours.plots(tmp_path, BIRD, 48))["hours"]
    assert {hour["start_time"] > since for hour in plotted if hour["bouts"]} == {False, True}
    assert {hour["start_time"] > since for hour in plotted if hour["entropy_bits"]} == {True}


def test_song_is_played_from_its_own_box_whether_or_not_the_recording_is_finished(tmp_path):
    start = time.mktime(date.today().timetuple()) - 1.25  # its song begins after midnight
    ramp = np.arange(3 * SAMPLE_RATE, dtype=np.int32) // 4
    with closing(SongWriter(tmp_path, None)) as writer:
        recordings = [
            writer.open_recording(Box(name, SUBJECT.bird), SUBJECT.model, start + later_s, start + 2)
            for name, later_s in ((SUBJECT.box, 0), (SUBJECT.box + "_2", 0.5))
        ]
        recordings[0].add(ramp.astype(np.int16))
        recordings[1].add(-ramp.astype(np.int16))
        wait_for(lambda: not writer.waiting_samples)
        unfinished = bouts.sound(tmp_path, BIRD, start + 1, start + 2).body
        for recording in recordings:
            recording.finish([])
    assert bouts.sound(tmp_path, BIRD, start + 1, start + 2).body == unfinished
    assert soundfile.info(io.BytesIO(unfinished)).duration == pytest.approx(1 + 2 * bouts.MARGIN_S, abs=0.002)
    (recording,) = SongFileIndex(tmp_path, SUBJECT.box, SUBJECT.bird).before(start + 2)
    assert recording.read(start + 1, start + 2) * 32768 == pytest.approx(ramp[32_000:64_000], abs=10)
    for stretch in ((start + 2, start + 9), (start - 9, start - 8), (start + 2, start + 1), (0, 1e10)):
        with pytest.raises(SongboxError, match="not among the saved"):
            bouts.sound(tmp_path, BIRD, *stretch)


@pytest.mark.slow
def test_the_worker_starts_when_asked_is_replaced_when_stuck_and_limits_its_queue(state_dir, monkeypatch):
    monkeypatch.setattr(limits, "MAX_WAITING_QUERIES", 1)
    before = set(multiprocessing.active_children())
    with closing(limits.QueryWorker()) as worker, ThreadPoolExecutor(2) as threads:
        assert set(multiprocessing.active_children()) == before
        first = worker.query("bouts:recent", state_dir, BIRD)
        listed = json.loads(first.body)
        assert len(listed) == bouts.MAX_LISTED and not any(bout["is_saved"] for bout in listed)
        with pytest.raises(SongboxError, match="not among the saved"):
            worker.query("bouts:sound", state_dir, BIRD, 1.0, 2.0)

        (process,) = set(multiprocessing.active_children()) - before
        psutil.Process(process.pid).suspend()
        queries = [threads.submit(worker.query, "bouts:recent", state_dir, BIRD) for _ in range(2)]
        (refused,), (waiting,) = wait(queries, 60, FIRST_COMPLETED)
        process.kill()
        assert refused.exception().response.status == 503
        assert waiting.result() == first


@pytest.mark.slow
def test_an_idle_worker_ends_and_starts_again(state_dir, monkeypatch):
    before = set(multiprocessing.active_children())
    with closing(limits.QueryWorker()) as worker:
        monkeypatch.setattr(worker, "_idle_s", 0.2)
        first = worker.query("bouts:recent", state_dir, BIRD)
        wait_for(lambda: set(multiprocessing.active_children()) <= before)
        assert worker.query("bouts:recent", state_dir, BIRD) == first


def test_work_past_the_budget_is_refused_until_it_has_built_up_again(monkeypatch):
    clocks = type("Clocks", (), {"wall_s": 0.0, "cpu_s": 0.0})
    clocks.monotonic, clocks.thread_time = lambda: clocks.wall_s, lambda: clocks.cpu_s
    monkeypatch.setattr(limits, "time", clocks)
    own, refused = limits.CpuBudget(), 0
    for _ in range(10_000):
        clocks.wall_s += 0.001
        try:
            with own.spending():
                clocks.cpu_s += 0.001
        except HttpError:
            refused += 1
    assert refused and clocks.cpu_s == pytest.approx(limits.CPU_SHARE * 10 + limits.MAX_CREDIT_S, abs=0.01)
