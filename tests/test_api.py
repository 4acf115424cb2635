"""The functions at the top level of the package."""

import csv
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime

import numpy as np
import pandas
import pytest
import soundfile
import soxr
from lab_files import run, silence, write_notmat
from stored_song import state

import songbox
from songbox.demo import MODEL_PATH, synth
from songbox.offline.score import score
from songbox.song import SAMPLE_RATE
from songbox.store.database.records import FILE_NAME, open_for_writing

AUDIO, TRUTH = synth.sing(0, 10, 7)
MODEL = songbox.load_model(MODEL_PATH)
COLUMNS = ["onset_s", "offset_s", "label", "confidence"]


@pytest.mark.parametrize(
    ("rate", "subtype", "dtype"),
    [
        (32_000, "PCM_16", "int16"),
        (44_100, "PCM_16", "int16"),
        (44_100, "PCM_16", "float64"),
        (48_000, "PCM_24", "int32"),
        (250_000, "FLOAT", "float32"),
    ],
)
def test_a_path_an_array_and_the_command_agree(capsys, tmp_path, rate, subtype, dtype):
    soundfile.write(path := tmp_path / "a.wav", soxr.resample(AUDIO, SAMPLE_RATE, rate), rate, subtype)
    assert run(capsys, "label", MODEL_PATH, path, "--out", tmp_path)[0] == 0
    with (tmp_path / "a.csv").open() as file:
        written = [(float(a), float(b), label, float(c)) for a, b, label, c in list(csv.reader(file))[1:]]
    assert [row[2] for row in written] == [segment.label for segment in TRUTH]
    assert songbox.label(MODEL, str(path)) == written
    assert songbox.label(MODEL_PATH, soundfile.read(path, dtype=dtype)[0], sample_rate=rate) == written
    assert songbox.label(MODEL, path) != written[1:]


def test_every_sample_type_and_layout_gives_the_same_syllables():
    samples = np.round(AUDIO * 32767).astype(np.int16)
    expected = songbox.label(MODEL, samples, SAMPLE_RATE)
    wide = samples.astype(np.int64)
    unsigned = (wide + 2**15).astype(np.uint16)
    for array in (
        samples.astype(">i2"),
        unsigned,
        wide,
        wide << 8,
        wide << 16,
        samples[:, None],
        samples[None],
    ):
        assert songbox.label(MODEL, array, SAMPLE_RATE) == expected
    for array in (np.column_stack([0 * samples, samples]), np.stack([0 * samples, samples])):
        assert songbox.label(MODEL, array, SAMPLE_RATE, channel=2) == expected
    assert list(songbox.label(MODEL, AUDIO.astype(np.float16), SAMPLE_RATE).label) == list(expected.label)


def test_the_result_has_rows_and_goes_into_pandas():
    syllables = songbox.label(MODEL, AUDIO, SAMPLE_RATE)
    first = syllables[0]
    assert (first.onset_s, first.offset_s) == pytest.approx(TRUTH[0][:2], abs=0.005)
    assert syllables and first.label == TRUTH[0].label and 0.5 < first.confidence <= 1
    frame = pandas.DataFrame(syllables)
    assert list(frame.columns) == COLUMNS
    assert list(frame.label) == [each.label for each in syllables] == [each.label for each in TRUTH]


@pytest.mark.parametrize("shape", [0, 1, 5000, (0, 1)])
def test_a_result_without_syllables_still_has_its_columns(caplog, shape):
    syllables = songbox.label(MODEL, np.zeros(shape), 44_100)
    assert not syllables and syllables == []
    assert list(pandas.DataFrame(syllables).columns) == COLUMNS
    assert "no song was found" in caplog.text


@pytest.mark.parametrize(
    ("audio", "options", "message"),
    [
        (AUDIO, {}, "give its `sample_rate`"),
        (AUDIO, {"sample_rate": 44.1}, "give its `sample_rate`"),
        (np.zeros((100, 2)), {"sample_rate": 32_000}, "has 2 channel"),
        (AUDIO, {"sample_rate": 32_000, "channel": 0}, "has 1 channel"),
        (AUDIO * 32768, {"sample_rate": 32_000}, "must be scaled"),
        (np.array([0, np.nan]), {"sample_rate": 32_000}, "nan"),
        (np.zeros(9, complex), {"sample_rate": 32_000}, "complex128"),
        ("missing.wav", {}, "missing.wav: No such file"),
        ("a.wav", {"sample_rate": 32_000}, "only for an array"),
    ],
)
def test_audio_that_could_be_misread_is_refused(audio, options, message):
    with pytest.raises(songbox.SongboxError, match=message):
        songbox.label(MODEL, audio, **options)


def test_labels_are_read_from_a_label_file_or_by_their_recording(tmp_path):
    write_notmat(tmp_path / "a.wav.not.mat")
    for path in (tmp_path / "a.wav.not.mat", str(silence(tmp_path / "a.wav"))):
        assert songbox.read_labels(path) == [(0.1, 0.2, "a"), (0.3, 0.4, "b")]
    (tmp_path / "b.csv").write_text("onset_s,offset_s,label\n")
    assert list(pandas.DataFrame(songbox.read_labels(tmp_path / "b.csv")).columns) == COLUMNS[:3]
    with pytest.raises(songbox.SongboxError, match=r"c\.csv"):
        songbox.read_labels(tmp_path / "c.csv")


