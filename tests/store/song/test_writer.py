"""Saved song outlasts what people do to its folders, and they keep what they have made their own."""

import errno
import logging
import shutil
import stat
import time
import wave
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from rig import room, wait_for, whistles
from systems import require_linux

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.audio import read_audio
from songbox.recordings.labels import write_labels
from songbox.recordings.masks import SavedMask, read_masks
from songbox.recordings.reviewed import ORIGINALS, confirmations_path
from songbox.recordings.segments import read_segments
from songbox.song import Syllable
from songbox.store.database.losses import Loss
from songbox.store.song import writer as writer_module
from songbox.store.song.index import SongFileIndex
from songbox.store.song.recorder import SongRecorder, label_rows
from songbox.store.song.retention import remove_labels
from songbox.store.song.unfinished import UnfinishedFile, masks_within
from songbox.store.song.writer import SongWriter

RATE = 32_000
BOX, MODEL = Box("box1", "bird"), "0123456789abcdef"
RAMP = np.arange(RATE, dtype=np.int16)
START = 1.7e9


def record(writer, start_time, box=BOX, labels=(), finish=True):
    recording = writer.open_recording(box, MODEL, start_time, start_time)
    recording.add(RAMP)
    if finish:
        recording.finish(labels if labels is None else list(labels))
    return recording


def recordings(state_dir):
    return sorted(state_dir.glob("song/*/*/*.wav"))


def fill_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def play(writer, seconds, has_bout):
    """Song from 3 s on, with a playback on the syllable at 3.4 s and another at 4.4 s."""
    audio = room(seconds, (3, whistles(2)))
    recorder = SongRecorder(
        lambda *samples: writer.open_recording(BOX, MODEL, *(START + at / RATE for at in samples)), 0
    )
    masked = {2, 3, 7}
    for number in range(10):
        onset = 3 * RATE + 6400 * number
        recorder.label(Syllable(onset, onset + 4800, "?" if number == 3 else "a", 1.0), number in masked)
    if has_bout:
        recorder.keep_bout(3 * RATE, 5 * RATE)
    for start in range(0, len(audio), 512):
        if recorder.add(audio[start : start + 512]):
            recorder.advance(recorder.end)
    return recorder


@pytest.mark.parametrize("keep_days", [None, 3])
def test_nothing_is_deleted_but_old_song_under_a_retention(tmp_path, keep_days):
    writer = SongWriter(tmp_path, None)
    for days in (0, 3, 4):
        when = (datetime.now() - timedelta(days)).timestamp()
        recording = writer.open_recording(Box("box1", "bird"), "0123456789", when, when)
        recording.add(np.ones(100, np.int16))
        recording.finish([])
    writer.close()
    files = sorted(tmp_path.glob("song/*/*/*"))
    (notes := files[0].with_name("my notes.csv")).touch()
    SongWriter(tmp_path, keep_days).close()
    assert len(files) == 6
    assert set(tmp_path.glob("song/*/*/*")) == {notes, *files[2 if keep_days else 0 :]}


def test_song_that_cannot_be_written_is_held_only_up_to_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_WAITING_SAMPLES", RATE)
    (tmp_path / "unfinished").touch()
    writer = SongWriter(tmp_path, None)
    recording = writer.open_recording(Box("box1", "bird"), "", 1e9, 1e9)
    for _ in range(10):
        recording.add(np.ones(RATE, np.int16))
    recording.finish([])
    assert (writer.waiting_samples, writer.dropped_samples) == (2 * RATE, 8 * RATE)
    (tmp_path / "unfinished").unlink()
    with pytest.raises(SongboxError, match="8 s of song could not be saved"):
        writer.close()
    (path,) = tmp_path.glob("song/*/*/*")
    assert (soundfile.info(path).duration, "unlabelled" in path.name) == (2, True)


