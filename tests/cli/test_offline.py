import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
from lab_files import run

from songbox.demo import MODEL_PATH, synth
from songbox.model import load_model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.batch import label_files
from songbox.offline.label import label_blocks
from songbox.offline.score import score
from songbox.recogniser import Recogniser
from songbox.recordings.audio import read_blocks
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.labels import to_segment, write_labels
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, Syllable

SECONDS = 10


@pytest.fixture
def songbox(capsys):
    return lambda command, *arguments: run(capsys, command, MODEL_PATH, *arguments)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for seed in range(3):
        audio, segments = synth.sing(0, SECONDS, 100 + seed)
        soundfile.write(folder / f"{seed}.flac", audio, SAMPLE_RATE)
        write_labels(
            folder / f"{seed}.csv",
            (Syllable(round(a * SAMPLE_RATE), round(b * SAMPLE_RATE), name, 1) for a, b, name in segments),
        )
    return folder


@pytest.fixture
def data(originals, tmp_path):
    """Three labelled recordings, 0.flac to 2.flac."""
    return shutil.copytree(originals, tmp_path / "my song")


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.csv")}


@pytest.mark.slow
def test_label_gives_the_same_syllables_as_the_live_recogniser(songbox, data, tmp_path):
    assert songbox("label", data, "--out", tmp_path / "out")[0] == 0
    live = Recogniser([load_model(MODEL_PATH)])
    for name in "012":
        predicted = read_segments(LabelledRecording(data / f"{name}.flac", tmp_path / f"out/{name}.csv"))
        assert predicted == list(map(to_segment, label_blocks(live, read_blocks(data / f"{name}.flac"))))
        assert score([(read_segments(data / f"{name}.csv"), predicted, SECONDS)]).edits == 0


def test_another_sample_rate_gives_the_same_times(songbox, data, tmp_path):
    audio, _ = soundfile.read(data / "0.flac")
    soundfile.write(data / "other.wav", soxr.resample(audio, SAMPLE_RATE, 44_100), 44_100, "PCM_24")
    assert songbox("label", data / "0.flac", data / "other.wav", "--out", tmp_path)[0] == 0
    result = score([(read_segments(tmp_path / "0.csv"), read_segments(tmp_path / "other.csv"), SECONDS)])
    assert result.syllables > 0
    assert result.edits == 0
    assert max(result.onset_ms, result.offset_ms) < 0.2


@pytest.mark.parametrize("cores", [1, 3])
def test_bad_files_are_reported_and_change_no_others(songbox, data, tmp_path, monkeypatch, cores):
    songbox("label", data, "--out", tmp_path / "clean")
    monkeypatch.setattr("songbox.offline.batch.count_cores", lambda: cores)
    audio, _ = soundfile.read(data / "0.flac")
    audio[-1] = np.nan  # met only after the recogniser has heard most of the file
    soundfile.write(data / "0-nan.wav", audio, SAMPLE_RATE, "FLOAT")
    # This clears a terminal as ESC [2J does, which Windows allows in no name.
    (data / "[b]\x9b2J.wav").write_text("not audio")

    status, out, err = songbox("label", data, tmp_path / "typo", "--out", tmp_path / "out")
    assert status == 1
    assert "3 recording(s)" in out
    for message in ("0-nan.wav: is damaged", r"[b]\x9b2J.wav: cannot be", "typo: no such", "3 input(s)"):
        assert message in err
    assert contents(tmp_path / "out") == contents(tmp_path / "clean")


def test_recordings_without_song_give_a_header(songbox, tmp_path):
    for samples in (0, 1, 5000):
        soundfile.write(tmp_path / f"{samples}.wav", np.zeros(samples), SAMPLE_RATE)
    assert songbox("label", tmp_path, "--out", tmp_path)[0] == 0
    assert list(contents(tmp_path).values()) == [b"onset_s,offset_s,label,confidence\n"] * 3


def test_a_persons_labels_are_replaced_only_when_asked(songbox, data):
    before = contents(data)
    status, _, err = songbox("label", data, "--out", data)
    assert (status, contents(data)) == (1, before)
    assert "0.csv: left as it is" in err
    assert songbox("label", data, "--out", data, "--overwrite")[0] == 0
    assert contents(data).keys() == before.keys()
    assert contents(data) != before


def test_labelling_again_replaces_all_but_corrected_files(songbox, data, tmp_path):
    out = tmp_path / "out"
    assert [songbox("label", data, "--out", out)[0] for _ in range(2)] == [0, 0]
    corrected = (out / "1.csv").read_text() + "9.99,10.0,x,1\n"
    (out / "1.csv").write_text(corrected)
    shutil.copy(data / "0.flac", data / "2.flac")
    assert songbox("label", data, "--out", out)[0] == 1
    assert (out / "1.csv").read_text() == corrected
    assert (out / "2.csv").read_text() == (out / "0.csv").read_text()


def test_recordings_of_one_name_keep_their_own_labels(songbox, data, tmp_path):
    days = [tmp_path / "day1", tmp_path / "day2"]
    for seed, day in enumerate(days):
        day.mkdir()
        shutil.copy(data / f"{seed}.flac", day / "a.flac")
    assert songbox("label", *days, "--out", tmp_path / "together")[0] == 0
    together = contents(tmp_path / "together")
    assert together["day1/a.csv"] != together["day2/a.csv"]
    assert [songbox("label", day, "--out", tmp_path / "in turn")[0] for day in days] == [0, 1]
    assert contents(tmp_path / "in turn") == {"a.csv": together["day1/a.csv"]}


def test_an_output_folder_that_cannot_be_made_is_named(songbox, data):
    status, _, err = songbox("label", data, "--out", data / "0.csv")
    assert status == 1
    assert "0.csv: cannot be the output folder" in err


def test_a_stopped_batch_does_not_finish_its_files(data, monkeypatch):
    def endless(path, channel):
        while path.stem != "0":
            yield np.zeros(SAMPLE_RATE, np.float32)

    monkeypatch.setattr("songbox.offline.batch.count_cores", lambda: 2)
    monkeypatch.setattr("songbox.offline.batch.read_blocks", endless)

    def write(audio, syllables):
        return write_labels(audio.with_suffix(".out"), syllables)

    batch = label_files(
        load_model(MODEL_PATH), sorted(data.glob("*.flac")), write, None, "cpu", BadInputHandler()
    )
    assert next(batch) == 0
    batch.close()
    assert [path.name for path in data.iterdir() if path.suffix not in (".flac", ".csv")] == ["0.out"]


@pytest.mark.slow
def test_evaluate_gives_the_reference_scorers_figures(songbox, data, tmp_path, shared):
    rows = (data / "0.csv").read_text().splitlines()
    (data / "0.csv").write_text("\n".join(rows[:-3]))
    songbox("label", data, "--out", tmp_path / "out")
    expected = json.loads(
        subprocess.check_output([sys.executable, shared / "tools/score.py", data, tmp_path / "out"])
    )
    status, out, _ = songbox("evaluate", data, "--json")
    assert status == 0
    assert expected["edits"] > 0
    assert {key: json.loads(out)[key] for key in expected} == expected


def test_evaluate_scores_the_rest_after_a_bad_label_file(songbox, data):
    (data / "1.csv").write_text("onset_s,offset_s,label\n1500,1580,a\n")
    status, out, err = songbox("evaluate", data)
    assert status == 1
    assert "1.csv, row 2" in err
    assert f"in {len(read_segments(data / '0.csv') + read_segments(data / '2.csv'))} syllables" in out
    assert songbox("evaluate", data / "1.flac", "--json")[:2] == (1, "")
