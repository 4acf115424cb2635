"""Where networks run: the choice of provider, and advice when a GPU sits unused."""

import ctypes
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Literal

from songbox.errors import SongboxError

log = logging.getLogger(__name__)

Provider = Literal["auto", "cuda", "cpu"]

CUDA_ADVICE = (
    "Install the `cuda` extra (`pip install '.[cuda]'` in the songbox checkout). It needs a GPU of compute "
    "capability 7.5 or more, an NVIDIA driver for CUDA 13, and no `onnxruntime` package beside "
    "`onnxruntime-gpu`."
)


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def runs_gpu_code_on_cpu(provider: Provider) -> bool:
    """For tests: with this variable, "auto" takes the paths that it takes with a GPU, but on the CPU."""
    return provider == "auto" and bool(os.environ.get("SONGBOX_GPU_CODE_ON_CPU"))


def gpu_name() -> str | None:
    """The first NVIDIA GPU that the driver reports."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).partition("\n")[0].strip() or None
    except subprocess.SubprocessError:
        return None


def gpu_runs(trial: Callable[[], object], library: str, provider: Provider) -> bool:
    """Whether `trial` runs on the GPU. If it does not, "auto" logs the reason and "cuda" raises it."""
    try:
        trial()
    except Exception as error:  # onnxruntime's errors share no narrower base.
        cause = str(error).strip().partition("\n")[0]
        if "no kernel image" in cause:
            cause = "it was built without code for this type of GPU"
        fault = f"{library} cannot use this computer's {gpu_name() or 'GPU'}: {cause}"
        if provider == "cuda":
            raise SongboxError(f'The provider is "cuda", but {fault}. Set the provider to "auto".') from error
        log.warning("%s. The CPU is used instead.", fault)
        return False
    return True


def unused_gpu_advice() -> str | None:
    """For a recogniser that ended up on the CPU: what to install, if there is a GPU."""
    name = gpu_name()
    return f"This computer's {name} is not being used. {CUDA_ADVICE}" if name else None
