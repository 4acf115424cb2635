import os
from pathlib import Path

import pytest
from lab_files import silence, write_notmat
from systems import require_linux

from songbox.errors import SongboxError
from songbox.offline.output import output_names
from songbox.recordings.folders import find_audio, find_labelled
from songbox.recordings.segments import read_segments


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def paths(names):
    return [Path(name) for name in names.split()]


def slashed(text):
    """Messages show paths as the system writes them."""
    return str(text).replace(os.sep, "/")


def touch(names):
    for path in paths(names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def test_recordings_are_found_sorted_and_hidden_ones_are_not():
    touch("d/b.WAV d/a.flac d/day/c.Flac d/._a.flac d/.trash/e.wav d/$RECYCLE.BIN/f.wav d/a.csv")
    assert find_audio(paths("d")) == paths("d/a.flac d/b.WAV d/day/c.Flac")


def test_links_are_followed_and_no_file_comes_twice():
    require_linux("symbolic links")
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
    assert [[pair.audio, pair.labels] for pair in find_labelled(paths("d"))] == [
        paths("d/a.1.wav d/a.1.CSV"),
        paths("d/a.2.wav d/a.2.wav.csv"),
        paths("d/day/a.1.flac d/day/a.1.csv"),
    ]
    assert not caplog.text


def test_files_without_a_partner_are_left_out_with_a_warning(caplog):
    touch("d/a.wav d/a.csv d/b.wav d/day/c.csv")
    assert [pair.audio for pair in find_labelled(paths("d"))] == paths("d/a.wav")
    assert "1 recording(s) with no labels: d/b.wav" in slashed(caplog.text)
    assert "1 label file(s) with no recording: d/day/c.csv" in slashed(caplog.text)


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
        ("d/a.wav d/a.cbin d/b.cbin", "d d d", "a.csv a.cbin.csv b.csv"),
    ],
)
def test_every_recording_has_a_label_file_of_its_own(recordings, arguments, expected):
    names = output_names(dict(zip(paths(recordings), paths(arguments), strict=True)))
    assert [names[audio] for audio in paths(recordings)] == paths(expected)


def table(name, entries):
    """Each entry has one segment, labelled with its place."""
    touch(name)
    rows = (f"{entry},0,1,{place}\n" for place, entry in enumerate(entries.split()))
    Path(name).write_text("file,onset_s,offset_s,label\n" + "".join(rows))


@pytest.mark.parametrize(
    ("recordings", "name", "entries", "expected"),
    [
        ("d/a.wav d/b.flac d/c.wav", "d/all.csv", "A.WAV b.wav", {"d/a.wav": "0", "d/b.flac": "1"}),
        ("d/wav/a.wav", "d/labels/all.csv", "a", {"d/wav/a.wav": "0"}),
        ("d/1/a.wav d/2/a.wav", "d/all.csv", "2/a.wav 1/a.wav", {"d/1/a.wav": "1", "d/2/a.wav": "0"}),
        ("d/1/a.wav d/2/a.wav", "d/all.csv", r"C:\x\2\a.wav", {"d/2/a.wav": "0"}),
        ("d/2/a.wav", "d/all.csv", "/x/1/a.wav /x/2/a.wav", {"d/2/a.wav": "1"}),
        ("d/1/a.wav d/2/b.wav", "d/all.csv", "1/a.wav 1/b.wav", {"d/1/a.wav": "0"}),
        ("d/red/a.wav d/blue/b.wav", "d/red/all.csv", "a.wav b.wav", {"d/red/a.wav": "0"}),
        ("d/a.wav d/b.wav", "d/a.csv", "a.wav b.wav", {"d/a.wav": "0", "d/b.wav": "1"}),
        ("d/a.wav", "d/all.csv", "a.wav.not.mat", {"d/a.wav": "0"}),
        ("d/a.wav", "d/a.csv", "its-old-name.wav", {"d/a.wav": "0"}),
    ],
)
def test_one_table_labels_the_recordings_that_it_names(recordings, name, entries, expected):
    for audio in paths(recordings):
        silence(audio, 1)
    table(name, entries)
    assert {r.audio.as_posix(): read_segments(r)[0].label for r in find_labelled(paths("d"))} == expected


