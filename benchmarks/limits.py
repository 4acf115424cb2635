"""What one core can do at most, and the least time in which it could run a model's network.

python benchmarks/limits.py MODEL
"""

import json
import sys
import time
from functools import partial

import numpy as np

from songbox.model import load_model
from songbox.recogniser.compiled import CompiledNetwork
from songbox.song import SAMPLE_RATE
from songbox.support.jit import jit
from songbox.support.simd import LANES, aligned, load, store

BOXES, STEP_MS = 128, 16
ROUNDS = 100_000


def measure(model):
    frames_per_s = SAMPLE_RATE // model.manifest.features.hop_samples
    weights = sum(weight.size for weight in model.graph.weights.values())
    flop_per_s, step_bytes = 2 * weights * frames_per_s, 4 * weights * BOXES
    floats = aligned(np.ones(step_bytes // 4, np.float32))
    peak_flops = 2 * 10 * LANES * ROUNDS / _cpu_s(partial(_multiply_and_add, floats))
    peak_bytes = floats.nbytes / _cpu_s(partial(_read, floats))
    second_s = _network_s([model], frames_per_s)
    step_s = _network_s([model] * BOXES, frames_per_s * STEP_MS // 1000)
    return {
        "peak GFLOP/s": round(peak_flops / 1e9),
        "peak GB/s": round(peak_bytes / 1e9),
        "an hour, network, s": round(3600 * second_s, 2),
        "an hour, arithmetic's limit, s": round(3600 * flop_per_s / peak_flops, 2),
        # The weights stay in the cache, so only the 16-bit audio comes from memory.
        "an hour, memory's limit, s": round(3600 * 2 * SAMPLE_RATE / peak_bytes, 3),
        "128 boxes, network, cores": round(step_s * 1000 / STEP_MS, 3),
        "128 boxes, arithmetic's limit, cores": round(BOXES * flop_per_s / peak_flops, 3),
        "128 boxes, memory's limit, cores": round(step_bytes * 1000 / STEP_MS / peak_bytes, 3),
    }


def _network_s(models, frames):
    return _cpu_s(partial(CompiledNetwork(models, frames).run, np.full(len(models), frames)))


def _cpu_s(work):
    times = []
    for _ in range(50):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return float(np.median(times))


@jit
def _multiply_and_add(floats):
    """Ten independent sums keep two FMA units busy."""
    x, y = load(floats, 0), load(floats, LANES)
    a = x + y
    b, c, d = a + y, a * y, a - y
    e, f, g, h, i, j = a * b, a * c, a * d, b * c, b * d, c * d
    for _ in range(ROUNDS):
        a, b, c, d, e = a * x + y, b * x + y, c * x + y, d * x + y, e * x + y
        f, g, h, i, j = f * x + y, g * x + y, h * x + y, i * x + y, j * x + y
    store(floats, 2 * LANES, a + b + c + d + e + f + g + h + i + j)


@jit
def _read(floats):
    a = b = load(floats, 0)
    for at in range(0, len(floats) - 2 * LANES, 2 * LANES):
        a, b = a + load(floats, at), b + load(floats, at + LANES)
    store(floats, 2 * LANES, a - b)


if __name__ == "__main__":
    print(json.dumps(measure(load_model(sys.argv[1]))))
