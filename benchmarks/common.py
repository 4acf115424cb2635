"""What the benchmarks share: the data, running commands, and labelling in memory."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from songbox.offline.label import label_blocks
from songbox.offline.score import score
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import read_audio
from songbox.recordings.folders import find_labelled
from songbox.recordings.labels import to_segment
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE

ROOT = Path(__file__).parent.parent
SONG = Path(os.environ.get("SONGBOX_DATA", ROOT.parent / "shared")) / "song"
BIRDS = ("bird0", "gy6or6", "katahira2", "zebra-G402")
SONGBOX = [sys.executable, "-m", "songbox"]


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    stdout: str


def run(*command, one_core=False):
    """Run a command to its end, and time it. Nothing else may start or end a child meanwhile."""
    pin = ["taskset", "-c", str(max(os.sched_getaffinity(0)))] if one_core else []
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run([*pin, *map(str, command)], capture_output=True, text=True)
    wall_s, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-3000:]}")
    return Run(wall_s, sum(after[:2]) - sum(before[:2]), done.stdout)


class Training(NamedTuple):
    path: Path
    cpu_s: float


def trained(work, name, *arguments):
    """Return the model of this name in the work folder. If it is missing, train it on the CPU first."""
    path, cost = work / "models" / f"{name}.songbox", work / "models" / f"{name}.cpu_s"
    if not cost.exists():
        print(f"training {name}", file=sys.stderr)
        cost_s = run(*SONGBOX, "train", *arguments, "--out", path, "--provider", "cpu").cpu_s
        cost.write_text(str(cost_s))
    return Training(path, float(cost.read_text()))


def training_folder(bird):
    """About two minutes of song."""
    return SONG / bird / ("train-2min" if (SONG / bird / "train-2min").exists() else "train")


def load(folder):
    """Each recording's audio and reference segments."""
    return [(read_audio(each.audio), read_segments(each)) for each in find_labelled([folder])]


def label(model, recordings, provider="cpu"):
    """Each recording's syllables."""
    recogniser = Recogniser([model], provider, OFFLINE_STEP_MS)
    return [list(label_blocks(recogniser, [audio])) for audio, _ in recordings]


def score_labels(recordings, predicted):
    return score(
        (truth, [to_segment(syllable) for syllable in syllables], len(audio) / SAMPLE_RATE)
        for (audio, truth), syllables in zip(recordings, predicted, strict=True)
    )


def syllable_error(model, recordings):
    return score_labels(recordings, label(model, recordings)).syllable_error
