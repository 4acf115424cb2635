"""The warnings about labels that cannot be right."""

import numpy as np
import pytest
import soundfile
from lab_files import run

from songbox import label
from songbox.demo import MODEL_PATH, synth
from songbox.song import SAMPLE_RATE

AUDIO, TRUTH = synth.sing(0, 8, 7)
HISS = np.random.default_rng(0).normal(0, 1e-3, len(AUDIO))


@pytest.fixture
def songbox(capsys, caplog):
    def command(name, *arguments, model=MODEL_PATH):
        caplog.clear()
        status, out, err = run(capsys, name, model, *arguments)
        return status, out, err + caplog.text

    return command


@pytest.mark.parametrize("first", [HISS, HISS + AUDIO / 300])
def test_song_on_another_channel_is_pointed_out(songbox, tmp_path, first):
    synth.write_recording(audio := tmp_path / "song/a.wav", AUDIO, TRUTH)
    soundfile.write(audio, np.column_stack([first, HISS, AUDIO]), SAMPLE_RATE)
    for arguments in (["label", audio, "--out", tmp_path / "out"], ["evaluate", audio]):
        assert "a.wav; give --channel 3" in songbox(*arguments)[2]
        assert songbox(*arguments, "--channel", 3)[::2] == (0, "")


def test_a_batch_without_song_is_pointed_out_but_not_one_quiet_file(songbox, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", HISS, SAMPLE_RATE)
    assert "no song was found on channel 1" in songbox("label", tmp_path, "--out", tmp_path / "out")[2]
    soundfile.write(tmp_path / "song.wav", AUDIO, SAMPLE_RATE)
    assert songbox("label", tmp_path, "--out", tmp_path / "out")[::2] == (0, "")


@pytest.mark.slow
def test_song_that_comes_out_unknown_is_pointed_out(songbox, tmp_path, shared, real_models):
    own, other = (shared / "song" / bird / "test" for bird in ("gy6or6", "bird0"))
    own, other = sorted(own.glob("*.flac"))[:3], sorted(other.glob("*.flac"))[:6]
    assert songbox("label", *own, "--out", tmp_path, model=real_models["gy6or6"])[::2] == (0, "")
    for arguments in (["label", "--out", tmp_path], ["evaluate"]):
        assert "of the sounds came out as ?" in songbox(*arguments, *other, model=real_models["gy6or6"])[2]


@pytest.mark.parametrize(("rate", "warnings"), [(22_050, 1), (SAMPLE_RATE, 0)])
def test_a_rate_too_low_for_the_model_is_warned_of_once(songbox, caplog, tmp_path, rate, warnings):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(100), rate)
    assert songbox("label", tmp_path, "--out", tmp_path)[2].count("more labels may be wrong") == warnings
    caplog.clear()
    label(MODEL_PATH, np.zeros(100), rate)
    assert caplog.text.count("more labels may be wrong") == warnings
