"""Runs `train`, `label`, the recogniser and the daemon on CUDA, compares them with the CPU, and times them.

python benchmarks/gpu.py [--on-cpu]

All the song is synthetic. The exit status is 1 if a part fails or its labels are unlike the CPU's, and not
if it only misses its goal for speed. `--on-cpu` runs the GPU's code on the CPU, at small sizes.
"""

import argparse
import bisect
import json
import os
import resource
import subprocess
import sys
import time
import traceback
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import live
import numpy as np
from common import SONGBOX, syllable_error

import songbox
from songbox.demo import synth
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.offline import TRAINING_STEPS
from songbox.recogniser import Recogniser
from songbox.recordings.audio import read_audio
from songbox.song import SAMPLE_RATE
from songbox.support.parallel import count_cores
from songbox.support.providers import gpu_name

STEP_MS = 16
CPU_BIRDS = 2
COMPARED = 16  # boxes or files
COMMAND_LIMIT_S = 200
# Rounding can move a boundary by a sample, and very rarely tips a close decision.
MAX_SHIFT_SAMPLES, MAX_UNLIKE_SHARE = 2, 0.001
MAX_EXTRA_ERROR = 0.02


class Sizes(NamedTuple):
    provider: str
    birds: int
    training_s: int
    training_steps: int
    boxes: int
    recogniser_steps: int
    daemon_boxes: int
    daemon_s: int
    files: int
    file_minutes: int


FULL = Sizes("cuda", 16, 120, TRAINING_STEPS, 4000, 500, 1024, 15, 192, 10)
SMALL = Sizes("auto", 2, 30, 200, 520, 50, 4, 4, 3, 1)


def train_on_cpu(work, sizes):
    """These models are the reference for `train`, and the other parts label with them."""
    for bird in range(CPU_BIRDS):
        synth.write_recordings(work / "cpu-birds" / f"bird{bird}", bird, sizes.training_s, seed=0)
    options = "--out", work / "cpu", "--steps", sizes.training_steps, "--provider", "cpu"
    run_s("train", work / "cpu-birds", "--birds", *options)


def check_train(work, sizes):
    for bird in range(sizes.birds):
        synth.write_recordings(work / "birds" / f"bird{bird}", bird, sizes.training_s, seed=0)

    def train(song, out, *more):
        options = "--out", work / out, "--steps", sizes.training_steps, "--provider", sizes.provider
        return run_s("train", work / song, *options, *more)

    def worst_error(paths):
        models = enumerate(map(songbox.load_model, paths))
        return max(syllable_error(model, [synth.sing(bird, 60, seed=1)]) for bird, model in models)

    one_s = train("birds/bird0", "one.songbox")
    all_s = train("birds", "stacked", "--birds")
    errors = {
        "cpu_error": worst_error(cpu_models(work)),
        "one_bird_error": worst_error([work / "one.songbox"]),
        "stacked_error": worst_error(work / f"stacked/bird{bird}.songbox" for bird in range(sizes.birds)),
    }
    return errors | {
        "is_right": max(errors.values()) <= errors["cpu_error"] + MAX_EXTRA_ERROR,
        "birds": sizes.birds,
        "one_bird_s": round(one_s, 1),
        "all_birds_s": round(all_s, 1),
        "goal": "16 birds in the time of two",
        "meets_goal": all_s <= 2 * one_s,
    }


def check_label(work, sizes):
    audio = np.tile(synth.sing(0, 60, seed=2)[0], sizes.file_minutes)
    synth.write_recording(first := work / "long" / "0.wav", audio, [])
    first.with_suffix(".csv").unlink()
    for number in range(1, sizes.files):
        os.link(first, first.with_stem(str(number)))

    def label(provider):
        out = work / f"labels-{provider}"
        wall_s = run_s("label", cpu_models(work)[0], first.parent, "--out", out, "--provider", provider)
        tables = (songbox.read_labels(out / f"{number}.csv") for number in compared(sizes.files))
        rows = [
            [(row["onset_s"] * SAMPLE_RATE, row["offset_s"] * SAMPLE_RATE, row["label"]) for row in table]
            for table in tables
        ]
        return round(sizes.files * sizes.file_minutes * 60 / wall_s), dict(enumerate(rows))

    (speed, found), (cpu_speed, wanted) = label(sizes.provider), label("cpu")
    return compare(syllables=(found, wanted)) | {
        "times_real_time": speed,
        "cpu_times_real_time": cpu_speed,
        "goal": "20,000 times real time",
        "meets_goal": speed >= 20_000,
    }


