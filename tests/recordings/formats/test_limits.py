"""A file past a limit is refused before it is parsed, which the memory that this takes shows."""

import io
import struct
import tracemalloc

import numpy as np
import pytest
import scipy.io
from lab_files import run

from songbox.errors import SongboxError
from songbox.recordings import days
from songbox.recordings.days import read_folder, read_recordings
from songbox.recordings.formats import slips
from songbox.recordings.formats.rows import MAX_ROWS, count_rows

HEADER = b"onset_s,offset_s,label\n"
GRID = b'"ooTextFile" "TextGrid" 0 3 <exists> '


def not_mat(count):
    times = np.ones(count, np.uint8)
    scipy.io.savemat(file := io.BytesIO(), {"labels": "", "onsets": times, "offsets": times})
    return file.getvalue()


def refusal(read, path):
    tracemalloc.start()
    try:
        with pytest.raises(SongboxError) as error:
            list(read(path))
        assert tracemalloc.get_traced_memory()[1] < 20 * 10**6
    finally:
        tracemalloc.stop()
    return str(error.value)


@pytest.mark.parametrize(
    ("name", "start", "piece", "count", "message"),
    [
        ("a.csv", HEADER, b"0,1,a\n", MAX_ROWS + 1, "5,000,000 rows at most"),
        ("a.csv", HEADER, b"\r", 3 * MAX_ROWS, "5,000,000 rows at most"),
        ("a.csv", HEADER, b",", 10**7, "1,000,000 characters at most"),
        ("a.txt", b"", b"0\t1\n", MAX_ROWS + 2, "5,000,000 rows at most"),
        ("a.xml", b"<Sequences>", b"<a/>", 10**7, "10,000,000 tags"),
        ("a.json", b'{"onset": [', b"1,", 3 * 10**6, "3,000,000 values"),
        (
            "a.TextGrid",
            GRID + b'1 "IntervalTier" "x" 0 3 5000001',
            b' 0 1 ""',
            200_000,
            "5,000,000 intervals",
        ),
        ("a.TextGrid", GRID + b"1001", b' "IntervalTier" "x" 0 3 0', 1001, "1000 tiers"),
    ],
    ids=["rows", "blank rows", "line", "audacity", "xml", "json", "intervals", "tiers"],
)
def test_a_text_file_past_a_limit(tmp_path, name, start, piece, count, message):
    (path := tmp_path / name).write_bytes(start + piece * count)
    assert message in refusal(read_recordings, path)
    path.unlink()


def test_a_folder_is_refused_for_the_rows_of_all_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(days, "MAX_ROWS", 3)
    for name in "ab":
        (tmp_path / f"{name}.csv").write_bytes(HEADER + b"0,1,a\n1,2,b\n")
    with pytest.raises(SongboxError, match="its label files may hold 3 rows at most"):
        next(read_folder(tmp_path))


def test_a_table_at_the_limit_passes(tmp_path):
    (path := tmp_path / "a.csv").write_bytes(HEADER + b"1\r\n" * MAX_ROWS)
    assert count_rows(path) == MAX_ROWS


def test_a_not_mat_past_the_limit_by_its_values_or_by_its_dimensions_alone(tmp_path):
    empty = not_mat(0)
    for data in (not_mat(10**6 + 1), empty[:160] + struct.pack("<II", 1, 10**8) + empty[168:]):
        (path := tmp_path / "a.not.mat").write_bytes(data)
        assert "has over 1,000,000 values" in refusal(read_recordings, path)


def test_a_lack_of_memory_is_a_message(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(slips, "correct", lambda *_: bytearray(2**62))
    (tmp_path / "a.csv").write_bytes(HEADER + b"0,1,a\n")
    status, _, err = run(capsys, "grammar", tmp_path / "a.csv")
    assert (status, "not enough memory for `grammar" in err) == (1, True)