@pytest.fixture
def rig(tmp_path):
    """A state folder with syllables of two birds on two days. Those labelled x were another bird's."""
    noon = datetime(2026, 3, 28, 12).timestamp() - 1e9
    rows = [("red", "b", 2), ("red", "a", 0), ("blue", "z", 1), ("red", "x", 3), ("red", "c", 86_400)]
    state(tmp_path, [(bird, "run", label, noon + after_s) for bird, label, after_s in rows])
    with closing(open_for_writing(tmp_path / FILE_NAME)) as database, database:
        database.execute("UPDATE syllables SET wrong_bird = 1 WHERE label = 'x'")
    return tmp_path


def test_stored_syllables_are_chosen_by_bird_and_time(rig):
    def labels(source=rig, **options):
        return "".join(songbox.read_syllables(source, **options).label)

    (config := rig / "rig.toml").write_text(
        'state_dir = "."\n[[box]]\nname = "a"\nbird = "b"\nfile = "a.wav"'
    )
    assert labels() == labels(str(config)) == "azbc"
    assert labels(bird="red") == "abc"
    assert labels(until="2026-03-28") == labels(until=date(2026, 3, 28)) == "azb"
    moment = datetime(2026, 3, 28, 12, 0, 1)
    for since in ("2026/3/28 12:00:01 pm", moment, pandas.Timestamp(moment), moment.timestamp()):
        assert labels(since=since) == "zbc"
    frame, empty = (pandas.DataFrame(songbox.read_syllables(rig, since=since)) for since in (0, "2030-01-01"))
    assert frame.loc[1, ["bird", "label", "onset_time"]].tolist() == ["blue", "z", moment.timestamp()]
    assert empty.empty and list(empty.columns) == list(frame.columns)
    first, *_, last = songbox.read_syllables(rig, bird="red")
    assert first.bird is last.bird and first.heard_as is None and not first.masked


def test_a_loss_of_stored_syllables_is_pointed_out(rig, caplog):
    with closing(open_for_writing(rig / FILE_NAME)) as database, database:
        database.execute(
            "INSERT INTO losses VALUES ('box', 'red', 'audio', 1e9, 1e9 + 9, 'a cable fell out')"
        )
    songbox.read_syllables(rig, bird="blue")
    assert not caplog.text
    songbox.read_syllables(rig, bird="red")
    assert "a cable fell out" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bird": "Red"}, "its birds are"),
        ({"since": "3/4/2026"}, "year first"),
        ({"since": "today", "until": "2020-01-01"}, "swap them"),
    ],
)
def test_a_mistake_in_reading_stored_syllables_is_named(rig, options, message):
    with pytest.raises(songbox.SongboxError, match=message):
        songbox.read_syllables(rig, **options)


@pytest.mark.slow
def test_train_passes_on_its_options_and_saves_the_model_that_it_returns(tmp_path, monkeypatch, caplog):
    # tests/cli/test_train.py takes the same path through the real trainer.
    from songbox_training import train as training

    calls = []
    trained = training.Trained(MODEL, {}, score([(TRUTH, TRUTH[::2], 10)]), {})
    monkeypatch.setattr(training, "train", lambda *arguments: calls.append(arguments) or trained)
    synth.write_recording(tmp_path / "song/a.wav", AUDIO, TRUTH)
    out = tmp_path / "models/bird.songbox"
    synth.write_recording(tmp_path / "saved/b.wav", AUDIO, TRUTH)
    more = [tmp_path / "saved", tmp_path / "song"]
    model = songbox.train(str(tmp_path / "song"), out=out, unlabelled=more, steps=200, seed=3, channel=1)
    assert model.hash == songbox.load_model(out).hash == MODEL.hash
    assert "errs far more than is usual" in caplog.text
    [([recording], *options, _, unlabelled, _)] = calls
    assert unlabelled == [tmp_path / "saved/b.wav"]
    assert (recording.audio.name, recording.channel, options) == ("a.wav", 1, [200, 3, "auto", "default"])


def test_train_refuses_before_it_starts(tmp_path):
    synth.write_recording(tmp_path / "a.wav", AUDIO, TRUTH)
    with pytest.raises(songbox.SongboxError, match="is not a model"):
        songbox.train([tmp_path], out=tmp_path / "a.csv")
    with pytest.raises(songbox.SongboxError, match="`arrangement` one of"):
        songbox.train([tmp_path], out=tmp_path / "model", arrangement="Wide")
    write_notmat(silence(tmp_path / "bad.wav").with_suffix(".not.mat"), "abc")
    with pytest.raises(songbox.SongboxError, match=r"bad\.not\.mat, row 3"):
        songbox.train([tmp_path], out=tmp_path / "model")


@pytest.mark.slow
def test_nothing_is_imported_before_it_is_needed():
    code = """import sys, songbox
print(*sys.modules)
songbox.read_labels, songbox.read_syllables
print(*sys.modules)
from songbox import *
print(*sys.modules)"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    at_first, to_read, at_last = (set(line.split()) for line in lines)
    assert not {"numpy", "msgspec", "zmq"} & at_first
    assert not {"numba", "onnxruntime"} & to_read
    assert "songbox.offline.train" in at_last
    assert not {"torch", "pandas", "scipy.io"} & at_last