def check_recogniser(work, sizes):
    """A step is timed from its audio to its syllables and early labels, with every box singing."""
    rng, birds = np.random.default_rng(0), [songbox.load_model(path) for path in cpu_models(work)]
    # Each box has its own copy of the weights, even where two have the same model.
    models = [live.perturbed(birds[number % CPU_BIRDS], rng) for number in range(31 * CPU_BIRDS)]
    songs = [synth.sing(bird, 60, seed=3)[0] for bird in range(CPU_BIRDS)]
    samples = sizes.recogniser_steps * STEP_MS * SAMPLE_RATE // 1000
    starts = rng.integers(len(songs[0]) - samples, size=sizes.boxes)
    boxes = [
        (models[box % len(models)], songs[box % CPU_BIRDS][start : start + samples])
        for box, start in enumerate(starts)
    ]
    *found, times_ms = stream(boxes, sizes.provider)
    *wanted, _ = stream([boxes[box] for box in compared(sizes.boxes)], "cpu")
    syllables, early = (dict(enumerate(by_box[box] for box in compared(sizes.boxes))) for by_box in found)
    median_ms, p99_ms = np.percentile(times_ms, [50, 99]).round(2).tolist()
    return compare(syllables=(syllables, wanted[0]), early_labels=(early, wanted[1])) | {
        "boxes": sizes.boxes,
        "median_ms": median_ms,
        "p99_ms": p99_ms,
        "goal": "4,000 boxes in a step of 16 ms, at p99",
        "meets_goal": p99_ms <= STEP_MS,
    }


def check_daemon_labels(work, sizes):
    """This has few boxes, because a daemon that falls behind drops audio, and its labels then differ."""
    tables, folder = [], work / "daemon"
    for box in range(min(COMPARED, sizes.daemon_boxes)):
        bird, file = box % CPU_BIRDS, folder / f"{box}.wav"
        synth.write_recording(file, *synth.sing(bird, sizes.daemon_s, seed=box))
        tables.append({"name": str(box), "bird": f"bird{box}", "model": cpu_models(work)[bird], "file": file})
    syllables, early = defaultdict(list), defaultdict(list)
    with closing(PrivateDaemon(write_config(folder, tables, provider=sizes.provider))) as daemon:
        for event in daemon.events():
            if event["type"] in ("syllable", "early"):
                by_box, end = (early, "decided") if event["type"] == "early" else (syllables, "offset")
                by_box[int(event["box"])].append(
                    (event["onset_sample"], event[f"{end}_sample"], event["label"])
                )
    wanted = stream([(songbox.load_model(each["model"]), read_audio(each["file"])) for each in tables], "cpu")
    return compare(syllables=(syllables, wanted[0]), early_labels=(early, wanted[1]))


def check_daemon_delay(work, sizes):
    birds = [(path, work / "cpu-birds" / path.stem) for path in cpu_models(work)]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Each box keeps its file open.
    figures = live.measure(birds, sizes.daemon_boxes, sizes.daemon_s, provider=sizes.provider)
    is_singing = figures["boxes_singing"] == sizes.daemon_boxes
    is_whole = is_singing and not figures["gaps"] and not figures["missed_syllables"]
    return figures | {
        "is_right": figures["syllables"] > 0,
        "goal": "1,024 singing boxes with a p99 delay of 80 ms, and nothing lost",
        "meets_goal": is_whole and figures["latency_p99_ms"] <= 80,
    }


def compared(count):
    return np.linspace(0, count - 1, min(COMPARED, count), dtype=int).tolist()


def cpu_models(work):
    return [work / "cpu" / f"bird{bird}.songbox" for bird in range(CPU_BIRDS)]


