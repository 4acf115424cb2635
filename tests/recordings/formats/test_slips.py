"""Small slips, channel columns and Raven's series of files: reading them, and editing such files."""

import json

import numpy as np
import pytest
import scipy.io
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from lab_files import koumura, run, silence, write_cbin, write_notmat

from songbox.errors import SongboxError
from songbox.recordings.days import read_recordings
from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import (
    read_segments,
    read_with_confidences,
    read_with_slips,
    write_segments,
)
from songbox.song import Segment

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"
DAS = "name,start_seconds,stop_seconds,channel\n"
NAMES = ["a.csv", "samples.csv", "a.txt", "a.selections.txt", "a.not.mat", "a.TextGrid", "a.xml", "a.json"]


@pytest.fixture(scope="module")
def audio(tmp_path_factory):
    return silence(tmp_path_factory.mktemp("slips") / "a.wav")


@pytest.fixture
def stereo(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros((96_000, 2)), 32_000)
    return tmp_path / "a.wav"


def written(audio, name, rows):
    """The rows, in milliseconds, as they are: songbox's own writers would refuse a slip."""
    path = audio.with_name(name)
    onsets, offsets, labels = zip(*rows, strict=True)
    seconds = [(onset / 1000, offset / 1000, label) for onset, offset, label in rows]

    def lines(form, rows=seconds):
        return "".join(form.format(*row) + "\n" for row in rows)

    texts = {
        "a.csv": "onset_s,offset_s,label\n" + lines("{},{},{}"),
        "samples.csv": "onset_sample,offset_sample,label\n"
        + lines("{},{},{}", [(32 * a, 32 * b, c) for a, b, c in rows]),
        "a.txt": lines("{}\t{}\t{}"),
        "a.selections.txt": f"{RAVEN}\tAnnotation\n" + lines("1\tS\t1\t{}\t{}\t{}"),
        "a.TextGrid": f'"ooTextFile" "TextGrid" 0 3 <exists> 1 "IntervalTier" "x" 0 3 {len(rows)}\n'
        + lines('{} {} "{}"'),
        "a.xml": koumura(("a.wav", 0, 96_000, [(32 * a, 32 * (b - a), c) for a, b, c in rows])),
        "a.json": json.dumps(
            dict(zip(("onset", "offset", "cluster"), zip(*seconds, strict=True), strict=True))
        ),
    }
    if name == "a.not.mat":
        write_notmat(path, "".join(labels), np.array(onsets, float), np.array(offsets, float))
    else:
        path.write_text(texts[name])
    return LabelledRecording(audio, path)


def in_ms(segments):
    return [(round(1000 * a, 2), round(1000 * b, 2), label) for a, b, label in segments]


@pytest.mark.parametrize("name", NAMES)
def test_small_slips_are_corrected_and_counted(audio, caplog, name):
    rows = [(100, 220, "a"), (200, 303, "b"), (300, 400, "c"), (350, 350, "p"), (500, 600, "d")]
    segments = read_segments(written(audio, name, [*rows, rows[-1], (2900, 3015, "e")]))
    assert in_ms(segments) == [
        *((100, 210, "a"), (210, 301.5, "b"), (301.5, 400, "c")),
        *((500, 600, "d"), (2900, 3000, "e")),
    ]
    assert f"{name}: corrected 5 slip(s): 2 overlap(s) split in the middle (from row" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(100, 221, "a"), (200, 300, "b")], "row 2: .* overlaps row 1"),
        ([(100, 200, "a"), (150, 155, "b")], "row 2: .* overlaps row 1"),
        ([(100, 110, "a"), (100, 110, "b")], "row 2: .* overlaps row 1"),
        ([(-21, 100, "a")], "row 1: .* before the recording starts"),
        ([(100, 100, "a"), (200, 200, "b")], "row 1: .* needs regions"),
    ],
)
def test_what_is_more_than_a_slip_is_refused(audio, rows, message):
    with pytest.raises(SongboxError, match=rf"a\.txt, {message}"):
        read_segments(written(audio, "a.txt", rows))


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(-20, 5), st.integers(45, 99)), min_size=2, max_size=5), st.data())
def test_an_edit_of_a_corrected_file_reads_back_as_it_was_made(audio, name, layout, data):
    edges = (50 + np.cumsum(layout)).reshape(-1, 2).tolist()
    rows = [(onset, offset, "abcde"[place]) for place, (onset, offset) in enumerate(edges)]
    recording = written(audio, name, [*rows, rows[0], (70, 70, "p")])
    segments = read_segments(recording)
    place = data.draw(st.integers(0, len(segments) - 1))
    old = segments[place]
    edits = [[], [old._replace(label="z")], [old._replace(onset_s=old.onset_s + 0.004)]]
    segments[place : place + 1] = data.draw(st.sampled_from(edits))
    write_segments(recording, segments)
    saved, slips = read_with_slips(recording)
    assert in_ms(saved) == in_ms(segments)
    assert not [kind for _, kind in slips if "overlap" in kind]


