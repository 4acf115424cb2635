"""Writing segments in each format, afresh and into a file that holds more."""

import importlib
import shutil

import numpy as np
import pytest
import scipy.io
from hypothesis import given, settings
from hypothesis import strategies as st
from lab_files import koumura, silence, write_notmat

from songbox.errors import SongboxError
from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_segments, read_unlabelled, write_segments
from songbox.song import SAMPLE_RATE, Segment

NAMES = ["a.csv", "a.wav.not.mat", "a.txt", "a.Table.1.selections.txt", "a.TextGrid", "Annotation.xml"]


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    return silence(tmp_path_factory.mktemp("written") / "a.wav")


def songs(labels, min_size=0):
    def laid_out(rows):
        edges = np.cumsum([row[:2] for row in rows]).reshape(-1, 2) / SAMPLE_RATE
        return [Segment(*edge, row[2]) for edge, row in zip(edges.tolist(), rows, strict=True)]

    row = st.tuples(st.integers(0, 9000), st.integers(40, 9000), labels)
    return st.lists(row, min_size=min_size, max_size=5).map(laid_out)


def in_samples(segments):
    return [(round(a * SAMPLE_RATE), round(b * SAMPLE_RATE), str(label)) for a, b, label in segments]


@pytest.fixture(scope="module")
def crowsetta():
    return importlib.import_module("crowsetta")  # This takes seconds, which the quick tests are spared.


def by_crowsetta(crowsetta, path):
    if path.name.endswith(".selections.txt"):
        return [(b.onset, b.offset, b.label) for b in crowsetta.formats.bbox.Raven.from_file(path).to_bbox()]
    name = {".csv": "simple-seq", ".mat": "notmat", ".txt": "aud-seq", ".TextGrid": "textgrid"}[path.suffix]
    sequence = crowsetta.formats.by_name(name).from_file(path).to_seq(round_times=False)
    return list(zip(sequence.onsets_s, sequence.offsets_s, sequence.labels, strict=True))


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_what_is_written_or_rewritten_reads_back_to_the_sample(audio, name, data):
    texts = st.text("a01 ,;\"'=<&!\\?さ", min_size=1, max_size=4).filter(lambda text: text == text.strip())
    labels = st.sampled_from("ax1@?さ") if name.endswith(".mat") else texts
    recording = LabelledRecording(audio, audio.with_name(name))
    for replace_all in (True, False):
        segments = data.draw(songs(labels))
        assert write_segments(recording, segments, replace_all) == len(segments)
        assert in_samples(read_segments(recording)) == in_samples(segments)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES[:-1])
@settings(max_examples=10)
@given(data=st.data())
def test_crowsetta_reads_the_same(crowsetta, audio, name, data):
    labels = ["a", "B", "@", "é"] + ([] if name.endswith(".mat") else ["b2", "long call", "c,d"])
    segments = data.draw(songs(st.sampled_from(labels), min_size=1))
    write_segments(LabelledRecording(audio, audio.with_name(name)), segments, replace_all=True)
    assert in_samples(by_crowsetta(crowsetta, audio.with_name(name))) == in_samples(segments)


@pytest.mark.parametrize(
    ("segment", "message"),
    [
        (Segment(1, 2, "b2"), "one character for each label, so not 'b2'"),
        (Segment(1, 2, "0"), "'0' means that there is no label"),
        (Segment(1, 2, "-"), "'-' means that there is no label"),
        (Segment(1, 2, "\n"), "is no label"),
        (Segment(0.5, 2, "b"), "overlaps row 1"),
        (Segment(1, 4, "b"), "past the end"),
    ],
)
def test_what_a_file_cannot_hold_is_refused_and_nothing_is_lost(tmp_path, audio, segment, message):
    before = (path := write_notmat(tmp_path / "a.wav.not.mat")).read_bytes()
    with pytest.raises(SongboxError, match=rf"a\.wav\.not\.mat, row 2: .*{message}"):
        write_segments(LabelledRecording(audio, path), [Segment(0, 1, "a"), segment])
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]


