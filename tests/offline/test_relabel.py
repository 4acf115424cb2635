"""`relabel` on what the real daemon has stored, under a simulated clock."""

import csv
import json
import math
import re
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing, contextmanager
from datetime import date, timedelta
from io import StringIO

import numpy as np
import pytest
import soundfile
from filelock import FileLock
from lab_files import run as run_command
from msgspec.structs import replace
from records import syllable
from rig import room, saved_song, stored, wait_for
from simulation import simulated_rig

from songbox.analysis import read_songs
from songbox.config import load_config
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.events import ChangeEvent, ReplayRequest
from songbox.grammar.periods import hour_start
from songbox.live.earlier import EarlierSongReader
from songbox.model import load_model, save_model
from songbox.model.series import SYLLABLE_FRAMES, HarmonicSeries
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.relabel import recordings, run
from songbox.offline.relabel.recordings import SavedPassage
from songbox.offline.relabel.rows import make_rows
from songbox.recordings.audio import read_audio
from songbox.recordings.masks import HEADER_BYTES, StreamPosition, read_metadata
from songbox.song import Syllable
from songbox.store.database import passages
from songbox.store.database.export import export
from songbox.store.database.records import write
from songbox.store.database.repair import repair
from songbox.store.database.replay import missed_events
from songbox.store.database.schema import upgrade
from songbox.store.models import ModelCopies
from songbox.store.song import recorder
from songbox.store.song.header import count_samples

DAY_S, BOUTS_A_DAY = 86_400, 10
START = time.mktime((date.today() - timedelta(6)).timetuple()) + 8 * 3600
OLD = load_model(MODEL_PATH)
NEW = OLD.with_manifest(seed=1)
RENAMED = OLD.with_manifest(labels=[*OLD.manifest.labels[1:], OLD.manifest.labels[0]])

slow = pytest.mark.slow


def configure(folder, model, box="box1", **more):
    if model:
        save_model(model, folder / f"{model.hash}.songbox")
    keys = {"name": box, "bird": "red", "model": model and f"{model.hash}.songbox"}
    return load_config(write_config(folder, [keys | {"device": "card", "channel": 1} | more], step_ms=128))


