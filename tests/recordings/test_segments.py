"""`read_segments` takes a label file in any format, or a recording that has one."""

import pytest
from lab_files import koumura, silence
from label_examples import CLEAN, FILES

from songbox.errors import SongboxError
from songbox.recordings.segments import read_segments

SHARED_FILES = ("all.selections.txt", "avn.csv")


@pytest.mark.parametrize(("name", "text"), FILES, ids=range(len(FILES)))
def test_a_label_file_and_its_recording_give_the_same_segments(tmp_path, name, text):
    audio = silence(tmp_path / "a.wav", rate=48_000)
    (tmp_path / name).write_bytes(text.encode())
    assert read_segments(str(audio)) == CLEAN
    if name in SHARED_FILES:
        with pytest.raises(SongboxError, match=f"{name}: labels 2 recordings; give one of the recordings"):
            read_segments(tmp_path / name)
    else:
        assert read_segments(tmp_path / name) == CLEAN


def test_a_file_in_samples_needs_its_recording(tmp_path):
    (path := tmp_path / "Annotation.xml").write_text(koumura(("a.wav", 0, 8000, [(0, 4000, "a")])))
    with pytest.raises(SongboxError, match=r"Annotation\.xml: is timed in samples"):
        read_segments(path)
    silence(tmp_path / "Wave/a.wav", rate=16_000)
    assert read_segments(path) == [(0, 0.25, "a")]


def test_a_table_gives_its_lowest_channel_unless_another_is_chosen(tmp_path):
    (path := tmp_path / "a.csv").write_text("onset_s,offset_s,label,channel\n0,1,a,2\n0,1,b,3\n")
    assert [read_segments(path, channel)[0].label for channel in (None, 2, 3)] == ["a", "a", "b"]
    with pytest.raises(SongboxError, match="these labels are on channel 2"):
        read_segments(path, 1)


@pytest.mark.parametrize(("name", "cause"), [("a.wav", "no label files"), ("b.csv", "No such file")])
def test_missing_labels_are_an_error(tmp_path, name, cause):
    silence(tmp_path / "a.wav")
    with pytest.raises(SongboxError, match=cause):
        read_segments(tmp_path / name)
