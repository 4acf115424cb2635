"""The published baselines give ordinary models."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from songbox.demo import MODEL_PATH, synth
from songbox.model import Manifest, Model, load_model, save_model
from songbox.model.manifest import PARTS, Decoding
from songbox.offline.score import score
from songbox.recogniser import Recogniser
from songbox.recogniser.features import extract
from songbox.recogniser.gpu_network import GpuNetwork
from songbox.recogniser.onnx_network import OnnxNetwork
from songbox.recordings.folders import find_labelled
from songbox.recordings.labels import to_segment
from songbox_training.fitting.grammar import fit_hmm
from songbox_training.thesis import fit
from songbox_training.thesis.network import FEATURES, STRIDE, ThesisCdnn
from songbox_training.train import train

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("wide", [False, True])
def test_the_stacked_onnx_ensemble_matches_torch(wide):
    torch.manual_seed(0)
    audio, _ = synth.sing(0, 2, seed=1)
    starts = 12_000 + FEATURES.hop_samples * np.arange(400)
    features = torch.from_numpy(extract(audio, starts, FEATURES))[None]
    networks = [ThesisCdnn(1 + PARTS * 3, features) for _ in range(2)]
    for network in networks if wide else []:
        network.widen()
    manifest = Manifest(labels=["a", "b"], features=FEATURES, delay_frames=0, decoding=Decoding())
    model = Model(manifest, fit_hmm([], manifest.classes), fit.to_onnx(networks, torch.zeros(10), None))
    other = replace(model, network=fit.to_onnx(networks[:1] * 2, torch.zeros(10), None))

    GpuNetwork([other, model], 25, "cpu")  # It raises an error unless it agrees with an OnnxNetwork.
    stack, streamed = OnnxNetwork([other, model], 25, "cpu"), []
    for piece in features.split(25, dim=1):
        stack.features[:] = piece.numpy()
        stack.run(np.array([3, 25]))
        streamed.append(stack.heads.logits[1].copy())
    wanted = sum(network(features)[0] for network in networks).detach() / 2
    np.testing.assert_allclose(np.concatenate(streamed)[STRIDE - 1 :: STRIDE], wanted, atol=1e-3)


# The thresholds lose one syllable of this song. They are fitted without a network, so that never varies.
@pytest.mark.parametrize(("arrangement", "missed"), [("thresholds", 1), ("narrow", 0), ("wide", 0)])
def test_it_learns_and_runs_live_beside_a_default_model(tmp_path, monkeypatch, arrangement, missed):
    monkeypatch.setattr(fit, "FOLDS", 2)
    monkeypatch.setattr(fit, "SCENES", 1)
    synth.write_recordings(tmp_path, bird=0, seconds=20, seed=1)
    model = train(find_labelled([tmp_path]), 100, arrangement=arrangement).model
    save_model(model, tmp_path / "model")
    assert load_model(tmp_path / "model").hash == model.hash

    audio, truth = synth.sing(0, 6, seed=2)
    recogniser = Recogniser([load_model(tmp_path / "model"), load_model(MODEL_PATH)], "cpu")
    found = [to_segment(syllable) for box, syllable in recogniser.hear({0: audio, 1: audio}) if box == 0]
    result = score([(truth, found, 6)])
    assert (result.edits, len(found)) == (missed, len(truth) - missed)
    assert result.onset_ms < 5 and result.offset_ms < 5
