"""An exported syllable names its recording and its place in it."""

import shutil
from contextlib import closing

import numpy as np
import pytest
import soundfile
from msgspec.structs import replace
from records import NOON, exported, status, syllable
from saved_recordings import BOX, remove_chunk, save, stream

from songbox.acoustics.measures import Measures
from songbox.song import Syllable
from songbox.store.database import export as exporting
from songbox.store.database import records
from songbox.store.database.measures import MeasuredSound
from songbox.store.song.places import PLACE_COLUMNS


def store(state_dir, *rows):
    with closing(records.open_for_writing(state_dir / records.FILE_NAME)) as database:
        records.write(database, rows)


def files_by_serial(state_dir, what="syllables"):
    """Checks that the audio at each row's place is the row's own."""
    files = {}
    for row in exported(state_dir / records.FILE_NAME, what):
        assert tuple(row)[-3:] == PLACE_COLUMNS
        path, onset, offset = (row[name] for name in PLACE_COLUMNS)
        if onset:
            audio, _ = soundfile.read(state_dir / path, start=int(onset), stop=int(offset), dtype="int16")
            expected = stream(int(row["onset_sample"]), int(row["offset_sample"]))
            assert np.array_equal(audio.reshape(len(expected), -1)[:, 0], expected)
        if path:
            files[int(row["serial"])] = state_dir / path, bool(onset)
    return files


def exact(path, serials):
    return dict.fromkeys(serials, (path, True))


def test_a_syllable_has_a_place_only_in_a_file_of_its_own_stream_that_holds_all_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "PAGE_ROWS", 1)
    store(tmp_path, *(syllable("run", serial) for serial in range(1, 1200)))
    first = save(tmp_path, "run", 3201, 3200 * 6 + 1600)
    second = save(tmp_path, "run", 3200 * 495 - 7, 3200 * 505 + 1599, extra_channels=(3,))
    save(tmp_path, "other run", 3200 * 20, 3200 * 30)
    save(tmp_path, "run", 3200 * 40, 3200 * 50, box=replace(BOX, name="box2"))
    save(tmp_path, "run", 3200 * 60, 3200 * 70).unlink()
    assert files_by_serial(tmp_path) == exact(first, range(2, 7)) | exact(second, range(495, 505))


def test_a_sound_of_a_box_without_a_model_has_a_place_too(tmp_path):
    store(tmp_path, status("run", 1, NOON))
    store(tmp_path, MeasuredSound("box1", "bird", "run", 1, 3200, 4000, NOON + 0.1, NOON + 0.125, Measures()))
    path = save(tmp_path, "run", 77, 9000)
    assert files_by_serial(tmp_path, "sounds") == exact(path, [1])


def test_a_renamed_file_is_found_a_copy_is_not_and_a_damaged_one_is_named(tmp_path, caplog):
    store(tmp_path, *(syllable("run", serial) for serial in (1, 11, 21)))
    renamed, copied, damaged = (save(tmp_path, "run", start, start + 9000) for start in (0, 32_000, 64_000))
    renamed = renamed.rename(renamed.with_name("best.wav"))
    shutil.copy(copied, copied.with_name("a copy.wav"))
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert files_by_serial(tmp_path) == exact(renamed, [1]) | exact(copied, [11])
    assert damaged.name in caplog.text


@pytest.mark.parametrize("has_restarted", [False, True])
def test_a_clock_that_is_set_is_told_from_samples_that_begin_again(tmp_path, has_restarted):
    late = replace(syllable("run", 2), serial=9, onset_time=NOON + 30.2, offset_time=NOON + 30.25)
    store(tmp_path, syllable("run", 1), late)
    if has_restarted:
        stopped = replace(status("run", 3, NOON + 29, "stopped"), sample=29 * 32_000)
        store(tmp_path, stopped, status("run", 4, NOON + 30))
    path = save(tmp_path, "run", 0, 32_000)
    assert files_by_serial(tmp_path) == exact(path, [1] if has_restarted else [1, 9])


def test_song_of_the_first_release_is_placed_by_its_labels_and_otherwise_only_named(tmp_path):
    store(tmp_path, *(syllable("run", serial) for serial in range(1, 70)))
    # The syllables are evenly spaced, so the labels would also fit if they were shifted by one.
    labels = [Syllable(3200 * serial - 1013, 3200 * serial + 587, "a", 1.0) for serial in range(1, 40)]
    labelled = save(tmp_path, "run", 1013, 3200 * 40, labels)
    unlabelled = save(tmp_path, "run", 3200 * 50 + 9, 3200 * 54 + 800)
    for path in (labelled, unlabelled):
        remove_chunk(path)
    named = dict.fromkeys((51, 52, 53), (unlabelled, False))
    assert files_by_serial(tmp_path) == exact(labelled, range(1, 40)) | named