@contextmanager
def daemon(folder, model, start=START, box="box1"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("songbox.support.jobs.JobProcess.call", lambda _, work, *given: work(*given))
        patch.setattr("songbox.store.database.writer.WRITE_INTERVAL_S", 0.02)
        patch.setattr("songbox.store.song.writer.WRITE_INTERVAL_S", 0.02)
        with simulated_rig(configure(folder, model, box), start) as rig:
            rig.start()
            yield rig


def bout(seed, repeats=1):
    audio, segments = synth.sing(0, 2.5, seed)
    first, last = (round(at * 32_000) for at in (segments[0].onset_s - 0.02, segments[9].offset_s + 0.02))
    song = np.tile(audio[first:last], repeats)
    return room(1 + len(song) / 32_000, (0.5, song))[None]


def sing(rig, day, count=BOUTS_A_DAY):
    for number in range(count):
        rig.play(bout(number), day * DAY_S + 1200 * number + 1)
        if not number:
            rig.settle()
    rig.play(room(6)[None], day * DAY_S + 1200 * count + 1)
    rig.settle()


def relabel(folder, model=NEW, box="box1"):
    configure(folder, model, box)
    return run.relabel(folder / "songbox.toml", "red", BadInputHandler())


def exported(folder, what="syllables", labels="present"):
    export(folder / "state/songbox.sqlite", what, None, -math.inf, math.inf, out := StringIO(), labels)
    return out.getvalue()


def in_order(folder, table="syllables"):
    return sorted(stored(folder, table), key=lambda row: row["onset_time"])


def assert_same_song(before, after):
    """The recogniser's frames are 4 ms apart, and begin at another sample in a recording."""
    assert [row["label"] for row in after] == [row["label"] for row in before]
    for old, new in zip(before, after, strict=True):
        assert abs(shift := new["onset_sample"] - old["onset_sample"]) <= 256
        assert new["onset_time"] - old["onset_time"] == pytest.approx(shift / 32_000, abs=1e-6)


def assert_counts_hold(folder):
    songs, hours = read_songs(folder / "state"), stored(folder, "hours")
    assert [list(song.labels) for song in songs] == [
        json.loads(row["labels"]) for row in in_order(folder, "bouts")
    ]
    counted = Counter()
    for row in hours:
        counted.update({(row["start_time"], label): n for label, n in json.loads(row["syllables"]).items()})
    sung = (pair for song in songs for pair in zip(song.onsets_s, song.labels, strict=True))
    assert counted == Counter((hour_start(at), label) for at, label in sung if label != "?")
    assert sum(row["bouts"] for row in hours) == len(songs)


def heard_s(folder):
    return sum(row["heard_s"] for row in stored(folder, "hours"))


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    with daemon(folder := tmp_path_factory.mktemp("days"), OLD) as rig:
        for day in range(3):
            sing(rig, day)
    return folder


@pytest.fixture
def folder(three_days, tmp_path):
    return shutil.copytree(three_days, tmp_path, dirs_exist_ok=True)


@slow
def test_a_running_daemon_takes_up_the_song_from_before_its_model(folder):
    def replayed():
        return missed_events(rig.outputs.database, ReplayRequest((rig.outputs.database.run, 1)))

    [first_baseline] = stored(folder, "baselines")
    with daemon(folder, OLD, START + 3 * DAY_S, "box2") as rig:
        sing(rig, 0, 1)
        rig.reload(configure(folder, NEW, "box2"))
        rig.play(room(6)[None])
        rig.settle()
        [box], earlier = rig.daemon.boxes.values(), EarlierSongReader(rig.daemon)
        assert (box.grammar.baseline, box.grammar.hours.bouts_since(0), earlier.by_box()[box].bouts) == (
            None,
            0,
            1,
        )
        files = {path: path.read_bytes() for path in (folder / "state/song").rglob("*.*")}
        before, live, events, heard = in_order(folder), exported(folder), replayed(), heard_s(folder)

        done = relabel(folder, NEW, "box2")
        assert (done.labelled, done.other_bouts, done.boxes_to_reload) == (31, 0, [])
        assert heard_s(folder) == pytest.approx(heard)
        assert replayed() == events
        wait_for(lambda: rig.outputs.database.relabelling_times)
        rig.settle()
        assert box.grammar.baseline.id == done.baseline.id
        assert box.grammar.baseline.start_time == pytest.approx(
            json.loads(first_baseline["baseline"])["start_time"], abs=0.01
        )
        assert (box.grammar.hours.bouts_since(0), earlier.by_box()[box].bouts) == (1, 0)
        assert_same_song(before, in_order(folder))
        for name, tolerance in (("duration_ms", 4), ("amplitude_db", 1.5), ("mean_frequency_hz", 150)):
            live_values, new_values = ([row[name] for row in rows] for rows in (before, in_order(folder)))
            assert None not in new_values and new_values == pytest.approx(live_values, abs=tolerance)
        assert exported(folder, labels="live") == exported(folder, labels=OLD.hash[:8]) == live
        rig.play(bout(0))
    assert_counts_hold(folder)
    assert {(row["model"], row["baseline"]) for row in stored(folder, "hours")} == {
        (NEW.hash, done.baseline.id)
    }
    assert all(path.read_bytes() == content for path, content in files.items())


@slow
def test_song_that_was_saved_in_any_mode_with_other_channels_is_placed_and_relabelled(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "CONTINUOUS_RECORDING", 3 * 32_000)
    played = []
    with daemon(tmp_path, OLD) as rig:
        for save, extra in [("continuous", [3, 2]), ("continuous", [2]), ("sounds", [2]), ("song", [])]:
            rig.reload(configure(tmp_path, OLD, save=save, extra_channels=extra))
            song = np.hstack([room(2)[None], bout(len(played)), room(3)[None]])
            played.append(np.vstack([song, -song, np.roll(song, 99)]))
            rig.play(played[-1])
    assert [row["state"] for row in stored(tmp_path, "statuses")] == ["listening", "stopped"]
    whole, position = np.hstack(played), 0
    for path in saved_song(tmp_path):
        metadata, frames = read_metadata(path), soundfile.read(path, dtype="float32", always_2d=True)[0]
        rows, start = [channel - 1 for channel in (1, *metadata.extra_channels)], metadata.start.sample
        assert np.array_equal(frames.T, whole[rows, start : start + len(frames)])
        assert start == position or position >= played[0].shape[1] + played[1].shape[1]
        position = start + len(frames)

    before = in_order(tmp_path)
    pitched = next(row["label"] for row in before if row["pitch_hz"])
    with closing(ModelCopies(tmp_path / "state")) as copies:  # The daemon has learnt that it has no pitch.
        copies.keep_series(NEW.hash, {pitched: HarmonicSeries((0,) * SYLLABLE_FRAMES, ())})
        copies.write()
    assert len(before) == 40 and relabel(tmp_path).other_bouts == 0
    assert_same_song(before, in_order(tmp_path))
    with_pitch = {row["label"] for row in in_order(tmp_path) if row["pitch_hz"]}
    assert with_pitch and pitched not in with_pitch
    for row in csv.DictReader(StringIO(exported(tmp_path))):
        first, last, *place = (int(row[name]) for name in row if name.endswith("set_sample"))
        audio = read_audio(tmp_path / "state" / row["recording_path"])[slice(*place)]
        assert np.array_equal(audio, whole[0, first:last])


@slow
def test_a_presentation_of_the_birds_own_song_stays_out_of_its_rows_and_its_label_file(tmp_path):
    with daemon(tmp_path, OLD) as rig:
        first = rig.play(room(1)[None]) + 32_000
        song = bout(0, repeats=3)
        third = (song.shape[1] - 32_000) // 3
        mask = first + 16_000 + third, first + 16_000 + 2 * third
        rig.daemon.boxes["box1"].player._set_mask(*mask)
        rig.play(np.hstack([song, room(8)[None]]))
        rig.settle()
    live = in_order(tmp_path)
    assert [row["label"] == "?" for row in live] == [False] * 10 + [True] * 2 + [False] * 10
    (path,) = (tmp_path / "state/song").rglob("*.wav")
    start = read_metadata(path).start.sample
    rows = list(csv.DictReader(path.with_suffix(".csv").read_text().splitlines()))
    edges = [start + round(32_000 * float(rows[10][key])) for key in ("onset_s", "offset_s")]
    assert (len(rows), rows[10]["label"], edges) == (21, "?", list(mask))
    relabel(tmp_path)
    after = in_order(tmp_path)
    assert_same_song(*([row for row in each if not row["masked"]] for each in (live, after)))
    assert all(row["masked"] for row in after if mask[0] <= row["onset_sample"] < mask[1])
    assert max(row["offset_sample"] - row["onset_sample"] for row in after) <= 0.3 * 32_000
    assert [json.loads(row["labels"]).count("?") < 5 for row in in_order(tmp_path, "bouts")] == [True] * 2


@slow
def test_it_does_no_work_twice_and_goes_back_without_the_audio(folder, monkeypatch):
    live = {what: exported(folder, what) for what in ("syllables", "bouts")}
    monkeypatch.setattr(run, "BATCH_S", 15)
    replace_labels, calls = passages.replace_labels, iter(range(20))

    def interrupted(*given):
        replace_labels(*given)
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(passages, "replace_labels", interrupted)
        relabel(folder)
    assert_counts_hold(folder)
    assert 0 < (stored_first := len(stored(folder, "passages"))) < 21
    assert relabel(folder).labelled == 30 - stored_first
    second = exported(folder)
    assert relabel(folder).labelled == 0 and exported(folder) == second

    relabel(folder, RENAMED)
    names = dict(zip(OLD.manifest.labels, RENAMED.manifest.labels, strict=True))
    old_rows = [row for row in in_order(folder, "replaced_syllables") if row["model"] == OLD.hash]
    assert_same_song([row | {"label": names[row["label"]]} for row in old_rows], in_order(folder))
    shutil.rmtree(folder / "state/song")
    second, live["syllables"] = (re.sub(r"song/.*", ",,", rows) for rows in (second, live["syllables"]))
    assert relabel(folder, NEW).restored == 30 and exported(folder) == second
    assert relabel(folder, OLD).restored == 30
    assert {what: exported(folder, what) for what in live} == live
    assert_counts_hold(folder)


@slow
@pytest.mark.parametrize("model", [NEW, RENAMED])
def test_a_baseline_whose_song_was_deleted_is_kept_only_if_the_classes_are(
    folder, model, caplog, monkeypatch
):
    monkeypatch.setattr("songbox.offline.relabel.grammar.MIN_OF_CLASS", 5)
    for day in sorted((folder / "state/song/red").iterdir())[:2]:
        shutil.rmtree(day)
    kept = saved_song(folder)[0]
    kept.rename(kept.with_name("keep me.wav"))
    shutil.copy(saved_song(folder)[-1], kept.with_name("a copy.wav"))
    [baseline], heard = stored(folder, "baselines"), heard_s(folder)
    done = relabel(folder, model)
    assert (done.labelled, done.other_bouts) == (10, 20) and heard_s(folder) == pytest.approx(heard)
    assert (done.baseline and done.baseline.id) == (baseline["id"] if model is NEW else None)
    assert ("the baseline starts again" in caplog.text) == (model is RENAMED)
    assert_counts_hold(folder)


@slow
@pytest.mark.parametrize("version", [1, 2])
def test_song_from_a_release_is_placed_to_the_sample(folder, version, tmp_path_factory):
    relabel(expected := shutil.copytree(folder, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True))
    for path in saved_song(folder):
        path.write_bytes(path.read_bytes()[: HEADER_BYTES + 2 * count_samples(path)])
    newest = (path := folder / "state/songbox.sqlite").rename(folder / "newest.sqlite")
    with closing(sqlite3.connect(path)) as database, database, pytest.MonkeyPatch.context() as patch:
        patch.setattr("songbox.store.database.schema.STEPS", ("schema.sql", "schema_2.sql")[:version])
        upgrade(database, 0)
        database.executescript(f"PRAGMA user_version = {version}; ATTACH '{newest}' AS newest")
        for table in ("runs", "syllables", "bouts", "statuses", "hours", "baselines"):
            columns = ", ".join(row[1] for row in database.execute(f"PRAGMA main.table_info({table})"))
            database.execute(f"INSERT INTO main.{table} SELECT {columns} FROM newest.{table}")
    with FileLock(folder / "state/songbox.lock"), pytest.raises(SongboxError, match="an older songbox"):
        relabel(folder)
    relabel(folder)
    unlinked = [[row | {"early_seq": None} for row in in_order(each)] for each in (folder, expected)]
    assert unlinked[0] == unlinked[1]


@slow
def test_song_from_a_box_without_a_model_and_a_bout_that_two_files_share(tmp_path, monkeypatch):
    for module in (recorder, recordings):
        monkeypatch.setattr(module, "LONGEST_RECORDING", 8 * 32_000)
    with daemon(tmp_path, None) as rig:
        rig.play(bout(0))
        rig.reload(configure(tmp_path, OLD))
        for at_s in (10, 100, 200):
            rig.play(bout(0, 1 if at_s == 10 else 12), at_s)
    before, files = in_order(tmp_path), saved_song(tmp_path)
    assert len(files) == 6
    files[-1].unlink()
    done = relabel(tmp_path)
    after, bouts = in_order(tmp_path), in_order(tmp_path, "bouts")
    assert [row["model"] for row in bouts] == [NEW.hash] * 3 + [OLD.hash] and done.other_bouts == 1
    assert_same_song(before, after[10:])
    assert [row["onset_time"] - START for row in after[:10]] == pytest.approx(
        [row["onset_time"] - START - 10 for row in before[:10]], abs=0.008
    )
    assert_counts_hold(tmp_path)
    assert relabel(tmp_path).labelled == 0


@slow
def test_every_bird_is_relabelled_past_a_bad_one_and_a_repair_reports_the_rows_that_it_lost(
    folder, capsys, monkeypatch
):
    monkeypatch.setattr("songbox.support.jobs.lower_priority", lambda: None)
    save_model(NEW, folder / "new.songbox")
    boxes = [
        {"name": f"box{channel}", "bird": bird, "model": model, "device": "card", "channel": channel}
        for channel, bird, model in [
            (1, "red", "new.songbox"),
            (2, "absent", "new.songbox"),
            (3, "new", None),
        ]
    ]
    status, out, err = run_command(capsys, "relabel", write_config(folder, boxes))
    assert status == 1 and "'absent'" in err and "1 input(s)" in err and "30 recording(s) of red" in out
    lost = in_order(folder)[15]
    with closing(sqlite3.connect(path := folder / "state/songbox.sqlite")) as database, database:
        database.execute("UPDATE syllables SET confidence = 'x' WHERE serial = ?", [lost["serial"]])
    replaced = stored(folder, "replaced_syllables")
    repair(path)
    [loss] = [row for row in stored(folder, "losses") if row["what"] == "records"]
    assert loss["start_time"] < lost["onset_time"] < loss["end_time"] < loss["start_time"] + 10
    assert stored(folder, "replaced_syllables") == replaced


@slow
def test_a_change_that_the_new_labels_do_not_show_is_withdrawn_and_a_step_of_the_clock_is_kept(folder):
    last = in_order(folder, "bouts")[-1]
    own = 1, "box1", "red", last["run"], 1, 10**6
    change = ChangeEvent(*own, *[last["onset_time"]] * 2, "a", "b", 1.0, 0.5, 40, "base", OLD.hash)
    before_baseline = replace(change, serial=change.serial + 1, since_time=START)
    with closing(sqlite3.connect(folder / "state/songbox.sqlite")) as database:
        write(database, [change, before_baseline])
        for table in ("syllables", "bouts"):  # The clock was set just after a recording had begun.
            database.execute(
                f"UPDATE {table} SET onset_time = onset_time + 90, offset_time = offset_time + 90 "
                "WHERE onset_time BETWEEN ?1 AND ?1 + 60",
                [START + 1200],
            )
        database.commit()
    before, published = in_order(folder), exported(folder, "changes")
    assert relabel(folder).withdrawn == [change] and len(stored(folder, "changes")) == 1
    assert sorted(exported(folder, "changes", "live").splitlines()) == sorted(published.splitlines())
    assert_same_song(before, in_order(folder))


def rows_of(new, live, spans=(), model=NEW):
    passage = passages.Passage("box1", "bird", "run", "", 0, 10**6, 0, 0)
    saved = SavedPassage(passage, StreamPosition("run", 0, 0), [])
    return make_rows(saved, [Syllable(*each) for each in new], live, spans, model)


@pytest.mark.parametrize(("heard", "others", "target"), [("b", "a", "b"), ("?", "a", "a"), ("?", "b", "?")])
def test_trials_and_masks_are_kept(heard, others, target):
    live = [syllable("run", serial) for serial in range(1, 7)]  # at 3200, 6400 and so on, each 1600 long
    live[0] = replace(live[0], trial="catch", early_seq=7)
    live[1] = replace(live[1], trial="feedback", masked=True, heard_as="c")
    live[2] = replace(live[2], label="?", confidence=0.0, masked=True, heard_as="c")
    live[4] = replace(live[4], trial="catch")
    new = [
        (3300, 4800, others, 0.9),
        (6400, 8000, heard, 0.8),
        (9000, 11_200, "c", 0.9),
        (12_800, 14_400, others, 0.9),
    ]
    rows = rows_of(new, live)
    assert [(row.onset_sample, row.label, row.trial, row.masked) for row in rows] == [
        (3300, others, "catch", False),
        (6400, target, "feedback", True),
        (9600, "?", None, True),
        (12_800, others, None, False),
        (16_000, "a" if others == "a" else "?", "catch", False),  # The new model has missed this one.
    ]
    assert rows[0].early_seq == 7 and {row.model for row in rows} == {NEW.hash}


def test_two_trials_that_the_new_model_hears_as_one_syllable_both_stay():
    live = [replace(syllable("run", serial), trial="catch") for serial in (1, 2)]
    rows = rows_of([(3100, 8100, "b", 0.9)], live)
    assert [(row.onset_sample, row.label) for row in rows if row.trial] == [(3200, "b"), (6400, "b")]
    assert (rows[0].onset_sample, rows[-1].offset_sample) == (3200, 8000)


def test_another_birds_song_stays_flagged_even_where_the_live_model_heard_nothing():
    live = [replace(syllable("run", 1), wrong_bird=True), syllable("run", 30)]
    new = [(onset, onset + 1600, "a", 1.0) for onset in (3200, 6400, 48_000, 96_000, 200_000)]
    rows = rows_of(new, live, [(live[0].onset_time, live[1].offset_time + 1)])
    assert [row.wrong_bird for row in rows] == [True, True, True, False, False]
