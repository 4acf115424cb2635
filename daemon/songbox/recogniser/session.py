"""Opens onnxruntime sessions, and checks which device they really use."""

import contextlib
import io
import os
from functools import cache

# onnxruntime reports its use to its makers unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort

from songbox.errors import SongboxError
from songbox.support.providers import CUDA_ADVICE, Provider, gpu_runs, has_cuda_driver

__all__ = ["gpu_works", "open_session", "ort"]

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def gpu_works(provider: Provider) -> bool:
    """Whether onnxruntime can use a GPU. If it cannot, "cuda" raises an error."""
    if _load_cuda() and _has_kernels(provider):
        return True
    if provider == "cuda":
        raise SongboxError(
            f'The provider is "cuda", but no GPU works here. {CUDA_ADVICE} Or set the provider to "auto".'
        )
    return False


def open_session(network: bytes, sizes: dict[str, int], provider: Provider) -> ort.InferenceSession:
    """Return a session on "cuda" or "cpu", whose named axes are fixed to `sizes`."""
    options = ort.SessionOptions()
    # More threads would spin between steps and use a whole core.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    for axis, size in sizes.items():
        options.add_free_dimension_override_by_name(axis, size)

    if provider == "cpu":
        return ort.InferenceSession(network, options, providers=[CPU], enable_fallback=False)
    if gpu_works(provider) and (session := _open_on_gpu(network, options)):
        return session
    raise RuntimeError("the network could not be opened on it")


def _open_on_gpu(network: bytes, options: ort.SessionOptions | None = None) -> ort.InferenceSession | None:
    # TF32 is too coarse to give the CPU's syllables.
    wanted = [(CUDA, {"use_tf32": "0"}), CPU]
    # onnxruntime would announce its own fallback on stdout, where our users' CSV or JSON goes.
    with contextlib.suppress(ValueError, RuntimeError):
        session = ort.InferenceSession(network, options, providers=wanted, enable_fallback=False)
        if session.get_providers()[0] == CUDA:
            return session
    return None


@cache
def _has_kernels(provider: Provider) -> bool:
    """Run a tiny network. On a GPU that is too old or too new, a session opens and only its runs fail."""
    from onnx import parser

    text = '<ir_version: 8, opset_import: ["": 17]> probe (float[1] x) => (float[1] y) { y = Relu(x) }'
    session = _open_on_gpu(parser.parse_model(text).SerializeToString())
    if not session:
        return False
    return gpu_runs(
        lambda: session.run(None, {"x": np.ones(1, np.float32)}), f"onnxruntime {ort.__version__}", provider
    )


@cache
def _load_cuda() -> bool:
    """Load CUDA's libraries only if there is a driver, because they cost time and memory."""
    if not has_cuda_driver() or CUDA not in ort.get_available_providers():
        return False
    ort.set_default_logger_severity(4)
    with contextlib.redirect_stdout(io.StringIO()):
        ort.preload_dlls()
    return True
