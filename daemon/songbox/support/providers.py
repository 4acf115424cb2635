"""Where networks run: the choice of provider, and advice when a GPU sits unused."""

import shutil
import subprocess
from typing import Literal

Provider = Literal["auto", "cuda", "cpu"]

CUDA_ADVICE = (
    "Install the `cuda` extra (`pip install '.[cuda]'` in the songbox checkout). It needs an NVIDIA driver "
    "for CUDA 13, and no `onnxruntime` package beside `onnxruntime-gpu`."
)


def gpu_name() -> str | None:
    """The first NVIDIA GPU that the driver reports."""
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    try:
        return subprocess.check_output(query, text=True, timeout=10).partition("\n")[0].strip() or None
    except subprocess.SubprocessError:
        return None


def unused_gpu_advice() -> str | None:
    """For a recogniser that ended up on the CPU: what to install, if there is a GPU."""
    name = gpu_name()
    return f"This computer's {name} is not being used. {CUDA_ADVICE}" if name else None
