"""Past a stated limit, a command refuses in little memory and without a traceback."""

import os
import subprocess
import sys
import zipfile

import pytest
from lab_files import run, silence
from model_files import altered
from stored_song import state

from songbox.analysis import read_songs, sources
from songbox.errors import SongboxError
from songbox.model.file import MAX_BYTES

MEMORY_KB = 800_000


def refusal(*arguments):
    """What the command says. On Linux, there is a cap on its memory."""
    cap = ["sh", "-c", f'ulimit -v {MEMORY_KB} && exec "$@"', "sh"] if sys.platform == "linux" else []
    command = [*cap, sys.executable, "-m", "songbox"]
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves memory
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, env=env)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr[-2000:]
    return done.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("step_ms = " + "9" * 5000, "thousands of digits"),
        ("a" + ".a" * 400_000 + " = 1", "over 32 parts"),
        ("a" + ' . "\\""' * 100_000 + " = 1", "over 32 parts"),
    ],
    ids=["brackets", "digits", "key", "quoted key"],
)
@pytest.mark.slow
def test_a_config(tmp_path, text, cause):
    (config := tmp_path / "rig.toml").write_text(text)
    assert cause in refusal("status", config)


def nested(field, content):
    """A field of a protobuf message, with its length in four bytes."""
    size = [len(content) >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21)]
    return bytes([field << 3 | 2, *size]) + content


@pytest.mark.parametrize(
    ("member", "make"),
    [
        ("manifest.json", lambda n: b'{"format_version":1,"labels":[' + b'"ab",' * (n // 5) + b'"a"]}'),
        ("hmm.json", lambda n: b'{"next_context":[' + b"[]," * (n // 3) + b"[]]}"),
        ("hmm.json", lambda n: b'{"probability":[[' + b"1," * (n // 2) + b"1]]}"),
        ("network.onnx", lambda n: nested(7, b"\x0a\x00" * (n // 2))),
        ("network.onnx", lambda n: nested(7, nested(1, b"\x2a\x00" * (n // 2)))),
    ],
    ids=["labels", "contexts", "classes", "nodes", "attributes"],
)
@pytest.mark.slow
def test_a_model(tmp_path, member, make):
    model = altered(tmp_path / "big.songbox", member, lambda _: make(MAX_BYTES - 100))
    assert "over the limit" in refusal("label", model, tmp_path, "--out", tmp_path)


@pytest.mark.slow
def test_another_archive_given_as_a_model(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "song.zip", "w") as archive:
        for number in range(200):
            archive.writestr(f"{number}.wav", b"")
    assert "over 100 files" in refusal("label", path, tmp_path, "--out", tmp_path)


def test_stored_syllables_are_counted_before_they_are_read(tmp_path, monkeypatch):
    state(tmp_path, [("b", 1, "a", 0.1 * place) for place in range(30)])
    monkeypatch.setattr(sources, "MAX_SYLLABLES", 30)
    assert len(read_songs(tmp_path)) == 1
    monkeypatch.setattr(sources, "MAX_SYLLABLES", 29)
    monkeypatch.delattr(sources, "stored_songs")
    with pytest.raises(SongboxError, match="over 29 syllables"):
        read_songs(tmp_path)


def labels_each_its_own(path):
    rows = "".join(f"{n / 100},{n / 100 + 0.009},label{n}\n" for n in range(201))
    path.write_text(f"onset_s,offset_s,label\n{rows}")


def test_a_grammars_classes_are_counted_as_they_are_read(tmp_path):
    labels_each_its_own(tmp_path / "a.csv")
    (tmp_path / "b.csv").write_text("never reached")
    with pytest.raises(SongboxError, match="over 200 different labels"):
        read_songs(tmp_path)


def test_training_is_refused_before_any_audio_is_read(tmp_path, capsys, monkeypatch):
    labels_each_its_own(silence(tmp_path / "a.wav").with_suffix(".csv"))
    monkeypatch.delattr("songbox.offline.dataset.read_blocks")
    status, _, err = run(capsys, "train", tmp_path, "--out", tmp_path / "model")
    assert status == 1 and "the limit is 200" in err
