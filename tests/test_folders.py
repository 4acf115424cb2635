from pathlib import Path

import pytest

from songbox.errors import SongboxError
from songbox.offline.output import output_names
from songbox.recordings.folders import find_audio, find_labelled


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paths(names):
    return [Path(name) for name in names.split()]


def touch(names):
    for path in paths(names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def test_recordings_are_found_sorted_and_hidden_ones_are_not():
    touch("d/b.WAV d/a.flac d/day/c.Flac d/._a.flac d/.trash/e.wav d/$RECYCLE.BIN/f.wav d/a.csv")
    assert find_audio(paths("d")) == paths("d/a.flac d/b.WAV d/day/c.Flac")


def test_links_are_followed_and_no_file_comes_twice():
    touch("d/a.wav elsewhere/b.wav")
    Path("d/loop").symlink_to(".")
    Path("d/more").symlink_to("../elsewhere")
    assert find_audio(paths("d d/a.wav d/a.wav elsewhere")) == paths("d/a.wav d/more/b.wav")


@pytest.mark.parametrize(
    ("argument", "message"),
    [("typo", "typo: no such"), ("d", "d: holds no WAV"), ("d/a.mp3", "not a .wav"), ("d/a.csv", "no WAV")],
)
def test_an_argument_without_recordings_is_named(argument, message):
    touch("d/a.mp3 d/a.csv")
    with pytest.raises(SongboxError, match=message):
        find_audio(paths(argument))


def test_recordings_are_paired_with_their_labels(caplog):
    touch("d/a.1.wav d/a.1.CSV d/a.2.wav d/a.2.wav.csv d/day/a.1.flac d/day/a.1.csv d/._a.1.csv")
    assert [list(pair) for pair in find_labelled(paths("d"))] == [
        paths("d/a.1.wav d/a.1.CSV"),
        paths("d/a.2.wav d/a.2.wav.csv"),
        paths("d/day/a.1.flac d/day/a.1.csv"),
    ]
    assert not caplog.text


def test_files_without_a_partner_are_left_out_with_a_warning(caplog):
    touch("d/a.wav d/a.csv d/b.wav d/day/c.csv")
    assert [pair.audio for pair in find_labelled(paths("d"))] == paths("d/a.wav")
    assert "1 recording(s) with no labels: d/b.wav" in caplog.text
    assert "1 label file(s) with no recording: d/day/c.csv" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("d/a.wav", "no label files in d"),
        ("d/a.wav d/a.flac d/a.csv", "fits both a.flac and a.wav"),
    ],
)
def test_missing_or_doubtful_labels_are_refused(files, message):
    touch(files)
    with pytest.raises(SongboxError, match=message):
        find_labelled(paths("d"))


@pytest.mark.parametrize(
    ("recordings", "arguments", "expected"),
    [
        ("d/a.1.wav e/b.wav", "d e/b.wav", "a.1.csv b.csv"),
        ("d/1/a.wav d/2/a.wav", "d d", "1/a.csv 2/a.csv"),
        ("d/1/a.wav d/2/a.flac d/2/b.wav", "d/1 d/2 d/2", "1/a.csv 2/a.csv 2/b.csv"),
        ("d/a.wav d/a.flac d/b.wav", "d d d", "a.wav.csv a.flac.csv b.csv"),
    ],
)
def test_every_recording_has_a_label_file_of_its_own(recordings, arguments, expected):
    names = output_names(dict(zip(paths(recordings), paths(arguments), strict=True)))
    assert [names[audio] for audio in paths(recordings)] == paths(expected)
