"""A GPU that a library has no kernels for. The libraries are real, but the GPU and its error are mocks."""

import pytest

from songbox import SongboxError, load_model
from songbox.demo import MODEL_PATH
from songbox.recogniser import Recogniser, batch, session
from songbox.support import providers

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nMore advice"
REASON = r"cannot use this computer's GTX 1080: it was built without code for this type of GPU"


def fail(*arguments, **options):
    raise RuntimeError(NO_KERNEL)


@pytest.fixture(autouse=True)
def old_gpu(monkeypatch):
    monkeypatch.setattr(providers, "gpu_name", lambda: "GTX 1080")
    session._has_kernels.cache_clear()
    yield
    session._has_kernels.cache_clear()


def test_the_recogniser_uses_the_cpu_or_blames_the_gpu(monkeypatch, caplog):
    class OldGpuSession(session.ort.InferenceSession):
        def __init__(self, network, options, providers, **others):
            super().__init__(network, options, providers=[session.CPU], **others)
            if len(providers) > 1:
                self.get_providers = lambda: [session.CUDA, session.CPU]
                self.run = self.run_with_iobinding = fail

    monkeypatch.setattr(batch, "has_cuda_driver", lambda: True)
    monkeypatch.setattr(session, "_load_cuda", lambda: True)
    monkeypatch.setattr(session.ort, "InferenceSession", OldGpuSession)
    models = [load_model(MODEL_PATH)]
    assert [Recogniser(models).provider for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count(f"{REASON}. The CPU is used instead.") == 1
    with pytest.raises(SongboxError, match=f'^The provider is "cuda", but onnxruntime .* {REASON}'):
        Recogniser(models, "cuda")


@pytest.mark.slow
def test_training_uses_the_cpu_or_blames_the_gpu(monkeypatch, caplog):
    torch = pytest.importorskip("torch")
    from songbox_training.train import prepare_torch

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert prepare_torch("auto", 0) == "cpu"
    assert REASON in caplog.text
    with pytest.raises(SongboxError, match=f'^The provider is "cuda", but torch .* {REASON}'):
        prepare_torch("cuda", 0)