def run_s(*arguments):
    """Run a command of songbox, and return its wall time."""
    start, command = time.perf_counter(), [*SONGBOX, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=COMMAND_LIMIT_S, check=False)
    if done.returncode or "The CPU is used instead" in done.stderr:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - start


def stream(boxes, provider):
    """Each box is a model and its audio. Return the syllables and early labels by box, and the times."""
    recogniser = Recogniser([model for model, _ in boxes], provider, STEP_MS)
    syllables, early, times_ms, step = defaultdict(list), defaultdict(list), [], STEP_MS * SAMPLE_RATE // 1000
    for at in range(0, len(boxes[0][1]), step):
        audio = {box: song[at : at + step] for box, (_, song) in enumerate(boxes)}
        start = time.perf_counter()
        found = recogniser.hear(audio)
        times_ms.append(1000 * (time.perf_counter() - start))
        for by_box, pairs in ((syllables, found), (early, recogniser.early)):
            for box, result in pairs:
                by_box[box].append(result[:3])
    return syllables, early, times_ms


def compare(**kinds):
    """Each kind is the GPU's rows and the CPU's, by box or file. A row is two samples and a label."""
    figures = {"is_right": True}
    for kind, (found, wanted) in kinds.items():
        pairs = [(found.get(key, []), wanted.get(key, [])) for key in found.keys() | wanted.keys()]
        count = sum(len(rows) for _, rows in pairs)
        unlike = sum(max(count_missing(these, those), count_missing(those, these)) for these, those in pairs)
        figures |= {kind: count, f"{kind}_unlike_cpu": unlike}
        figures["is_right"] &= count > 0 and unlike <= MAX_UNLIKE_SHARE * count
    return figures


def count_missing(rows, others):
    """Count the rows that have no equal among the others, which are in order of onset."""
    missing = 0
    for onset, end, label in rows:
        first = bisect.bisect_left(others, (onset - MAX_SHIFT_SAMPLES,))
        missing += not any(
            other[2] == label and max(abs(other[0] - onset), abs(other[1] - end)) <= MAX_SHIFT_SAMPLES
            for other in others[first : first + 2]
        )
    return missing


def check_all(sizes):
    """Yield each part's name and figures. One that fails does not stop the others."""
    with TemporaryDirectory(prefix="songbox-gpu-") as work:
        train_on_cpu(Path(work), sizes)
        for check in (check_recogniser, check_daemon_labels, check_label, check_train, check_daemon_delay):
            start = time.perf_counter()
            try:
                figures = check(Path(work), sizes)
            except Exception:
                traceback.print_exc()
                figures = {"is_right": False}
            if sizes != FULL:
                figures = {name: value for name, value in figures.items() if "goal" not in name}
            yield (
                check.__name__.removeprefix("check_"),
                figures | {"took_s": round(time.perf_counter() - start)},
            )


def measure(work):
    return {"gpu": gpu_name(), **dict(check_all(FULL))} if gpu_name() else {"skipped": "no NVIDIA GPU"}


def main(on_cpu):
    if on_cpu:
        os.environ["SONGBOX_GPU_CODE_ON_CPU"] = "1"
    elif not gpu_name():
        sys.exit("No NVIDIA GPU was found, so nothing was checked. `make gpu-check-on-cpu` runs without one.")
    print(f"{'No GPU is used' if on_cpu else gpu_name()}, with {count_cores()} cores", flush=True)
    parts = {}
    for name, parts[name] in check_all(SMALL if on_cpu else FULL):
        print(name, json.dumps(parts[name], indent=2), flush=True)
    if missed := [figures["goal"] for figures in parts.values() if figures.get("meets_goal") is False]:
        print("These goals were missed:", *missed, sep="\n  ")
    if failed := [name for name, figures in parts.items() if not figures["is_right"]]:
        sys.exit(f"These parts failed, or were unlike the CPU: {', '.join(failed)}")
    print("Every part ran, and agreed with the CPU.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--on-cpu", action="store_true", help="run the GPU's code on the CPU, at small sizes")
    main(parser.parse_args().on_cpu)