def test_the_song_folder_can_be_on_another_disk(tmp_path, monkeypatch):
    def rename_across_disks(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.setattr(Path, "rename", rename_across_disks)
    writer = SongWriter(tmp_path, None)
    recording = writer.open_recording(Box("box1", "bird"), "", 1e9, 1e9)
    recording.add(np.ones(RATE, np.int16))
    recording.finish(None)
    writer.close()
    (path,) = tmp_path.glob("*/*/*/*")
    assert soundfile.info(path).duration == 1 and not recording.file.path.exists()


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("folder", ["unfinished", "unfinished/bird", "song", ""])
def test_song_in_progress_outlasts_the_removal_of_its_folder(tmp_path, folder, is_moved, caplog, group_umask):
    require_linux("an open file is moved or deleted")
    (state_dir := tmp_path / "state").mkdir()
    with closing(SongWriter(state_dir, None)) as writer:
        record(writer, START)
        recording = record(writer, START + 10, finish=False)
        recording.masks = [SavedMask(100, 200, 150, "a", 1.0)]
        wait_for(lambda: writer.saved_files and not writer.waiting_samples)
        time.sleep(0.1)
        assert not writer.notice
        (state_dir / folder).rename(tmp_path / "moved")
        if not is_moved:
            shutil.rmtree(tmp_path / "moved")
        wait_for(lambda: writer.notice)
        recording.add(-RAMP)
        recording.finish([])
        record(writer, START + 20)
    *_, whole, later = recordings(state_dir)
    assert np.array_equal(soundfile.read(whole, dtype="int16")[0], [*RAMP, *-RAMP])
    assert read_masks(whole) == (recording.masks, MODEL) and whole.with_suffix(".csv").exists()
    assert soundfile.info(later).duration == 1 and not writer.losses and not writer.fault
    assert "deleted or moved" in caplog.text and not list(state_dir.glob("unfinished/*/*"))
    assert folder or stat.S_IMODE(state_dir.stat().st_mode) == 0o770


def test_an_unfinished_file_that_is_put_back_does_not_replace_its_finished_recording(tmp_path):
    require_linux("an open file is moved or deleted")
    with closing(SongWriter(tmp_path, None)) as writer:
        recording = record(writer, START, finish=False)
        wait_for(lambda: not writer.waiting_samples)
        (tmp_path / "unfinished").rename(tmp_path / "moved")
        recording.add(RAMP)
        recording.finish(None)
    shutil.copytree(tmp_path / "moved", tmp_path / "unfinished", dirs_exist_ok=True)
    SongWriter(tmp_path, None).close()
    assert [soundfile.info(path).duration for path in recordings(tmp_path)] == [2]


def test_each_stretch_of_lost_song_is_reported_once(tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_WAITING_SAMPLES", RATE)
    writer = SongWriter(tmp_path, None)
    recording = record(writer, START, finish=False)
    wait_for(lambda: not writer.waiting_samples)
    monkeypatch.setattr(UnfinishedFile, "append", fill_disk)
    for _ in range(5):
        recording.add(RAMP)
    recording.finish([])
    with pytest.raises(SongboxError, match="5 s of song"):
        writer.close()
    assert [loss[:5] for loss in writer.losses] == [
        ("box1", "bird", "song", START + 3, START + 6),
        ("box1", "bird", "song", START + 1, START + 3),
    ]
    assert "No space left" in writer.losses[1].cause


def test_an_unfinished_file_that_is_deleted_while_it_waits_for_the_disk_is_reported_lost(tmp_path):
    (tmp_path / "song").touch()
    with closing(SongWriter(tmp_path, None)) as writer:
        record(writer, START)
        wait_for(lambda: writer.fault)
        shutil.rmtree(tmp_path / "unfinished")
        wait_for(lambda: writer.losses)
    cause = "its file was deleted or moved before it was finished"
    assert list(writer.losses) == [Loss("box1", "bird", "song", START, START + 1, cause)]


def test_labels_are_removed_from_a_time_on_unless_they_are_edited(tmp_path):
    with closing(SongWriter(tmp_path, None)) as earlier_run:
        record(earlier_run, START + 55)
    with closing(SongWriter(tmp_path, None)) as writer:
        for later_s in (100, 110, 120, 130, 140):
            record(writer, START + later_s)
        record(writer, START + 145, Box("box1_2", "bird"))
        wait_for(lambda: writer.saved_files == 6)
        edited, annotated = recordings(tmp_path)[4:6]
        write_labels(edited.with_suffix(".csv"), [Syllable(0, 100, "a", 1.0)])
        annotated.with_suffix(".TextGrid").touch()
        unfinished = record(writer, START + 150, finish=False)
        writer.remove_labels(BOX, START + 110.5)
        unfinished.finish([])
        record(writer, START + 160)
    is_labelled = ["model-labelled" in path.name for path in recordings(tmp_path)]
    assert is_labelled == [True, True, False, False, True, True, True, False, True]
    assert [path.with_suffix(".csv").exists() for path in recordings(tmp_path)] == is_labelled
    assert len(list(tmp_path.rglob("*.csv"))) == sum(is_labelled)


@pytest.mark.parametrize("has_chunk", [True, False])
def test_retention_deletes_only_the_names_that_the_daemon_gave_and_logs_each(tmp_path, caplog, has_chunk):
    renamings = ["KEEP_{}", "{} copy", "{}_KEEP", "{}2", "Copy of {}"]
    old = (datetime.now() - timedelta(5)).replace(hour=12).timestamp()
    with closing(SongWriter(tmp_path, None)) as writer:
        for number in range(2 * len(renamings) + 2):
            record(writer, old + number)
        record(writer, old + 30, labels=None)
    *renamed, inside, labelled, unlabelled = recordings(tmp_path)
    if not has_chunk:
        for path in recordings(tmp_path):
            soundfile.write(path, RAMP, RATE)
    for number, path in enumerate(renamed):
        for file in [path, path.with_suffix(".csv")][: 1 + number % 2]:
            file.rename(file.with_stem(renamings[number // 2].format(file.stem)))
    inside.rename(inside.with_name(inside.name.replace("box1", "box1_KEEP") if has_chunk else "best.wav"))
    unlabelled.with_suffix(".csv").write_text("labelled by hand")
    before = set(tmp_path.glob("song/*/*/*"))
    with caplog.at_level(logging.INFO):
        SongWriter(tmp_path, 3).close()
    deleted = before - set(tmp_path.glob("song/*/*/*"))
    assert deleted == {labelled, labelled.with_suffix(".csv"), unlabelled}
    assert all(f"deleted {path}" in caplog.text for path in deleted)


@pytest.mark.parametrize("ending", ["labelled", "unlabelled", "killed", "killed while filing"])
def test_masks_stay_with_the_audio(tmp_path, ending, monkeypatch):
    if ending == "killed while filing":
        monkeypatch.setattr(UnfinishedFile, "_move_to", fill_disk)
    with closing(SongWriter(tmp_path, None)) as writer:
        recorder = play(writer, 6 if ending == "killed" else 11, has_bout=ending != "unlabelled")
    monkeypatch.undo()
    SongWriter(tmp_path, None).close()
    (path,) = recordings(tmp_path)
    (saved,) = SongFileIndex(tmp_path, "box1", "bird").before(START + 9)
    assert ("unlabelled" not in path.name) == (ending == "labelled")
    copy = shutil.copy(path, tmp_path / "copy.wav")
    masks, model = read_masks(copy)
    times = np.array([mask[:3] for mask in masks]) / RATE + saved.start_time - START
    assert times == pytest.approx(np.array([(3.4, 3.75, 3.55), (4.4, 4.55, 4.55)]), abs=0.0011)
    assert ([mask.label for mask in masks], model) == (["a", "a"], MODEL)
    if ending == "labelled":
        assert [row.label for row in read_segments(path.with_suffix(".csv"))].count("a") == 7
    with wave.open(str(copy)) as file:
        assert file.getnframes() == len(read_audio(copy)) == writer.written_samples
    assert len(saved.read(START, START + 99)) == writer.written_samples
    assert not list(tmp_path.glob("unfinished/*/*"))
    assert [excerpt.onset_sample for excerpt in recorder.excerpts] == pytest.approx([3 * RATE], abs=256)


def test_a_target_at_the_end_of_a_recording_is_not_in_the_next_one_too():
    masks = [SavedMask(100, 300, 200, "a", 1.0)]
    assert masks_within(masks, 50, 150) == [SavedMask(50, 100, 100, "a", 1.0)]
    assert masks_within(masks, 150) == [SavedMask(0, 150, 0)]


def test_masks_are_told_from_passed_over_sound_in_song_without_the_chunk(tmp_path):
    path = tmp_path / "bird_2026-03-28T071502_316+0100_box1_model-labelled-5f3a9c01.wav"
    soundfile.write(path, room(3), RATE)
    syllables = [
        Syllable(3200, 6400, "a", 0.9),
        *(Syllable(*span, "?", 0.0) for span in [(7040, 7680), (7680, 9120), (9600, 11_200)]),
        Syllable(11_520, 14_400, "b", 0.9),
        Syllable(15_040, 16_000, "?", 0.4),
    ]
    sounds = [(256 * on, 256 * off) for on, off in [(27, 44), (45, 56), (80, 90), (92, 99), (200, 201)]]
    write_labels(path.with_suffix(".csv"), label_rows(syllables, sounds, 100, 3 * RATE))
    expected = [pytest.approx((6900, 11_100, None, "?", 0, False), abs=160)], ""
    assert read_masks(path) == expected

    (originals := tmp_path / ".songbox-originals/2026-03-29_10-00-00").mkdir(parents=True)
    shutil.move(path.with_suffix(".csv"), originals)
    write_labels(path.with_suffix(".csv"), [Syllable(7040, 11_200, "c", 1.0)])
    assert read_masks(path) == expected

    write_labels(tmp_path / "other.csv", syllables)
    assert read_masks(path.rename(tmp_path / "other.wav")) == ([], "")


def test_reviewed_song_is_neither_deleted_nor_unlabelled(tmp_path):
    old = (datetime.now() - timedelta(5)).replace(hour=12).timestamp()
    with closing(SongWriter(tmp_path, None)) as writer:
        for number in range(3):
            record(writer, old + number)
    edited, confirmed, _ = recordings(tmp_path)
    original = edited.parent / ORIGINALS / "2026-03-29_10-00-00" / edited.with_suffix(".csv").name
    for path in (original, confirmations_path(confirmed.with_suffix(".csv"))):
        path.parent.mkdir(parents=True)
        path.touch()
    remove_labels(tmp_path / "song", BOX, old, old, old + 3)
    SongWriter(tmp_path, 3).close()
    assert recordings(tmp_path) == [edited, confirmed]
    assert all(path.with_suffix(".csv").exists() for path in (edited, confirmed))
