"""The recogniser's code for a GPU. It runs on the CPU provider, and on CUDA too if there is a GPU."""

import numpy as np
import pytest

from songbox.demo import MODEL_PATH, synth
from songbox.model import load_model
from songbox.recogniser import Recogniser, gpu_graph
from songbox.recogniser import recogniser as recogniser_module
from songbox.recogniser.gpu_network import GpuNetwork
from songbox.support.providers import gpu_name

MODEL, SONG = load_model(MODEL_PATH), synth.sing(0, 2, seed=5)[0]


@pytest.fixture(
    params=["auto", pytest.param("cuda", marks=pytest.mark.skipif(not gpu_name(), reason="no GPU"))]
)
def provider(request, monkeypatch):
    monkeypatch.setenv("SONGBOX_GPU_CODE_ON_CPU", "1")
    return request.param


def stream(provider):
    """Three boxes hear uneven pieces. One is restarted, one has NaN, and all move to a new recogniser."""
    recogniser, found, early = Recogniser([MODEL] * 3, provider), [], []
    songs = [SONG, SONG[3000:], SONG.copy()]
    songs[2][20_000:20_003] = np.nan, np.inf, 1e30
    for step in range(30):
        sizes = enumerate((1500, 1111, 2000))
        found += recogniser.hear({box: songs[box][step * size :][:size] for box, size in sizes})
        early += recogniser.early
        if step in (12, 20):
            found += recogniser.finish_together({0: (step + 1) * 1500})
        if step == 20:
            states, recogniser = recogniser.get_states(), Recogniser([MODEL] * 3, provider)
            assert not any(cache.any() for cache in states[0].caches.values())
            recogniser.set_states(states)
    return recogniser, *(sorted(pairs, key=lambda pair: pair[0]) for pairs in (found, early))


@pytest.mark.slow
def test_it_gives_the_cpus_syllables_and_early_labels(provider, monkeypatch):
    monkeypatch.setattr(recogniser_module, "GPU_BOXES_PER_THREAD", 2)
    monkeypatch.setattr(recogniser_module, "count_cores", lambda: 4)
    (recogniser, *results), (_, *wanted) = stream(provider), stream("cpu")
    batches = [(type(batch.network), boxes) for batch, boxes in recogniser._batches]
    assert batches == [(GpuNetwork, [0, 1]), (GpuNetwork, [2])]
    for these, those in zip(results, wanted, strict=True):
        assert len(those) > 15
        assert [(box, each.label) for box, each in these] == [(box, each.label) for box, each in those]
        np.testing.assert_allclose([s[:2] for _, s in these], [s[:2] for _, s in those], atol=1, rtol=0)
        np.testing.assert_allclose([s[3] for _, s in these], [s[3] for _, s in those], atol=1e-3)


def test_a_gpu_that_computes_wrongly_is_left_unused(monkeypatch, caplog):
    monkeypatch.setenv("SONGBOX_GPU_CODE_ON_CPU", "1")
    monkeypatch.setattr(gpu_graph, "network_taper", lambda settings: np.hanning(settings.window_samples))
    [(batch, _)] = Recogniser([MODEL])._batches
    assert not isinstance(batch.network, GpuNetwork)
    assert "its results differ from the CPU's. The CPU is used instead." in caplog.text