def test_an_edit_keeps_point_labels_and_the_cells_of_corrected_rows(audio):
    (path := audio.with_name("notes.csv")).write_text(
        "onset_s,offset_s,label,note,confidence\n"
        "-0.002,0.21,a,one,0.1\n0.2,0.31,b,two,0.2\n0.25,0.25,light,three,\n0.3,0.4,c,four,0.4\n"
    )
    table = LabelledRecording(audio, path)
    assert [confidence for _, confidence in read_with_confidences(table)] == [0.1, 0.2, 0.4]
    write_segments(table, [s._replace(label=s.label.replace("c", "z")) for s in read_segments(table)])
    assert path.read_text().splitlines()[1:] == [
        "0.000000,0.205000,a,one,",
        "0.205000,0.305000,b,two,",
        "0.25,0.25,light,three,",
        "0.305000,0.400000,z,four,",
    ]
    track = written(audio, "a.txt", [(100, 200, "a"), (250, 250, "light")])
    write_segments(track, [Segment(0.1, 0.2, "b")])
    assert track.labels.read_text() == "0.100000\t0.200000\tb\n0.250000\t0.250000\tlight\n"


@pytest.mark.slow
def test_check_counts_the_slips_of_all_files(capsys, tmp_path):
    for name in "ab":
        silence(tmp_path / f"{name}.wav").with_suffix(".txt").write_text("0\t1.01\ta\n1\t2\tb\n2\t2\tp\n")
    status, out, _ = run(capsys, "check", tmp_path)
    assert status == 0
    assert "2 overlap(s) split in the middle; 2 point label(s) left out" in out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a_annotations.csv", DAS + "a,0.1,0.2,0\nx,0.15,0.3,1\nboth,1,2,-1\n"),
        ("a.csv", "onset_s,offset_s,label,Channel\n0.1,0.2,a,0.0\n0.15,0.3,x,1.0\n1,2,both,\n"),
        ("a.csv", "onset_s,offset_s,label,channel\n0.1,0.2,a,1\n0.15,0.3,x,2\n1,2,both,\n"),
        (
            "a.selections.txt",
            f"{RAVEN}\tType\n1\tS 1\t1\t0.1\t0.2\ta\n2\tS 1\t2\t0.15\t0.3\tx\n"
            + "".join(f"3\t{view}\t{n}\t1\t2\tboth\n" for view in ("W 1", "S 1") for n in (1, 2)),
        ),
    ],
    ids=["das", "from 0", "from 1", "raven"],
)
def test_only_the_song_channels_rows_are_read_and_edited(stereo, name, text):
    (path := stereo.with_name(name)).write_text(text)
    [first], [second] = (find_labelled([stereo], channel) for channel in (None, 2))
    assert [s.label for s in read_segments(first)] == ["a", "both"]
    assert [s.label for s in read_segments(second)] == ["x", "both"]
    assert [r.segments for r in read_recordings(path)] == [read_segments(first)]
    edited = [Segment(0.5, 0.6, "y"), Segment(1, 2, "both")]
    write_segments(second, edited)
    assert ([s.label for s in read_segments(first)], read_segments(second)) == (["a", "both"], edited)


def test_labels_of_another_channel_never_pass_for_silence(stereo):
    stereo.with_suffix(".csv").write_text(DAS + "x,0.1,0.2,1\n")
    with pytest.raises(SongboxError, match=r"row 2: by the column `channel` .* give --channel 2"):
        read_segments(*find_labelled([stereo]))
    assert read_segments(*find_labelled([silence(stereo)])) == [Segment(0.1, 0.2, "x")]
    stereo.with_suffix(".csv").write_text(DAS + "x,0.1,0.2,left\ny,1,2,right\n")
    with pytest.raises(SongboxError, match="row 2: the column `channel` holds 'left'"):
        read_segments(*find_labelled([stereo]))


