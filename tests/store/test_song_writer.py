"""Saved song outlasts what people do to its folders, and they keep what they have made their own."""

import errno
import logging
import shutil
import stat
import time
import wave
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from rig import room, wait_for, whistles

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.audio import read_audio
from songbox.recordings.labels import write_labels
from songbox.recordings.masks import read_masks
from songbox.song import Syllable
from songbox.store.song import unfinished as draft
from songbox.store.song import writer as archive
from songbox.store.song.index import SongFileIndex
from songbox.store.song.recorder import SongRecorder, label_rows
from songbox.store.song.writer import LostSong, SongWriter

RATE = 32_000
BOX, MODEL = Box("box1", "bird"), "0123456789abcdef"
RAMP = np.arange(RATE, dtype=np.int16)
START = 1.7e9


@pytest.fixture(autouse=True)
def quick_archive(monkeypatch):
    monkeypatch.setattr(archive, "WRITE_INTERVAL_S", 0.02)


def record(keeper, start_time, box=BOX, labels=(), finish=True):
    take = keeper.open_recording(box, MODEL, start_time, start_time)
    take.add(RAMP)
    if finish:
        take.finish(labels if labels is None else list(labels))
    return take


def recordings(state_dir):
    return sorted(state_dir.glob("song/*/*/*.wav"))


def fill_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("folder", ["unfinished", "unfinished/bird", "song", ""])
def test_song_in_progress_outlasts_the_removal_of_its_folder(tmp_path, folder, is_moved, caplog):
    (state_dir := tmp_path / "state").mkdir()
    with closing(SongWriter(state_dir, None)) as keeper:
        record(keeper, START)
        take = record(keeper, START + 10, finish=False)
        take.masks = [(100, 200)]
        wait_for(lambda: keeper.saved_files and not keeper.waiting_samples)
        time.sleep(0.1)
        assert not keeper.notice
        (state_dir / folder).rename(tmp_path / "moved")
        if not is_moved:
            shutil.rmtree(tmp_path / "moved")
        wait_for(lambda: keeper.notice)
        take.add(-RAMP)
        take.finish([])
        record(keeper, START + 20)
    *_, whole, later = recordings(state_dir)
    assert np.array_equal(soundfile.read(whole, dtype="int16")[0], [*RAMP, *-RAMP])
    assert read_masks(whole) == [(100 / RATE, 200 / RATE)] and whole.with_suffix(".csv").exists()
    assert soundfile.info(later).duration == 1 and not keeper.losses and not keeper.fault
    assert "deleted or moved" in caplog.text and not list(state_dir.glob("unfinished/*/*"))
    assert folder or stat.S_IMODE(state_dir.stat().st_mode) == 0o770


def test_a_draft_that_is_put_back_does_not_replace_its_finished_recording(tmp_path):
    with closing(SongWriter(tmp_path, None)) as keeper:
        take = record(keeper, START, finish=False)
        wait_for(lambda: not keeper.waiting_samples)
        (tmp_path / "unfinished").rename(tmp_path / "moved")
        take.add(RAMP)
        take.finish(None)
    shutil.copytree(tmp_path / "moved", tmp_path / "unfinished", dirs_exist_ok=True)
    SongWriter(tmp_path, None).close()
    assert [soundfile.info(path).duration for path in recordings(tmp_path)] == [2]


