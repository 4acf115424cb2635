"""`songbox discover` and `train`."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from lab_files import run, silence, write_notmat

from songbox.demo import MODEL_PATH, synth
from songbox.model import load_model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.dataset import check_recordings
from songbox.offline.score import score
from songbox.recordings.audio import read_header
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, UNKNOWN, Syllable
from songbox.web.review.session import ReviewSession
from songbox_training.discovery import discover as discovery
from songbox_training.discovery.draft import CALL

pytestmark = pytest.mark.slow  # Importing torch alone takes seconds.

SECONDS = 12


@pytest.fixture
def discover(capsys):
    """Runs the command in this process, and returns its exit status and all that it printed."""

    def command(*arguments):
        status, out, err = run(capsys, "discover", *arguments)
        return status, out + err

    return command


@pytest.fixture
def song(tmp_path, monkeypatch):
    """Two recordings. The demo's model stands in for a discovered one, for tests of what is written."""
    monkeypatch.setattr(discovery, "discover", lambda *_: load_model(MODEL_PATH))
    (folder := tmp_path / "song").mkdir()
    for seed in range(2):
        soundfile.write(folder / f"{seed}.wav", synth.sing(0, 3, seed)[0], SAMPLE_RATE)
    return folder


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def test_from_a_labs_folder_to_one_that_train_and_review_take(discover, caplog, tmp_path):
    song, out, truths = tmp_path / "song", tmp_path / "new bird", {}
    for seed, name in enumerate(["day1/a.wav", "day2/a.wav", "day2/a.flac"]):
        audio, truths[name] = synth.sing(1, SECONDS, seed)
        audio = soxr.resample(audio, SAMPLE_RATE, 22_050)
        (song / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(song / name, np.column_stack([0 * audio, audio]), 22_050)
    (song / "day1" / "a.csv").write_text("onset_s,offset_s,label\n0,5,ignored\n")
    (song / "bad.wav").write_text("no audio")
    before = contents(song)

    status, text = discover(song, "--out", out, "--channel", 2, "--steps", 150, "--provider", "cpu")
    assert status == 1
    assert "bad.wav: cannot be read" in text
    assert f"Found {len(synth.labels(1))} types" in text
    quote = '"' if sys.platform == "win32" else "'"
    assert f"songbox review {quote}{out}{quote} --channel 2" in text
    assert f"--out {quote}new bird.songbox{quote}" in text
    assert "wrote 3 label file(s), which are model-labelled" in text
    assert contents(song) == before

    labelled = find_labelled([out], channel=2)
    assert len(labelled) == 3
    caplog.clear()
    check_recordings(labelled, BadInputHandler())
    assert not caplog.text
    result = score(
        (truths[each.audio.relative_to(out).as_posix()], read_segments(each), SECONDS) for each in labelled
    )
    commonest = result.confusions[: len(synth.labels(1))]
    assert len({pair.predicted for pair in commonest}) == len({pair.reference for pair in commonest})
    assert sum(pair.count for pair in commonest) > 0.97 * sum(pair.count for pair in result.confusions)
    session = ReviewSession(out, None, 2)
    assert len(session.recordings) == 3
    session.close()


def test_the_same_seed_gives_the_same_model(tmp_path):
    synth.write_recordings(tmp_path, 0, 10, 0)
    one, other = (discovery.discover(list(tmp_path.glob("*.wav")), 10, 3, provider="cpu") for _ in range(2))
    assert one.manifest.harmonic_series
    assert one.network == other.network
    assert one.manifest == other.manifest


@pytest.mark.parametrize(("level", "seconds"), [(0, 20), (0.05, 20), (0.05, 0), (0.05, 0.01)])
def test_recordings_without_song_get_a_message(discover, tmp_path, level, seconds):
    noise = np.random.default_rng(0).normal(0, level, round(seconds * SAMPLE_RATE))
    soundfile.write(tmp_path / "room.wav", noise, SAMPLE_RATE)
    status, text = discover(tmp_path, "--out", tmp_path / "out")
    assert status == 1
    assert f"{tmp_path}: in channel 1, found no song" in text
    assert not contents(tmp_path / "out")


@pytest.mark.parametrize("out", [".", "labels", "../labels"])
def test_a_second_run_gives_the_same_folder(discover, song, out):
    assert discover(song, "--out", song / out)[0] == 0
    first = contents(song.parent)
    assert len(find_labelled([song / out])) == 2
    assert discover(song, "--out", song / out)[0] == 0
    assert contents(song.parent) == first


def test_a_correction_is_kept_unless_overwriting_is_asked(discover, song):
    discover(song, "--out", song)
    written = contents(song)
    (song / "1.csv").write_text("onset_s,offset_s,label\n0.5,0.6,mine\n")
    corrected = contents(song)
    status, text = discover(song, "--out", song)
    assert (status, contents(song)) == (1, corrected)
    assert "1.csv" in text
    assert discover(song, "--out", song, "--overwrite")[0] == 0
    assert contents(song) == written


def test_labels_of_another_kind_are_not_mixed_in(discover, song):
    (song / "0.txt").write_text("0.5\t0.6\ta\n")
    before = contents(song)
    status, text = discover(song, "--out", song, "--overwrite")
    assert (status, contents(song)) == (1, before)
    assert "0.txt" in text


def test_another_recording_of_the_same_name_is_left_alone(discover, song, tmp_path):
    (out := tmp_path / "out").mkdir()
    shutil.copy(song / "1.wav", out / "0.wav")
    status, text = discover(song, "--out", out, "--overwrite")
    assert status == 1
    assert "0.wav: is not" in text
    assert (out / "0.wav").read_bytes() == (song / "1.wav").read_bytes()
    assert sorted(contents(out)) == ["0.wav", "1.csv", "1.wav"]


def test_recordings_are_copied_to_a_disk_without_links(discover, song, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    for _ in range(2):
        assert discover(song, "--out", song / "out")[0] == 0
    assert sorted(contents(song / "out")) == ["0.csv", "0.wav", "1.csv", "1.wav"]
    assert (song / "out" / "0.wav").read_bytes() == (song / "0.wav").read_bytes()


def test_a_cbin_takes_its_rec_along(discover, song, shared, tmp_path):
    assert discover(shared / "formats" / "evtaf", "--out", tmp_path / "out")[0] == 0
    assert [read_header(each.audio).rate for each in find_labelled([tmp_path / "out"])] == [32_000] * 3


def test_calls_are_written_as_unknown():
    syllables = [Syllable(0, 9, "a", 1.0), Syllable(10, 19, CALL, 1.0)]
    assert [syllable.label for syllable in discovery.without_calls(syllables)] == ["a", UNKNOWN]


def test_a_missing_extra_is_named(discover, song, monkeypatch):
    monkeypatch.setattr("songbox.offline.train.find_spec", lambda name: name != "torch")
    status, text = discover(song, "--out", song)
    assert status == 1
    assert "pip install '.[train]'" in text


def test_train_takes_a_channel_and_carries_on_past_a_bad_file(capsys, caplog, tmp_path, tmp_path_factory):
    audio, segments = synth.sing(0, 4, 100)
    synth.write_recording(tmp_path / "a.wav", audio, segments)
    soundfile.write(tmp_path / "a.wav", np.column_stack([0 * audio, audio]), SAMPLE_RATE)
    write_notmat(silence(tmp_path / "bad.wav").with_suffix(".not.mat"), "abc")
    arguments = ["train", tmp_path, "--out", tmp_path / "model", "--channel", 2, "--steps", 100]
    saved = tmp_path_factory.mktemp("saved")
    soundfile.write(saved / "mono.wav", synth.sing(0, SECONDS, 1)[0], SAMPLE_RATE)
    soundfile.write(saved / "dull.wav", audio, 16_000)
    (saved / "mono.csv").write_text("no labels")
    (saved / "broken.wav").write_text("no audio")
    before = contents(saved)
    status, out, err = run(capsys, *arguments, "--unlabelled", saved)
    assert status == 1
    assert "bad.not.mat, row 3" in err
    assert "broken.wav: cannot be read" in err
    assert "dull.wav: its sample rate, 16000 Hz, is lower" in err
    assert "3 input(s) left out of the training" in err
    assert "Model-labelled examples: a (" in out
    assert contents(saved) == before
    assert "training on the other 1 recording(s)" in caplog.text
    assert "digital silence" not in caplog.text
    assert load_model(tmp_path / "model").manifest.labels == sorted({each.label for each in segments})
    assert "not replaced by a model that lacks" in run(capsys, *arguments)[2]