def test_a_table_that_may_count_channels_from_0_is_not_guessed(stereo, caplog):
    (path := stereo.with_suffix(".csv")).write_text("onset_s,offset_s,label,channel\n1,2,x,1\n")
    with pytest.raises(SongboxError, match="may count from 0 or from 1"):
        read_segments(LabelledRecording(stereo, path))
    assert (
        read_segments(LabelledRecording(stereo, path, channel=1)) and "taken to count from 1" in caplog.text
    )
    for first, channel in ((1, None), (0, 2)):
        path.write_text(f"onset_s,offset_s,label,channel_from_{first}\n1,2,x,1\n")
        assert read_segments(LabelledRecording(stereo, path, channel=channel)) == [Segment(1, 2, "x")]


@pytest.mark.parametrize(
    ("text", "channel"),
    [
        ("onset_s,offset_s,label,channel\n0,1,a,0\n1,2,x,1\n", 1),
        (f"{RAVEN}\n1\tS\t1\t0\t1\n2\tS\t2\t1\t2\n", 2),
    ],
)
def test_no_edit_lets_another_channels_rows_pass_for_the_song(stereo, text, channel):
    (path := stereo.with_suffix(".txt")).write_text(text)
    with pytest.raises(SongboxError, match="without this channel's last row"):
        write_segments(LabelledRecording(stereo, path, channel=channel), [])
    assert path.read_text() == text


def test_a_raven_table_that_says_1_in_every_row_labels_the_chosen_channel(stereo, caplog):
    recording = LabelledRecording(stereo, stereo.with_suffix(".selections.txt"), channel=2)
    recording.labels.write_text(f"{RAVEN}\tAnnotation\n1\tS\t1\t1\t2\ta\n")
    assert read_segments(recording) == [Segment(1, 2, "a")] and "every row says channel 1" in caplog.text
    write_segments(recording, edited := [Segment(0, 1, "b"), Segment(2, 3, "c")])
    assert read_segments(recording) == edited


def test_a_raven_table_names_the_channel_that_was_labelled(stereo):
    recording = LabelledRecording(stereo, stereo.with_suffix(".selections.txt"), channel=2)
    for segments in ([Segment(1, 2, "a")], [], [Segment(0, 1, "b")]):
        write_segments(recording, segments)
        rows = recording.labels.read_text().splitlines()[1:]
        assert [row.split("\t")[2] for row in rows] == ["2"] * len(segments)


@pytest.mark.parametrize(
    ("name", "columns", "rows", "missing"),
    [
        ("all.txt", "Begin File", ["1\t1.5\ta.wav", "3.5\t4\tb.wav"], "File Offset"),
        ("series.txt", "Begin File", ["3.5\t4\tb.wav"], "File Offset"),
        (
            "joined.txt",
            "Begin File\tSelection",
            ["1\t2\ta.wav\t1", "4\t5\tb.wav\t2", "1\t2\tc.wav\t1", "5\t6\tc.wav\t2"],
            "File Offset",
        ),
        ("a.Table.1.selections.txt", "Begin Path", ["3.5\t4\tC:\\song\\b.wav"], "File Offset"),
        ("a.Table.1.selections.txt", "File Offset (s)", ["1\t1.5\t1", "3.5\t4\t0.5"], "Begin File"),
    ],
)
def test_a_raven_series_that_lacks_a_column_is_refused(tmp_path, name, columns, rows, missing):
    silence(tmp_path / "a.wav"), silence(tmp_path / "b.wav", 9)
    (tmp_path / name).write_text("\n".join([f"Begin Time (s)\tEnd Time (s)\t{columns}", *rows]))
    with pytest.raises(SongboxError, match=f"{name}.* without the column `{missing}"):
        list(map(read_segments, find_labelled([tmp_path])))


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.Table.1.selections.txt", [(1, 1, "a")]),
        ("all.txt", [(1, 0, "a"), (2, 2, "a"), (3, 1, "b")]),
        ("all.txt", [(1, 0, "a"), (1, 1, "b")]),
    ],
    ids=["named after its file", "times start again", "selections start again"],
)
def test_a_raven_table_that_cannot_be_a_series_needs_no_file_offset(tmp_path, name, rows):
    silence(tmp_path / "a.wav"), silence(tmp_path / "b.wav")
    lines = (f"{number}\tS\t1\t{onset}\t{onset}.5\t{stem}.wav\n" for number, onset, stem in rows)
    (tmp_path / name).write_text(f"{RAVEN}\tBegin File\n{''.join(lines)}")
    found = [(s.onset_s, each.audio.stem) for each in find_labelled([tmp_path]) for s in read_segments(each)]
    assert found == [row[1:] for row in rows]


