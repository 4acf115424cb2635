"""Retraining a model, from ordinary labels and from a review of saved song."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from lab_files import in_this_process, run
from reviewing import save_song

import songbox
from songbox.demo import MODEL_PATH, synth
from songbox.errors import SongboxError
from songbox.model import load_model
from songbox.offline.corrections import Comparison
from songbox.offline.score import score
from songbox.offline.train import save_trained
from songbox.offline.training_job import TrainingJob
from songbox.recordings.folders import find_labelled
from songbox.song import SAMPLE_RATE, Segment
from songbox.web.review.edits import Confirm
from songbox.web.review.session import ReviewSession
from songbox_training import train as training
from songbox_training.retraining import retrain as retraining
from songbox_training.retraining.network import GraphNetwork

pytestmark = pytest.mark.slow

FORMAT_1 = Path(__file__).parent.parent / "model" / "format_1.songbox"


def labels_of(model, audio):
    return "".join(syllable.label for syllable in songbox.label(model, audio, sample_rate=SAMPLE_RATE))


def test_a_network_that_has_not_learnt_is_written_back_as_it_was(model_paths):
    for model in map(load_model, (FORMAT_1, model_paths[1])):
        examples = torch.randn(2, 64, model.manifest.features.bands)
        assert GraphNetwork(model, model.manifest.labels, examples).to_onnx() == model.network


def test_prototypes_are_fitted_again_with_one_for_a_new_class(tmp_path):
    audio, segments = synth.sing(0, 6, 0)
    synth.write_recording(tmp_path / "old" / "0.wav", audio, [s for s in segments if s.label != "d"])
    synth.write_recording(tmp_path / "new" / "0.wav", audio, segments)
    old = training.train(find_labelled([tmp_path / "old"]), 150, provider="cpu").model
    new = retraining.retrain(old, find_labelled([tmp_path / "new"]), [], 40, compare=False).model
    assert len(new.manifest.prototypes.scales) == len(old.manifest.prototypes.scales) + 1
    assert new.manifest.prototypes.whitening != old.manifest.prototypes.whitening
    assert old.manifest.harmonic_series == new.manifest.harmonic_series != {}


def test_a_class_that_the_song_lacks_is_kept_and_a_new_one_is_learnt(tmp_path):
    old, (audio, segments) = load_model(FORMAT_1), synth.sing(0, 20, 0)
    audio = audio.copy()
    for onset_s, offset_s, _ in (segment for segment in segments if segment.label == "b"):
        gap = audio[round((onset_s - 0.004) * SAMPLE_RATE) : round((offset_s + 0.004) * SAMPLE_RATE)]
        gap[:] = np.resize(audio[:1000], len(gap))
    renamed = [s._replace(label="X") if s.label == "d" else s for s in segments if s.label != "b"]
    synth.write_recording(tmp_path / "0.wav", audio, renamed)
    new = retraining.retrain(old, find_labelled([tmp_path]), [], 600, provider="cpu", compare=False).model
    assert new.manifest.labels == [*old.manifest.labels, "X"]
    assert new.manifest.format_version == 2 and new.manifest.harmonic_series.keys() == set("acXe")
    audio, segments = synth.sing(0, 10, 1)
    assert "b" in (expected := "".join(segment.label for segment in segments).replace("d", "X"))
    assert labels_of(new, audio) == expected


def test_reviewed_song_retrains_its_model_and_is_scored_only_where_it_was_left_out(
    capsys, tmp_path, monkeypatch
):
    old, bird, out = load_model(MODEL_PATH), tmp_path / "song" / "red12", tmp_path / "red12.songbox"
    (tmp_path / "models").mkdir()
    shutil.copy(MODEL_PATH, tmp_path / "models" / f"{old.hash}.songbox")
    save_song(bird, model=old.hash, seconds=60)
    assert "nobody has checked" in run(capsys, "train", bird.parent, "--birds", "--out", tmp_path / "all")[2]
    session = ReviewSession(bird, pick=8)
    assert "no picked syllable has been confirmed" in run(capsys, "train", bird, "--out", out)[2]
    with session.lock:
        session.edit(Confirm([session.unchecked_picks()[0].id]))
        assert "too few answers" in run(capsys, "train", bird, "--out", out)[2]
        session.edit(Confirm([each.id for each in session.unchecked_picks()]))
    session.close()
    save_song(other := bird.with_name("blue7"), seconds=4)
    assert "different birds" in run(capsys, "train", bird.parent, "--out", out)[2]
    shutil.rmtree(other)
    [kept] = bird.glob("2*/*.wav")
    kept.rename(kept.with_name("keep me.wav"))

    learnt, scored, scenes, label = [], [], retraining._scenes, retraining._label

    def spy_on_scenes(song, quiet, excerpts, *others):
        learnt.append({clip for _, clip in excerpts})
        return scenes(song, quiet, excerpts, *others)

    monkeypatch.setattr(retraining, "_scenes", spy_on_scenes)
    monkeypatch.setattr(retraining, "_label", lambda *given: scored.append({*given[1]}) or label(*given))
    monkeypatch.setattr("songbox.offline.train_each.map_in_processes", in_this_process)
    command = "train", bird.parent, "--birds", "--out", out.parent, "--steps", 100
    status, text, _ = run(capsys, *command)
    assert status == 0
    assert re.search(r"On 8 corrected syllables.*\nOld model  0 error.*\nNew model  0 error", text)
    assert "too good" not in text
    assert scored[-2:] == [learnt[2] - learnt[0], learnt[2] - learnt[1]] and all(scored)
    assert load_model(out).manifest.labels == old.manifest.labels and load_model(out).hash != old.hash

    shutil.copy(MODEL_PATH, out)  # The user goes back to the old model.
    assert "has no new answers" in run(capsys, *command)[1] and load_model(out).hash == old.hash


def test_another_birds_model_is_refused(tmp_path):
    synth.write_recording(tmp_path / "0.wav", *synth.sing(1, 6, 0))
    with pytest.raises(SongboxError, match="another bird's model"):
        songbox.train(tmp_path, tmp_path / "new.songbox", start=MODEL_PATH, steps=100)
    assert not (tmp_path / "new.songbox").exists()


def test_a_worse_model_replaces_none_and_a_faultless_one_is_kept(tmp_path):
    truth = [Segment(n, n + 0.5, "a") for n in range(9)]
    old, new = (score([(truth, found, 9)]) for found in (truth, []))
    trained = training.Trained(
        load_model(FORMAT_1).with_manifest(seed=7), {}, new, {}, Comparison(old, new, True)
    )
    out = Path(shutil.copy(FORMAT_1, tmp_path))
    with pytest.raises(SongboxError, match="makes 9 errors where the old one makes 0"):
        save_trained(TrainingJob([], out, None, [], [], None), trained)
    assert out.read_bytes() == FORMAT_1.read_bytes()

    trained = trained._replace(comparison=Comparison(old, old, True))
    save_trained(TrainingJob([], out, None, [], [], load_model(out)), trained)
    assert out.read_bytes() == FORMAT_1.read_bytes()
