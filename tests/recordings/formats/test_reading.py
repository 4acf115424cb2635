"""Reading each format of label file."""

import numpy as np
import pytest
from lab_files import koumura, silence
from label_examples import CLEAN, FILES, GRID, RAVEN, TIER

from songbox.errors import SongboxError
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import (
    read_reference,
    read_segments,
    read_unlabelled,
    read_with_confidences,
)
from songbox.song import Segment


@pytest.fixture
def audio(tmp_path):
    return silence(tmp_path / "a.wav", rate=48_000)


def read(audio, name, content):
    (audio.parent / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_segments(*find_labelled([audio]))


@pytest.mark.parametrize(
    ("folder", "counts", "unknown", "first_s"),
    [
        ("evtaf", [84, 78, 1], [0, 0, 1], [0.51547, 1.27778, 0.34417]),
        ("evsonganaly-wav", [91, 110], [1, 86], [0.2832, 0.16943]),
        ("koumura", [78, 97, 18], [0, 0, 0], [1.158] * 3),
        ("moove", [55], [0], [1.57909]),
        ("one-table", [10, 11], [0, 0], [0.16601, 0.11816]),
    ],
)
def test_real_files_are_read_as_they_lie(shared, caplog, folder, counts, unknown, first_s):
    recordings = find_labelled([shared / "formats" / folder])
    read = [read_segments(recording) for recording in recordings]
    assert list(map(len, read)) == counts
    assert [[s.label for s in segments].count("?") for segments in read] == unknown
    assert [round(segments[0].onset_s, 5) for segments in read] == first_s
    assert not caplog.text
    # The labels lie on the song, which they would not at another rate or byte order.
    sound = np.abs(np.diff(read_audio(recordings[0].audio)))
    song = np.concatenate([sound[round(32_000 * a) : round(32_000 * b)] for a, b, _ in read[0]])
    assert song.mean() > 3 * (sound.sum() - song.sum()) / (len(sound) - len(song))


def test_koumuras_zero_is_a_class_and_his_margins_are_unlabelled(shared):
    [recording] = find_labelled([shared / "formats/koumura/Wave/112.wav"])
    assert read_unlabelled(recording) == [(0, 1), (3.788, 4.788)]
    assert [s.label for s in read_reference(recording)][:2] == ["?", "0"]


@pytest.mark.parametrize(("name", "content"), FILES, ids=range(len(FILES)))
def test_every_format_gives_the_same_segments(audio, name, content):
    assert read(audio, name, content) == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-16-le"])
def test_praats_encodings_and_quotes(audio, encoding):
    text = "\ufeff" + GRID.format(1) + '"IntervalTier" "x" 0 3 1 0 1 "さ ""b"" !"'
    assert read(audio, "a.TextGrid", text.encode(encoding)) == [Segment(0, 1, 'さ "b" !')]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "", []),
        ("a.txt", "1\t2\t\n", [Segment(1, 2, "?")]),
        ("a.txt", "1\t2\tlong\xa0call\n", [Segment(1, 2, "long call")]),
        ("a.txt", f"{RAVEN}\n", []),
        ("a.txt", f"{RAVEN}\n1\tS\t1\t1\t2\t0\t9\n", [Segment(1, 2, "?")]),
        ("a.TextGrid", GRID.format(1) + '"IntervalTier" "x" 0 3 1 0 3 ""', []),
        ("Annotation.xml", koumura(("a.wav", 0, 100, [])), []),
    ],
)
def test_no_segment_or_one(audio, name, content, expected):
    assert read(audio, name, content) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "0.1\t0.2\ta\n0.5\t0.4\tb", "row 2: the offset 0.4 s is not after"),
        ("a.txt", "0.1\t0.3\ta\n\\\t1\t2\n0.2\t0.4\tb", "row 3: .* overlaps row 1"),
        ("a.txt", "100\t200\ta", "row 1: .* past the end .* wrong unit"),
        ("a.txt", "0.1;0.2;a", "row 1: .* tabs between"),
        ("a.txt", "0.1\t0.2\ta".encode("utf-16"), "is not UTF-8"),
        ("a.txt", f"{RAVEN}\tType\tWho\n", "row 1: any of type, who may hold the labels"),
        ("a.csv", "onset_ms,offset_ms,label\n0.1,0.2,a", "row 2: .* seem to be in seconds"),
        ("a.csv", "onset_sample,offset_sample,label\n0.1,0.2,a", "row 2: .* seem to be in seconds"),
        ("a.txt", "".join(f"0.00{n}\t0.00{n}1\ta\n" for n in range(5)), "row 1: lasts 0.1 ms.* wrong unit"),
        ("a.csv", "name,onset,offset,type\na.wav,1,2,b", "row 1: `name` may be the label or the recording"),
        ("all.csv", "file,onset,offset,label\na.wav,1,2,b\n,2,3,c", "row 3: names no recording"),
        ("a.TextGrid", GRID.format(2) + TIER.format("x") + TIER.format("y"), "any of the tiers 'x', 'y'"),
        ("a.TextGrid", GRID.format(1) + TIER.format("x").replace("3 4", "3 3"), "line 8: .* the end"),
        ("a.TextGrid", GRID.format("9" * 30) + TIER.format("x"), "is cut short"),
        ("a.TextGrid", GRID.format(1) + '"TextTier" "x" 0 3 0', "has no interval tier"),
        ("Annotation.xml", koumura(("a.wav", 0, 99, [(0.5, 9, "a")])), "row 1: Position is '0.5'"),
        ("Annotation.xml", "<Sequences><Sequence>", "no element found"),
        ("Annotation.xml", '<!DOCTYPE x [<!ENTITY a "b">]><Sequences>&a;</Sequences>', "has a DOCTYPE"),
        pytest.param("Annotation.xml", "<Sequences>" * 10**6, "nested over 20 deep", id="deep"),
        ("a.wav.not.mat", b"", "cannot be read as a MATLAB file"),
        ("a.wav.not.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", "format 7.3.* `save -v7`"),
    ],
)
def test_a_fault_is_named_with_its_file_and_row(audio, name, content, message):
    with pytest.raises(SongboxError, match=f"{name}.*{message}"):
        read(audio, name, content)


def test_confidences_follow_the_segments(audio):
    read(audio, "a.csv", "onset_s,offset_s,label,confidence\n2,3,b,0.5\n0,1,a,\n")
    assert read_with_confidences(*find_labelled([audio])) == [((0, 1, "a"), None), ((2, 3, "b"), 0.5)]
