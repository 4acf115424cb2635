"""Spoilt files give sound results that can be saved again, or a message. Nothing else may come out."""

import io
import os
import random
import re
from contextlib import suppress

import numpy as np
import pytest
import scipy.io
import soundfile
from lab_files import silence, write_cbin
from label_examples import FILES

from songbox.errors import SongboxError
from songbox.recordings.audio import read_audio
from songbox.recordings.days import read_recordings
from songbox.recordings.folders import find_labelled
from songbox.recordings.formats.rows import overlaps
from songbox.recordings.segments import read_reference, read_segments, write_segments

ROUNDS = int(os.environ.get("SONGBOX_FUZZ_ROUNDS", 40))
PIECES = [
    *(bytes([byte]) for byte in b"019.,;\"'<>-+e \t\n\r\\/\0\xff[]{}:!=&|\x0b\x1c"),
    *(
        text.encode()
        for text in ("é", "\ufeff", "\x85", "\u2028", "٣", "²", "nan", "1e99", "..", "-1", "a.wav")
    ),
    *(b"9" * 400, b"9" * 5000, b"[" * 2000, b"\xff" * 4, bytes(4)),
]


def not_mat(**options):
    fields = {"labels": "ab", "onsets": [100.0, 300.0], "offsets": [303.0, 400.0], "Fs": 1.0}
    scipy.io.savemat(file := io.BytesIO(), fields, **options)
    return b"MATLAB".ljust(116) + file.getvalue()[116:]  # the title has the date


SAMPLES = [
    *((name, text.encode()) for name, text in FILES),
    ("a.wav.not.mat", not_mat()),
    ("a.not.mat", not_mat(do_compression=True)),
    ("a.json", b'{"onset": [0.1, 0.5], "offset": [0.51, 1], "cluster": ["a", 1], "more": [{}]}'),
    ("a.csv", b"name,start_seconds,stop_seconds,channel\na,0.1,0.21,0\nb,0.2,0.3,0\np,1,1,-1\nx,0,1,1\n"),
    (
        "days.csv",
        b"start,recording,onset_s,offset_s,label\n22.03.2012 08:57,a,1,2,b\n2012-03-22T08:57+01,c,1,2,b\n",
    ),
]


def spoilt(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice(
            [*rng.sample(PIECES, 3), b"", rng.randbytes(1), data[other : other + rng.randrange(40)]]
        )
        end = at + rng.choice([0, 1, len(piece), rng.randrange(12)])
        # A whole value in place of another gets further into a parser than a stray byte does.
        if rng.random() < 0.5 and (values := list(re.finditer(rb"[\w.]+", data))):
            (at, end), piece = rng.choice(values).span(), rng.choice([piece, rng.choice(values)[0]])
        data = data[:at] + piece + data[end:]
    return data


def check(path, audio):
    """Whether the file could be read and edited."""
    with suppress(SongboxError):
        for recording in read_recordings(path):
            assert all(0 <= onset < offset < 1e11 and label for onset, offset, label in recording.segments)
    try:
        [recording] = find_labelled([audio])
        segments = read_segments(recording)
    except SongboxError:
        return False
    assert all(0 <= onset < offset <= 3.01 and label for onset, offset, label in read_reference(recording))
    assert not any(map(overlaps, segments, segments[1:]))
    edited = [segment._replace(label="z") for segment in segments[:1]] + segments[1:]
    before = path.read_bytes()
    try:
        write_segments(recording, edited)
    except SongboxError:
        assert path.read_bytes() == before
        return False
    saved = read_segments(recording)
    assert [segment.label for segment in saved] == [segment.label for segment in edited]
    assert np.allclose([segment[:2] for segment in saved], [segment[:2] for segment in edited], atol=1e-4)
    return True


@pytest.mark.parametrize(("name", "data"), SAMPLES, ids=range(len(SAMPLES)))
def test_a_spoilt_label_file(tmp_path, name, data):
    audio, rng = silence(tmp_path / "a.wav", rate=48_000), random.Random(data)
    outcomes = set()
    for content in (data, *(spoilt(data, rng) for _ in range(ROUNDS))):
        (tmp_path / name).write_bytes(content)
        outcomes.add(check(tmp_path / name, audio))
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["a.wav", "a.rec"])
def test_a_spoilt_header(tmp_path, name):
    audio = write_cbin(tmp_path / "a.cbin", np.zeros((8, 2))) if name == "a.rec" else tmp_path / name
    if name == "a.wav":
        soundfile.write(audio, np.zeros(8), 32_000)
        audio.write_bytes(audio.read_bytes() + b"LIST\5\0\0\0INFO.\0ID3\3\0\0\0\0\0\1.")
    data, rng = (tmp_path / name).read_bytes(), random.Random(name)
    read = 0
    for _ in range(5 * ROUNDS):
        (tmp_path / name).write_bytes(spoilt(data, rng))
        with suppress(SongboxError):
            assert np.isfinite(read_audio(audio)).all()
            read += 1
    assert 0 < read < 5 * ROUNDS


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"2012-03-22 08:57,a,1,{'9' * 400},b", "offset_s is '999"),
        ("2012-03-22 08:57,a,1,1e99,b", "is no time in a recording"),
        (f"22.03.2012 08:{'9' * 50},a,1,2,b", "not a date"),
    ],
    ids=["infinite", "huge", "minutes"],
)
def test_numbers_that_overflow_are_named(tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"start,recording,onset_s,offset_s,label\n{row}\n")
    with pytest.raises(SongboxError, match=f"row 2: .*{message}"):
        read_recordings(tmp_path / "a.csv")


@pytest.mark.parametrize("folder", ["so\0ng", "x" * 5000], ids=["zero", "long"])
def test_a_table_may_name_a_folder_that_cannot_exist(tmp_path, folder):
    (tmp_path / "all.csv").write_text(f"file,onset_s,offset_s,label\n{folder}/a.wav,1,2,b\n{folder},1,2,c\n")
    assert check(tmp_path / "all.csv", silence(tmp_path / "a.wav"))