def test_a_name_that_fits_two_recordings_is_reported_and_the_rest_are_found():
    touch("d/1/a.wav d/2/a.wav d/b.wav")
    table("d/all.csv", "a.wav b.wav")
    faults = []
    assert [r.audio for r in find_labelled(paths("d"), report=faults.append)] == paths("d/b.wav")
    assert ["'a.wav' fits both 1/a.wav and 2/a.wav" in slashed(fault) for fault in faults] == [True]


@pytest.mark.parametrize("stray", ["d/all.csv", "d/1/a_labels.csv"])
def test_no_other_table_puts_a_recordings_own_csv_in_doubt(stray):
    own = paths("d/1/a.csv d/2/a.csv")
    for path in own:
        silence(path.with_suffix(".wav"))
        path.write_text("file,onset_s,offset_s,label\na.wav,1,2,a\n,2,3,b\n")
    table(stray, "a.wav")
    found = find_labelled(paths("d"))
    assert [(r.labels, len(read_segments(r))) for r in found] == [(path, 2) for path in own]


def test_an_audacity_file_may_say_so_in_its_name():
    touch("d/a.wav d/a.audacity.txt")
    assert [r.labels for r in find_labelled(paths("d"))] == paths("d/a.audacity.txt")


def test_a_converted_copy_of_a_cbin_is_used_once(caplog):
    touch("d/a.cbin d/a.cbin.not.mat d/a.wav d/a.csv")
    assert [[found.audio, found.labels] for found in find_labelled(paths("d"))] == [paths("d/a.wav d/a.csv")]
    assert "a.cbin: left out" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "taken", "warns"),
    [
        ("a.txt", "0.1004\t0.2\ta\n0.3\t0.4\tb", "a.wav.not.mat", False),
        ("a.txt", "fed at nine\n12 30 water\nlights off", "a.wav.not.mat", False),
        ("a.txt", "", "a.wav.not.mat", False),
        ("a.txt", "0.1\t0.2\ta\n0.3\t0.4\tc", None, False),
        ("a.csv", "onset_s,offset_s,label\n0.1,0.2,a", "a.csv", True),
        ("a.csv", "onset_s,offset_s,label,confidence\n0.1,0.2,a,0.9", None, False),
    ],
)
def test_several_label_files_must_agree_unless_one_is_a_persons_csv(caplog, name, text, taken, warns):
    write_notmat(silence(Path("d/a.wav"), 1).with_suffix(".wav.not.mat"))
    Path("d", name).write_text(text)
    if taken:
        assert [found.labels.name for found in find_labelled(paths("d"))] == [taken]
    else:
        with pytest.raises(SongboxError, match=r"more than one label file, .* differ from 0\.300 s"):
            find_labelled(paths("d"))
    assert ("differ from 0.300 s" in caplog.text) == warns


def test_audio_in_other_formats_is_named_unless_it_was_converted(caplog):
    touch("d/a.wav d/a.mp3 d/b.MP3 d/day/c.aif e/f.ogg")
    assert find_audio(paths("d")) == paths("d/a.wav")
    assert "2 file(s) of other audio formats: d/b.MP3, d/day/c.aif; convert" in slashed(caplog.text)
    with pytest.raises(SongboxError, match=r"only e.f\.ogg; convert"):
        find_audio(paths("e"))


@pytest.mark.parametrize("name", ["d/a.eaf", "d/a.wav.data", "d/a_labels.yaml", "d/a.json", "d/all.xlsx"])
def test_labels_in_other_formats_are_named_where_a_recording_has_none(caplog, name):
    touch(f"d/a.wav d/a.rec d/b.wav d/b.csv d/b.yaml d/notes.md {name}")
    find_labelled(paths("d"))
    assert [Path(text.split(":")[0]) for text in caplog.messages if "not in a format" in text] == paths(name)


def test_an_accent_may_be_one_character_or_two():
    silence(Path("d/zo\u00eb.wav"))
    rows = "zoe\u0308.wav,0,1,e\u0301\nzoe\u0308.wav,1,2,\u00e9\n"
    Path("d/all.csv").write_text("file,onset_s,offset_s,label\n" + rows, encoding="utf-8")
    assert [s.label for s in read_segments(*find_labelled(paths("d")))] == ["\u00e9", "\u00e9"]
