"""Reading tables as people save them, and writing the recogniser's CSV."""

import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab_files import silence

from songbox.errors import SongboxError
from songbox.recordings.folders import find_labelled
from songbox.recordings.formats.rows import MAX_FILE_BYTES
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.labels import write_labels
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, Segment, Syllable

HEADER = "onset_s,offset_s,label\n"
CLEAN = [Segment(0.1, 0.25, "a"), Segment(0.25, 1.5, "01")]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("labels") / "a.csv"


def read(path, text, seconds=None):
    path.write_bytes(text.encode())
    if seconds is None:
        return read_segments(path)
    audio = path.with_name(f"{seconds}.wav")
    return read_segments(LabelledRecording(audio if audio.exists() else silence(audio, seconds), path))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0.1,0.25,a\n0.25,1.5,01\n",
        HEADER + "0.25,1.5,01\n1e-1,.25,a",
        HEADER + '"0,1","0,25",a\n"0,25","1,5",01\n',
        "\ufeffonset_s;offset_s;label\r\n0,1;0,25;a\r\n;;\r\n0,25;1,5;01\r\n",
        "ONSET_S\tOffset_s\tLabel\r0.1\t0.25\ta\r0.25\t1.5\t01\r",
        'Bird 7, "blue\n\nOnset (s), Offset (s), Label,,\n 0.1, 0.25, a ,,\n\n0.25, 1.5, "01"\n\n',
        'sep=;\n"label";"note";"offset_s";"onset_s"\n"a";"x;y";0.25;0.1\n"01";;1.5;0.25\n',
        ",onset_s,offset_s,label,confidence\n0,0.1,0.25,a,0.9\n1,0.25,1.5,01\n",
        "onset_s  offset_s  label\n0.1      0.25      a  \n0.25     1.5       01\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(path, text):
    assert read(path, text, 1.495) == CLEAN


def test_labels_are_text(path):
    labels = ["1", "01", "1.0", "NA", "nan", "0", "@", "-", "#", "?", "a", "A", "long call", "さ", "'"]
    rows = "".join(f"{i},{i + 1},{label}\n" for i, label in enumerate(labels))
    assert [segment.label for segment in read(path, HEADER + rows)] == labels


def test_a_header_alone_means_no_syllables(path):
    assert read(path, HEADER) == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0.5,0.4,a", "row 2: the offset 0.4 s is not after"),
        ("0.5,0.5,a", "row 2: the offset 0.5 s is not after"),
        ("-0.1,0.5,a", "row 2: .* before the recording"),
        ("0.3,0.6,b\n\n0.1,0.4,a", "row 2: .* overlaps row 4"),
        ("0.1,0.4,a\n0.1,0.4,b", "row 3: .* overlaps row 2"),
        ("100,180,a", "row 2: .* past the end .* milliseconds"),
        ("0.1,0.2,a\n0.3,0.4, ", "row 3: the label is empty"),
        ("0.1", "row 2: offset_s is ''"),
        ("nan,0.2,a", "row 2: onset_s is 'nan'"),
        ("0.1,1e999,a", "row 2: offset_s is '1e999'"),
        ("0,1,0,2,a", "row 2: has 5 cells"),
        ('0.1,0.2,a\n"1,234","1,235",a', "row 3: .* mix decimal points and commas"),
        ('0.1,0.2,"a\n0.3,0.4,b\n0.5,0.6,"c', "row 2: a quotation mark is not closed"),
        ("0.1,0.2,\x1b[2J", "row 2: .* control character"),
        pytest.param("0.1,0.2," + "a" * 200_000, "row 2: field larger", id="huge cell"),
    ],
)
def test_a_bad_row_is_named(path, rows, message):
    with pytest.raises(SongboxError, match=rf"a\.csv, {message}"):
        read(path, HEADER + rows, 10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"0.1,0.2,a\n", "needs a header row .* starts with '0.1,0.2,a'"),
        (b"from,to,label\n100,200,a\n", "needs a header row"),
        (b"onset_s,offset_s,label,Label\n", "exactly one column named label"),
        (HEADER.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_named(path, content, message):
    path.write_bytes(content)
    with pytest.raises(SongboxError, match=rf"a\.csv.*{message}"):
        read_segments(path)


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(SongboxError, match="100 MB at most"):
        read_segments(tmp_path / "a.csv")


@settings(max_examples=100)
@given(st.lists(st.lists(st.text('0123.,;"e- \r\x00a', max_size=4), max_size=4).map(",".join), max_size=4))
def test_any_text_gives_sound_segments_or_a_message(path, rows):
    try:
        segments = read(path, HEADER + "\n".join(rows), 100)
    except SongboxError as error:
        assert "a.csv, row " in str(error)
    else:
        assert segments == sorted(segments)
        assert all(0 <= onset < offset <= 100.01 and label for onset, offset, label in segments)


@settings(max_examples=50)
@given(
    st.integers(0, 30 * 86_400 * SAMPLE_RATE),
    st.lists(
        st.tuples(
            st.integers(0, 9999),
            st.integers(33, 9999),  # a file of segments under a millisecond is refused
            st.text("a1 ,;\"'=+-@(|é", min_size=1, max_size=5).filter(lambda label: label == label.strip()),
        ),
        max_size=5,
    ),
)
def test_what_is_written_reads_back_to_the_sample(path, sample, rows):
    syllables = []
    for gap, length, label in rows:
        syllables.append(Syllable(sample + gap, sample + gap + length, label, 0.5))
        sample += gap + length
    assert write_labels(path, iter(syllables)) == len(syllables)
    assert [
        Syllable(round(onset * SAMPLE_RATE), round(offset * SAMPLE_RATE), label, 0.5)
        for onset, offset, label in read_segments(path)
    ] == syllables


def test_only_formulas_are_marked_as_text(path):
    plain, formulas = (
        ["@", "-", "+", "=", "-1"],
        ["=1+1", "@x", "+a", "-a", "+1", "-1-1", "'@x", "@SUM(A1)", "-2+cmd|x!A0"],
    )
    write_labels(path, [Syllable(i, i + 1, label, 1) for i, label in enumerate(plain + formulas)])
    rows = list(csv.reader(path.read_text().splitlines()))
    assert rows[0] == ["onset_s", "offset_s", "label", "confidence"]
    assert [row[2] for row in rows[1:]] == plain + [f"'{label}" for label in formulas]


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    def syllables():
        yield Syllable(0, 100, "a", 1)
        raise SongboxError("damaged")

    (tmp_path / "a.csv").write_text("old")
    with pytest.raises(SongboxError):
        write_labels(tmp_path / "a.csv", syllables())
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.csv", "old")]


@pytest.mark.slow
def test_all_the_real_song_reads(shared):
    recordings = find_labelled([shared / "song"])
    assert len(recordings) == len(list(shared.glob("song/*/*/*.flac"))) > 0
    for each in recordings:
        assert len(read_segments(each)) == len(each.labels.read_text().splitlines()) - 1
