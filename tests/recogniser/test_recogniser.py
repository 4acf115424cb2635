"""Streaming: the result depends on a box's own audio and model, and on nothing else."""

import itertools
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from systems import require_linux

from songbox.demo import synth
from songbox.errors import SongboxError
from songbox.model import load_model
from songbox.model.manifest import Features
from songbox.offline.score import score
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recogniser.compiled import CompiledNetwork
from songbox.recogniser.features import extract
from songbox.recogniser.gpu_network import GpuNetwork
from songbox.recogniser.onnx_network import OnnxNetwork
from songbox.recogniser.session import ort
from songbox.recordings.labels import to_segment
from songbox.song import SAMPLE_RATE
from songbox.support.providers import gpu_name, unused_gpu_advice

pytestmark = pytest.mark.slow  # The second bird's model is trained.
needs_gpu = pytest.mark.skipif(not gpu_name(), reason="no NVIDIA GPU")
PROVIDERS = ["cpu", pytest.param("cuda", marks=needs_gpu)]
SONGS = [synth.sing(bird, 4, seed=77) for bird in (0, 1)]
piece_sizes = st.lists(st.integers(0, 600) | st.integers(0, 40_000), min_size=1, max_size=8).filter(
    lambda sizes: sum(sizes) > 50 * len(sizes)
)


@pytest.fixture(scope="module")
def models(model_paths):
    return [load_model(path) for path in model_paths]


@pytest.fixture(scope="module")
def expected(models):
    """Each bird's syllables, recognised alone and in one piece."""
    return [
        recognise(Recogniser([model], "cpu"), [audio])[0]
        for model, (audio, _) in zip(models, SONGS, strict=True)
    ]


def recognise(recogniser, songs, sizes=(10**9,)):
    """Feeds every box its song, taking the sizes of the pieces in turn."""
    found, left, sizes = [[] for _ in songs], list(songs), itertools.cycle(sizes)
    while any(len(audio) for audio in left):
        pieces = {box: audio[: next(sizes)] for box, audio in enumerate(left) if len(audio)}
        left = [audio[len(pieces.get(box, ())) :] for box, audio in enumerate(left)]
        for box, syllable in recogniser.hear(pieces):
            found[box].append(syllable)
        if len(songs) > 1:
            next(sizes)  # Otherwise one box could draw the empty piece for ever.
    return [syllables + recogniser.finish(box) for box, syllables in enumerate(found)]


def assert_same(these, those):
    """Matrix products of other sizes round differently, which can move a boundary by a sample."""
    assert [s.label for s in these] == [s.label for s in those]
    np.testing.assert_allclose([s[:2] for s in these], [s[:2] for s in those], atol=1, rtol=0)
    np.testing.assert_allclose([s.confidence for s in these], [s.confidence for s in those], atol=1e-4)


def test_it_finds_each_syllable_and_its_boundaries(expected):
    for found, (_, truth) in zip(expected, SONGS, strict=True):
        result = score([(truth, [to_segment(syllable) for syllable in found], 4)])
        assert result.syllables > 15
        assert result.edits == 0
        assert result.onset_ms < 1.5 and result.offset_ms < 1.5


@pytest.fixture(scope="module")
def recogniser(models):
    return Recogniser(models[:1], "cpu")


@given(piece_sizes)
def test_any_chunking_gives_the_same_syllables(recogniser, expected, sizes):
    assert recognise(recogniser, [SONGS[0][0]], sizes) == expected[:1]


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("step_ms", [4, 16, OFFLINE_STEP_MS])
def test_any_step_and_provider_give_the_same_syllables(models, expected, step_ms, provider):
    recogniser = Recogniser(models[:1], provider, step_ms)
    assert recogniser.provider == provider
    assert_same(recognise(recogniser, [SONGS[0][0]], [step_ms * 32])[0], expected[0])