def test_a_not_mat_keeps_its_other_variables_and_its_placeholders(tmp_path, audio):
    path = write_notmat(tmp_path / "a.not.mat", "a0", num_syls=2, durations=[9, 9], mine={"who": "J"}, Fs=7.0)
    recording = LabelledRecording(audio, path)
    write_segments(recording, [*read_segments(recording), Segment(1, 1.5, "?")])
    saved = scipy.io.loadmat(path, simplify_cells=True)
    assert [saved[name] for name in ("labels", "num_syls", "mine", "Fs")] == ["a0-", 3, {"who": "J"}, 7]
    assert saved["durations"] == pytest.approx([100, 100, 500])


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "all.csv",
            "Bird 7\nfiles;onsets;offsets;labels;note;confidence\na.wav;0,1;0,2;a;odd;0,9\n"
            "a.wav;0,3;0,4;b;faint;0,8\nb.wav;0;1;z;;\na.wav;0,5;0,6;c;;\n",
            "Bird 7\nfiles;onsets;offsets;labels;note;confidence\na.wav;0,1;0,2;a;odd;0,9\n"
            "a.wav;0,300000;0,450000;e;faint;\na.wav;1,000000;2,000000;f;;\nb.wav;0;1;z;;\n",
        ),
        (
            "a.txt",
            "0.1\t0.2\ta\n0.3\t0.4\tb\n\\\t500\t900\n0.5\t0.6\tc\n\\\t1\t2\n",
            "0.100000\t0.200000\ta\n0.300000\t0.450000\te\n\\\t500\t900\n1.000000\t2.000000\tf\n",
        ),
        (
            "a.selections.txt",
            "Selection\tView\tBegin Time (s)\tEnd Time (s)\tDelta Time (s)\tType\n"
            "4\tWave\t0.1\t0.2\t0.1\ta\n4\tSpec\t0.1\t0.2\t0.1\ta\n7\tWave\t0.3\t0.4\t0.1\tb\n",
            "Selection\tView\tBegin Time (s)\tEnd Time (s)\tDelta Time (s)\tType\n"
            "4\tWave\t0.1\t0.2\t0.1\ta\n4\tSpec\t0.1\t0.2\t0.1\ta\n7\tWave\t0.300000\t0.450000\t0.150000\te\n"
            "8\tWave\t1.000000\t2.000000\t1.000000\tf\n",
        ),
    ],
    ids=["table", "audacity", "raven"],
)
def test_an_edit_keeps_all_else_in_a_text_file(tmp_path, name, before, after):
    (tmp_path / name).write_text(before)
    [recording] = find_labelled([silence(tmp_path / "a.wav")])
    write_segments(recording, [Segment(0.1, 0.2, "a"), Segment(0.3, 0.45, "e"), Segment(1, 2, "f")])
    assert (tmp_path / name).read_text() == after


@pytest.mark.slow
def test_a_textgrid_keeps_its_other_tiers(crowsetta, tmp_path, audio):
    (path := tmp_path / "a.TextGrid").write_text(
        '"ooTextFile" "TextGrid" 0 3 <exists> 2 "TextTier" "bell" 0 3 1 2.5 "ding" '
        '"IntervalTier" "song" 0 3 1 0 3 "a"'
    )
    write_segments(LabelledRecording(audio, path), [Segment(1, 2, "b")])
    bell, song = crowsetta.formats.seq.TextGrid.from_file(path).tiers
    assert [(point.number, point.mark) for point in bell.points] == [(2.5, "ding")]
    assert [(song.name, i.xmin, i.xmax, i.text) for i in song.intervals] == [("song", 1, 2, "b")]


def test_koumuras_sequences_stay_and_grow_to_hold_new_notes(tmp_path):
    sequences = [(f"{name}.wav", 32_000, 32_000, [(0, 3200, "0")]) for name in "ab"]
    (tmp_path / "Annotation.xml").write_text(koumura(*sequences))
    a, b = find_labelled([silence(tmp_path / "Wave" / f"{name}.wav") for name in "ab"])
    segments = [Segment(0.25, 0.5, "1"), Segment(1.75, 2.25, "2")]
    write_segments(a, segments)
    assert (read_segments(a), read_unlabelled(a)) == (segments, [(0, 0.25), (0.5, 1), (2.25, 3)])
    assert (read_segments(b), read_unlabelled(b)) == ([Segment(1, 1.1, "0")], [(0, 1), (2, 3)])


@pytest.mark.slow
def test_real_files_can_be_edited(crowsetta, shared, tmp_path):
    shutil.copytree(shared / "formats", tmp_path / "copy", copy_function=shutil.copyfile)
    for folder in (tmp_path / "copy").rglob(""):
        folder.chmod(0o700)
    recordings = find_labelled([tmp_path])
    edited = [[first._replace(label="Z"), *rest[1:]] for first, *rest in map(read_segments, recordings)]
    for recording, segments in zip(recordings, edited, strict=True):
        write_segments(recording, segments)
    assert len(recordings) == 11
    assert [in_samples(read_segments(r)) for r in find_labelled([tmp_path])] == list(map(in_samples, edited))
    notes = crowsetta.formats.seq.BirdsongRec.from_file(tmp_path / "copy/koumura/Annotation.xml").to_seq()
    assert ["".join(sequence.labels) for sequence in notes] == [
        "".join(s.label for s in segments) for segments in edited[5:8]
    ]
