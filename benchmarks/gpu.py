"""The recogniser and the trainer on a GPU, beside the same computer's CPU.

python benchmarks/gpu.py WORK_DIR
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from common import SONG, SONGBOX, label, load, run, score_labels
from live import perturbed

from songbox.model import load_model
from songbox.recogniser import Recogniser
from songbox.song import SAMPLE_RATE
from songbox.support.providers import gpu_name

BIRDS = ("bird0", "gy6or6")
STEP_MS = 16
STEPS = 500


def measure(work):
    if not gpu_name():
        return {"skipped": "no NVIDIA GPU"}
    figures, models, songs = {"gpu": gpu_name()}, [], []
    for bird in BIRDS:
        path, test = work / f"{bird}-cuda.songbox", load(SONG / bird / "test")
        training = run(*SONGBOX, "train", SONG / bird / "train-2min", "--out", path, "--provider", "cuda")
        models.append(load_model(path))
        songs.append(np.concatenate([audio for audio, _ in test]))
        predicted = {provider: label(models[-1], test, provider) for provider in ("cuda", "cpu")}
        pairs = [
            pair
            for both in zip(predicted["cuda"], predicted["cpu"], strict=True)
            for pair in zip(*both, strict=True)
        ]
        result = score_labels(test, predicted["cuda"])
        figures[bird] = {
            "training_wall_s": round(training.wall_s, 1),
            "syllable_error": result.syllable_error,
            "matching_error": result.matching_error,
            "syllables": len(pairs),
            "labels_unlike_cpu": sum(a.label != b.label for a, b in pairs),
            "largest_shift_samples": max(abs(a[side] - b[side]) for a, b in pairs for side in (0, 1)),
        }
    sizes = [("cpu", 128), ("cuda", 8), ("cuda", 128), ("cuda", 700), ("cuda", 1000)]
    return figures | {f"{boxes} boxes, {on}": step_times(models, songs, boxes, on) for on, boxes in sizes}


def step_times(models, songs, boxes, provider):
    """Milliseconds from a step's audio to its syllables, with every box singing under its own model."""
    rng, step = np.random.default_rng(0), STEP_MS * SAMPLE_RATE // 1000
    recogniser = Recogniser(
        [perturbed(models[box % len(models)], rng) for box in range(boxes)], provider, STEP_MS
    )
    inputs = [songs[box % len(songs)] for box in range(boxes)]
    inputs = [song[rng.integers(len(song) - STEPS * step) :] for song in inputs]
    times_ms, syllables = [], 0
    for at in range(0, STEPS * step, step):
        audio = {box: song[at : at + step] for box, song in enumerate(inputs)}
        start = time.perf_counter()
        syllables += len(recogniser.hear(audio))
        times_ms.append(1000 * (time.perf_counter() - start))
    median, p99 = np.percentile(times_ms, [50, 99]).round(2).tolist()
    return {"median_ms": median, "p99_ms": p99, "syllables": syllables}


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1])), indent=2))