def test_each_stretch_of_lost_song_is_reported_once(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_WAITING_SAMPLES", RATE)
    keeper = SongWriter(tmp_path, None)
    take = record(keeper, START, finish=False)
    wait_for(lambda: not keeper.waiting_samples)
    monkeypatch.setattr(draft.Draft, "append", fill_disk)
    for _ in range(5):
        take.add(RAMP)
    take.finish([])
    with pytest.raises(SongboxError, match="5 s of song"):
        keeper.close()
    assert [loss[:4] for loss in keeper.losses] == [
        ("box1", "bird", START + 3, START + 6),
        ("box1", "bird", START + 1, START + 3),
    ]
    assert "No space left" in keeper.losses[1].cause


def test_a_draft_that_is_deleted_while_it_waits_for_the_disk_is_reported_lost(tmp_path):
    (tmp_path / "song").touch()
    with closing(SongWriter(tmp_path, None)) as keeper:
        record(keeper, START)
        wait_for(lambda: keeper.fault)
        shutil.rmtree(tmp_path / "unfinished")
        wait_for(lambda: keeper.losses)
    cause = "its file was deleted or moved before it was finished"
    assert list(keeper.losses) == [LostSong("box1", "bird", START, START + 1, cause)]


def test_labels_are_removed_from_a_time_on_unless_they_are_edited(tmp_path):
    with closing(SongWriter(tmp_path, None)) as earlier_run:
        record(earlier_run, START + 55)
    with closing(SongWriter(tmp_path, None)) as keeper:
        for later_s in (100, 110, 120, 130, 140):
            record(keeper, START + later_s)
        record(keeper, START + 145, Box("box1_2", "bird"))
        wait_for(lambda: keeper.saved_files == 6)
        edited, annotated = recordings(tmp_path)[4:6]
        write_labels(edited.with_suffix(".csv"), [Syllable(0, 100, "a", 1.0)])
        annotated.with_suffix(".TextGrid").touch()
        unfinished = record(keeper, START + 150, finish=False)
        keeper.remove_labels(BOX, START + 110.5)
        unfinished.finish([])
        record(keeper, START + 160)
    is_labelled = ["model-labelled" in path.name for path in recordings(tmp_path)]
    assert is_labelled == [True, True, False, False, True, True, True, False, True]
    assert [path.with_suffix(".csv").exists() for path in recordings(tmp_path)] == is_labelled
    assert len(list(tmp_path.rglob("*.csv"))) == sum(is_labelled)


@pytest.mark.parametrize("has_chunk", [True, False])
def test_retention_deletes_only_the_names_that_the_daemon_gave_and_logs_each(tmp_path, caplog, has_chunk):
    renamings = ["KEEP_{}", "{} copy", "{}_KEEP", "{}2", "Copy of {}"]
    old = (datetime.now() - timedelta(5)).replace(hour=12).timestamp()
    with closing(SongWriter(tmp_path, None)) as keeper:
        for number in range(2 * len(renamings) + 2):
            record(keeper, old + number)
        record(keeper, old + 30, labels=None)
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


def play(keeper, seconds, has_bout):
    """Song from 3 s on, with a playback on the syllable at 3.4 s and another at 4.4 s."""
    audio = room(seconds, (3, whistles(2)))
    tape = SongRecorder(
        lambda *samples: keeper.open_recording(BOX, MODEL, *(START + at / RATE for at in samples)), 0
    )
    masked = {2, 3, 7}
    for number in range(10):
        onset = 3 * RATE + 6400 * number
        tape.label(Syllable(onset, onset + 4800, "a", 1.0), number in masked)
    if has_bout:
        tape.keep_bout(3 * RATE, 5 * RATE)
    for start in range(0, len(audio), 512):
        if tape.add(audio[start : start + 512]):
            tape.advance(tape.end)
    return tape


@pytest.mark.parametrize("ending", ["labelled", "unlabelled", "killed", "killed while filing"])
def test_masks_stay_with_the_audio(tmp_path, ending, monkeypatch):
    if ending == "killed while filing":
        monkeypatch.setattr(draft.Draft, "_move_to", fill_disk)
    with closing(SongWriter(tmp_path, None)) as keeper:
        tape = play(keeper, 6 if ending == "killed" else 11, has_bout=ending != "unlabelled")
    monkeypatch.undo()
    SongWriter(tmp_path, None).close()
    (path,) = recordings(tmp_path)
    (saved,) = SongFileIndex(tmp_path, "box1", "bird").before(START + 9)
    assert ("unlabelled" not in path.name) == (ending == "labelled")
    copy = shutil.copy(path, tmp_path / "copy.wav")
    masks = np.array(read_masks(copy)) + saved.start_time - START
    assert masks == pytest.approx(np.array([(3.4, 3.75), (4.4, 4.55)]), abs=0.0011)
    with wave.open(str(copy)) as file:
        assert file.getnframes() == len(read_audio(copy)) == keeper.written_samples
    assert len(saved.read(START, START + 99)) == keeper.written_samples
    assert not list(tmp_path.glob("unfinished/*/*"))
    assert [excerpt.onset_sample for excerpt in tape.excerpts] == pytest.approx([3 * RATE], abs=256)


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
    expected = [pytest.approx((6900 / RATE, 11_100 / RATE), abs=0.005)]
    assert read_masks(path) == expected

    (originals := tmp_path / ".songbox-originals/2026-03-29_10-00-00").mkdir(parents=True)
    shutil.move(path.with_suffix(".csv"), originals)
    write_labels(path.with_suffix(".csv"), [Syllable(7040, 11_200, "c", 1.0)])
    assert read_masks(path) == expected

    write_labels(tmp_path / "other.csv", syllables)
    assert read_masks(path.rename(tmp_path / "other.wav")) == []