@pytest.mark.parametrize("provider", PROVIDERS)
@given(
    birds=st.lists(st.integers(0, 1), min_size=1, max_size=3),
    sizes=st.lists(st.integers(1, 9000), min_size=1),
)
def test_a_box_does_not_depend_on_its_neighbours(models, expected, provider, birds, sizes):
    assert len(models[0].manifest.labels) != len(models[1].manifest.labels)
    roar = np.random.default_rng(0).uniform(-1, 1, 50_000).astype(np.float32)
    recogniser = Recogniser([models[bird] for bird in [*birds, 1]], provider)
    found = recognise(recogniser, [*(SONGS[bird][0] for bird in birds), roar], [*sizes, 4000])
    for syllables, bird in zip(found, birds, strict=False):
        assert_same(syllables, expected[bird])


@pytest.mark.parametrize("provider", PROVIDERS)
def test_finishing_one_box_mid_song_disturbs_neither_its_next_stream_nor_a_neighbour(
    models, expected, provider
):
    recogniser, cut = Recogniser(models, provider), expected[0][5].offset_sample - 300
    first = recogniser.hear({0: SONGS[0][0][:cut], 1: SONGS[1][0][:cut]})
    assert recogniser.finish(0)[-1].offset_sample <= cut
    again, rest = recognise(recogniser, [SONGS[0][0], SONGS[1][0][cut:]])
    assert_same(again, expected[0])
    assert_same([syllable for box, syllable in first if box == 1] + rest, expected[1])


def test_boxes_finished_together_end_as_they_do_alone(models):
    cut = {box: SONGS[box % 2][0][: 30_000 + 1000 * box] for box in range(3)}
    together, alone = (Recogniser([*models, models[0]], "cpu") for _ in range(2))
    assert together.hear(cut) == alone.hear(cut)
    last = [(box, syllable) for box in (0, 2) for syllable in alone.finish(box)]
    assert last and sorted(together.finish_together({2: 0, 0: 0})) == last


@pytest.mark.parametrize("provider", PROVIDERS)
@given(cut=st.integers(0, 100_000))
def test_a_new_recogniser_continues_streams_at_any_sample(models, expected, provider, cut):
    old, new = Recogniser(models[:1], provider), Recogniser([models[1], models[0]], provider)
    first = [syllable for _, syllable in old.hear({0: SONGS[0][0][:cut]})]
    new.set_states({1: pickle.loads(pickle.dumps(old.get_states()[0]))})
    newcomer, rest = recognise(new, [SONGS[1][0], SONGS[0][0][cut:]])
    assert_same(first + rest, expected[0])
    assert_same(newcomer, expected[1])


def test_models_of_another_geometry_run_beside_the_rest(models, expected):
    late = models[0].with_manifest(delay_frames=20)
    (alone,) = recognise(Recogniser([late], "cpu"), [SONGS[0][0]])
    found = recognise(
        Recogniser([models[0], late, models[1]], "cpu"), [SONGS[0][0], SONGS[0][0], SONGS[1][0]]
    )
    assert alone != expected[0]
    for syllables, wanted in zip(found, [expected[0], alone, expected[1]], strict=True):
        assert_same(syllables, wanted)