@pytest.mark.parametrize("column", ["End Note", "Begin Syllable", "Song Time Type", "Type (a-k)"])
def test_a_users_column_may_be_named_like_ravens(audio, column):
    recording = LabelledRecording(audio, audio.with_name("user.selections.txt"))
    recording.labels.write_text(f"{RAVEN}\tMax Power (dB FS)\t{column}\n1\tS\t1\t1\t2\t-20\ta\n")
    assert read_segments(recording) == [Segment(1, 2, "a")]


def test_a_raven_table_may_be_named_after_a_file_without_selections(tmp_path):
    silence(tmp_path / "a.wav"), silence(tmp_path / "b.wav")
    (tmp_path / "a.Table.1.selections.txt").write_text(
        "Begin Time (s)\tEnd Time (s)\tBegin File\tFile Offset (s)\tAnnotation\n3.5\t4\tb.wav\t0.5\tz\n"
    )
    found = {recording.audio.name: read_segments(recording) for recording in find_labelled([tmp_path])}
    assert found == {"b.wav": [Segment(0.5, 1, "z")]}


@pytest.mark.parametrize(
    "column", ["Begin Date", "Begin Clock Time", "Begin Hour", "Peak Time Relative", "Time 5% Rel.", "Score"]
)
def test_ravens_own_columns_are_no_labels(audio, column):
    recording = LabelledRecording(audio, audio.with_name("own.selections.txt"))
    for added, label in (("", "?"), ("\tType", "Type")):
        recording.labels.write_text(f"{RAVEN}\t{column}{added}\n1\tS\t1\t1\t2\t2019/5/1{added}\n")
        assert read_segments(recording) == [Segment(1, 2, label)]


def test_whispersegs_file_keeps_what_else_it_holds(audio):
    (path := audio.with_name("more.json")).write_text('{"onset":[1],"offset":[2],"cluster":[0],"eps":2e-2}')
    assert read_segments(LabelledRecording(audio, path)) == [Segment(1, 2, "0")]
    write_segments(LabelledRecording(audio, path), [Segment(1, 2.5, "a")])
    assert json.loads(path.read_text()) == {"onset": [1], "offset": [2.5], "cluster": ["a"], "eps": 0.02}


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_an_edit_keeps_a_not_mats_rows_or_columns(audio, shape):
    times = [np.reshape([100.0, 300.0], shape), np.reshape([200.0, 400.0], shape)]
    path = write_notmat(audio.with_name("shaped.not.mat"), "ab", *times, durations=times[0])
    write_segments(LabelledRecording(audio, path), [Segment(n, n + 0.5, "a") for n in range(3)])
    saved = scipy.io.loadmat(path)
    assert {saved[name].shape for name in ("onsets", "offsets", "durations")} == {
        np.zeros(3).reshape(shape).shape
    }


@pytest.mark.parametrize(("name", "full_scale"), [("a.cbin", 32768), ("a.wav", 1)])
def test_a_not_mats_threshold_lies_between_silence_and_song_as_evsonganaly_reads_them(
    tmp_path, name, full_scale
):
    audio = write_cbin(tmp_path / name, np.zeros((9600, 1))) if name == "a.cbin" else silence(tmp_path / name)
    write_segments(LabelledRecording(audio, tmp_path / f"{name}.not.mat"), [])
    threshold = scipy.io.loadmat(tmp_path / f"{name}.not.mat")["threshold"].item()
    assert (0.0003 * full_scale) ** 2 < threshold < (0.01 * full_scale) ** 2
