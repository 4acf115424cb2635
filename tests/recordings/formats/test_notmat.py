"""Reading the .not.mat files of evsonganaly and Moove."""

import io
import tracemalloc

import numpy as np
import pytest
import scipy.io
from lab_files import silence, write_notmat

from songbox.errors import SongboxError
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import (
    read_reference,
    read_segments,
    read_unlabelled,
)
from songbox.song import Segment


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"labels": "a", "onsets": 100, "offsets": 200}, "a"),
        ({"labels": "", "onsets": [], "offsets": []}, ""),
        ({"labels": np.array([["é"], ["1"]])}, "é1"),
        ({"labels": [97.0, 98.0]}, "ab"),
        ({"labels": "a0"}, "a?"),
        ({"labels": "-a"}, "?a"),
        ({"labels": "a "}, "a?"),
        ({"labels": "ax"}, "ax"),
        ({"labels": "xx"}, "??"),
    ],
)
def test_a_not_mat_has_one_label_for_each_segment(tmp_path, fields, expected):
    segments = read_segments(write_notmat(tmp_path / "a.wav.not.mat", **fields))
    assert segments == list(map(Segment, (0.1, 0.3), (0.2, 0.4), expected))


def test_x_is_a_placeholder_in_mooves_files(tmp_path):
    (tmp_path / "a.rec").write_text("Hand Segmented = 1\nHand Classified = 0\n")
    assert [s.label for s in read_segments(write_notmat(tmp_path / "a.wav.not.mat", "ax"))] == ["a", "?"]


def test_a_zero_among_digits_is_warned_of(tmp_path, caplog):
    assert [s.label for s in read_segments(write_notmat(tmp_path / "a.not.mat", "01"))] == ["?", "1"]
    assert "a.not.mat: 0 is read as the placeholder" in caplog.text


@pytest.mark.parametrize(
    ("labels", "reference", "unlabelled"),
    [("a0b0", "a?b?", []), ("ab0-", "ab?", [(1.0, 3.0)]), ("0000", "?", [(0.0, 3.0)])],
)
def test_labelling_stopped_where_only_placeholders_follow(tmp_path, labels, reference, unlabelled):
    audio = silence(tmp_path / "a.wav")
    onsets = np.arange(4) * 500.0
    recording = LabelledRecording(
        audio, write_notmat(audio.with_suffix(".not.mat"), labels, onsets, onsets + 100)
    )
    assert len(read_segments(recording)) == 4
    assert "".join(s.label for s in read_reference(recording)) == reference
    assert read_unlabelled(recording) == unlabelled


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"labels": "abc"}, "row 3: there are 2 onsets, 2 offsets and 3 characters"),
        ({"offsets": [200.0, 250.0]}, "row 2: the offset 0.25 s is not after"),
        ({"offsets": [200.0, np.nan]}, "row 2: a time is not a number"),
        ({"onsets": [0.1, 0.3], "offsets": [0.2, 0.4]}, "row 1: .* seem to be in seconds"),
        ({"onsets": [3200, 9600], "offsets": [6400, 12_800]}, "row 1: .* past the end"),
        ({"labels": np.array(["a", "b2"], object)}, "`labels` must be a plain array"),
        ({"labels": [1, 2]}, "`labels` holds numbers"),
        ({"onsets": "12"}, "must be numbers"),
    ],
)
def test_a_bad_not_mat_is_named(tmp_path, fields, message):
    with pytest.raises(SongboxError, match=rf"a\.not\.mat.*{message}"):
        read_segments(
            LabelledRecording(silence(tmp_path / "a.wav"), write_notmat(tmp_path / "a.not.mat", **fields))
        )


def test_a_not_mat_that_unpacks_too_far_is_refused_unpacked(tmp_path):
    scipy.io.savemat(tmp_path / "a.not.mat", {"onsets": np.zeros(4 * 10**6)}, do_compression=True)
    tracemalloc.start()
    with pytest.raises(SongboxError, match="`onsets` takes over 8 MB"):
        read_segments(tmp_path / "a.not.mat")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2 * 10**7


def test_no_zeroed_word_of_a_not_mat_crashes_the_reader(tmp_path):
    whole, path, refused = write_notmat(io.BytesIO()).getvalue(), tmp_path / "a.not.mat", 0
    for at in range(124, len(whole), 4):
        path.write_bytes(whole[:at] + bytes(4) + whole[at + 4 :])
        try:
            read_segments(path)
        except SongboxError:
            refused += 1
    assert refused > 20
