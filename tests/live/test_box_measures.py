"""The measures that the real daemon stores, under a simulated clock."""

from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import soundfile
from rig import room, saved_song, stored
from simulation import simulated_rig

import songbox
from songbox.acoustics.measures import Measures
from songbox.capture.inputs import Inputs
from songbox.config import load_config
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config
from songbox.live import measuring_queue, sound_limit
from songbox.live.sound_limit import SoundLimit
from songbox.store.database.counts import CountsKey

NAMES = list(Measures._fields)
START = 1_790_000_000
SONG = room(9, (3, synth.sing(0, 3, seed=2)[0]))


def daemon(folder):
    boxes = [
        {"name": "adult", "bird": "red", "model": MODEL_PATH, "device": "card", "channel": 1},
        {"name": "young", "bird": "blue", "device": "card", "channel": 2},
    ]
    return simulated_rig(load_config(write_config(folder, boxes)), START)


def assert_same(rows, table):
    assert len(rows) > 15
    pandas.testing.assert_frame_equal(
        pandas.DataFrame(rows)[NAMES].astype(float), pandas.DataFrame(table)[NAMES], check_exact=True
    )


@pytest.mark.slow
def test_the_daemon_gives_the_numbers_of_the_file_and_of_its_saved_song(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", SONG, 32_000, "FLOAT")
    with daemon(tmp_path) as rig:
        rig.start()
        rig.play(np.stack([SONG, SONG]))
    syllables, sounds = stored(tmp_path, "syllables"), stored(tmp_path, "sounds")
    assert {row["box"] for row in sounds} == {"young"}
    assert sum(row["pitch_hz"] is not None for row in syllables) > len(syllables) / 2
    assert_same(syllables, songbox.measure(path, model=MODEL_PATH))
    assert_same(sounds, songbox.measure(path))

    [saved] = (each for each in saved_song(tmp_path) if "red" in each.name)
    assert_same(syllables, table := songbox.measure(saved, model=MODEL_PATH))
    assert list(table.onset_time) == pytest.approx([row["onset_time"] for row in syllables], abs=1e-5)


@pytest.mark.slow
def test_syllables_are_queued_before_any_is_measured_and_a_break_ends_the_gaps(tmp_path):
    song = np.stack([SONG, SONG])[:, 3 * 32_000 : round(3.9 * 32_000)]
    with daemon(tmp_path) as rig:
        rig.start()
        rig.play(np.stack([room(0.25)] * 2))
        rig.play(song)
        rig.settle()
        assert {row["duration_ms"] for row in stored(tmp_path, "syllables")} == {None}
        rig.daemon._sleep(0.001)  # The loop now has time to spare.
        rig.settle()
        assert stored(tmp_path, "syllables")[0]["duration_ms"]
        rig.play(np.stack([SONG, SONG])[:, 2 * 32_000 : 4 * 32_000], at_s=60)
    for table in ("syllables", "sounds"):
        rows = stored(tmp_path, table)
        assert all(row["amplitude_db"] for row in rows)
        assert [row["gap_before_ms"] for row in rows].count(None) == 2


@pytest.mark.slow
def test_a_failure_to_measure_loses_no_syllable(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("songbox.live.box_measures.measure_syllable", lambda *_: 1 / 0)
    with daemon(tmp_path) as rig:
        rig.start()
        rig.play(np.stack([SONG, SONG]))
    assert len(stored(tmp_path, "syllables")) == len(songbox.label(MODEL_PATH, SONG, 32_000))
    assert caplog.text.count("could not be measured") == 1


def test_a_loop_that_is_behind_measures_nothing_and_holds_only_so_much_audio(monkeypatch, caplog):
    monkeypatch.setattr(measuring_queue, "MAX_WAITING_SAMPLES", 3 * len(SONG))
    monkeypatch.setattr(measuring_queue, "OVERDUE_AFTER_S", 0)
    monkeypatch.setattr(measuring_queue, "OVERDUE_SLICE_S", 100)
    queue, had_audio = measuring_queue.MeasuringQueue(), []

    def job(audio):
        had_audio.append(audio is not None)

    for _ in range(5):
        queue.add(job, SONG)
        queue.run_overdue(lag_s=1.0)
    assert had_audio == [False] * 2 and caplog.text.count("too busy") == 1
    for _ in range(2):
        queue.run_overdue(lag_s=0.02)
        queue.add(job, SONG)
    assert had_audio[2:] == [True] * 4


def test_no_tick_waits_for_measuring_however_much_is_queued(monkeypatch):
    clock, measured = SimpleNamespace(s=0.0), []
    monkeypatch.setattr("time.perf_counter", lambda: clock.s)
    queue, inputs = measuring_queue.MeasuringQueue(), Inputs(step_ms=4)

    def job(audio):
        clock.s += 1e-4 + 1e-8 * len(audio)
        measured.append(audio)

    def sleep(seconds):
        if not queue.run_briefly(seconds):
            clock.s += seconds

    def tick_s(busy_s):
        start = clock.s
        inputs.read()
        clock.s += busy_s
        inputs.wait(0, sleep)
        return clock.s - start

    usual_s = tick_s(0.001)
    for samples in 20 * [2000, 5000, 160_000]:
        queue.add(job, SONG[:samples])
    assert [tick_s(busy_s) for busy_s in np.linspace(0.0005, 0.0039, 80)] == pytest.approx([usual_s] * 80)
    assert len(measured) == 60


def test_a_noisy_cage_is_limited_and_the_times_are_recorded(monkeypatch):
    monkeypatch.setattr(sound_limit, "MAX_BURST", 1000)
    limit = SoundLimit(CountsKey("box", "bird", ""), (losses := []).append)
    allowed = [limit.allows(START + tenth / 10) for tenth in range(10_000)]
    assert all(allowed[:1240]) and sum(allowed) == pytest.approx(1000 + 2 * 1000, abs=2)
    limit.record_loss()
    times = [time - START for loss in losses for time in (loss.start_time, loss.end_time)]
    assert times == pytest.approx([125, 725, 725, 1000], abs=1)
    assert all(limit.allows(START + 2000) for _ in range(1000))