@pytest.mark.parametrize("after_a_gap", [False, True])
def test_times_are_exact_after_thirty_days(models, expected, after_a_gap):
    month, recogniser = 30 * 86_400 * SAMPLE_RATE, Recogniser(models[:1], "cpu")
    audio = np.concatenate([np.zeros(SAMPLE_RATE, np.float32), SONGS[0][0]])
    (today,) = recognise(recogniser, [audio])
    if after_a_gap:
        month += 7
        recogniser.finish(0, next_sample=month)
    else:
        # One unbroken stream: its counters are wound on during the opening silence.
        recogniser.hear({0: audio[: SAMPLE_RATE // 2]})
        audio, batch = audio[SAMPLE_RATE // 2 :], recogniser._batches[0][0]
        batch.decoder._streams["frame"] += month // models[0].manifest.features.hop_samples
        batch._next_sample[0] += month
    (later,) = recognise(recogniser, [audio])
    assert len(today) == len(expected[0])
    assert [(s.onset_sample - month, s.offset_sample - month, *s[2:]) for s in later] == today


def test_it_is_quiet_until_a_syllable_is_under_way(models, expected):
    recogniser, first = Recogniser(models[:1], "cpu"), expected[0][0]
    recogniser.hear({0: SONGS[0][0][: first.onset_sample]})
    assert recogniser.is_quiet()
    assert not recogniser.hear({0: SONGS[0][0][first.onset_sample : first.offset_sample + 32 * 32]})
    assert not recogniser.is_quiet()


@pytest.mark.parametrize("samples", [0, 1, 127, 5 * SAMPLE_RATE])
def test_digital_silence_gives_nothing(models, samples):
    assert recognise(Recogniser(models, "cpu"), [np.zeros(samples, np.float32)] * 2) == [[], []]


def untrained_network(features, classes):
    import torch

    from songbox_training.network import cdnn

    torch.manual_seed(classes)
    return cdnn.Cdnn(classes, torch.from_numpy(features)).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def untrained():
    """Random weights hide no fault behind saturated outputs. Gives features, ONNX and torch's outputs."""
    import torch

    features = extract(SONGS[0][0], 30_000 + np.arange(300) * Features().hop_samples, Features())[None]
    network = untrained_network(features, classes=9)
    return features, network.to_onnx(), [output.numpy() for output in network(torch.from_numpy(features))]


def test_the_onnx_network_streams_by_itself_and_matches_torch(untrained):
    features, network, wanted = untrained
    session = ort.InferenceSession(network, providers=["CPUExecutionProvider"])
    caches = {i.name: np.zeros([1, *i.shape[1:]], np.float32) for i in session.get_inputs()[2:]}
    names = ["logits", "early_logits", "shifts", *(f"next_{name}" for name in caches)]
    pieces = []
    for piece in np.split(features, [1, 3, 8, 100, 101], axis=1):
        outputs = session.run(names, {"features": piece, "valid_frames": [[[piece.shape[1]]]], **caches})
        pieces.append(outputs[:3])
        caches = dict(zip(caches, outputs[3:], strict=True))
    for head, whole in zip(zip(*pieces, strict=True), wanted, strict=True):
        np.testing.assert_allclose(np.concatenate(head, axis=1), whole, atol=1e-4)


@pytest.mark.parametrize("provider", ["compiled", *PROVIDERS])
def test_the_stacked_network_matches_torch(models, untrained, provider):
    features, network, (wanted, *_) = untrained
    model = replace(models[0], network=network).with_manifest(labels=list("abcdefgh"))
    other = replace(model, network=untrained_network(features, classes=5).to_onnx())
    both = [other.with_manifest(labels=list("abcd")), model]
    stack = CompiledNetwork(both, 6) if provider == "compiled" else OnnxNetwork(both, 6, provider)
    if provider != "compiled":  # It raises an error unless every output agrees with an OnnxNetwork's.
        assert GpuNetwork(both[::-1], 6, provider).heads.embeddings.any()
    at = 0
    for frames in [6, 0, 1, 5, 3] * 20:
        stack.features[:] = 99
        stack.features[1, :frames] = features[0, at : at + frames]
        stack.run(np.array([2, frames]))
        np.testing.assert_allclose(stack.heads.logits[1, :frames], wanted[0, at : at + frames], atol=1e-4)
        at += frames


def test_cuda_without_a_gpu_is_an_error_and_auto_says_cpu(model_paths):
    script = (
        "import sys; from songbox.model import load_model; from songbox.recogniser import Recogniser\n"
        "for provider in 'auto', 'cuda': print(Recogniser([load_model(sys.argv[1])], provider).provider)"
    )
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(
        [sys.executable, "-c", script, model_paths[0]], env=hidden, capture_output=True, text=True
    )
    assert run.stdout == "cpu\n"
    assert 'SongboxError: The provider is "cuda", but no GPU works' in run.stderr


@needs_gpu
def test_auto_prefers_the_gpu(models):
    assert Recogniser(models).provider == "cuda"


def test_the_advice_names_the_unused_gpu_and_the_extra(tmp_path, monkeypatch):
    require_linux("a shell script stands in for nvidia-smi")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert unused_gpu_advice() is None
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA T4'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert "NVIDIA T4" in unused_gpu_advice() and "[cuda]" in unused_gpu_advice()


def test_a_network_that_does_not_fit_its_manifest_is_named(models):
    with pytest.raises(SongboxError, match=r"finch\.songbox: the network does not run"):
        Recogniser([models[0].with_manifest(features=Features(low_hz=2000))], "cpu")
