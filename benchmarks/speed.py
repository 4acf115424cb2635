"""How fast `songbox label` and the command line are, through the commands themselves."""

import os
import shutil
import statistics

import numpy as np
import soundfile
import splices
from accuracy import default_training
from common import BIRDS, SONG, SONGBOX, load, run, syllable_error, trained, training_folder

from songbox.demo.synth import write_recording
from songbox.model import load_model
from songbox.recordings.audio import duration_s
from songbox.recordings.folders import find_audio
from songbox.song import SAMPLE_RATE

CANARY_CLASSES = 40
LONGEST_RUN = 50


def speed(work):
    """Times real time, from starting the command to its exit."""
    model, test = default_training(work, "gy6or6").path, SONG / "gy6or6" / "test"
    song = np.concatenate([audio for audio, _ in load(test)])
    folder = work / "song" / "hours"
    folder.mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / "0.flac", np.resize(song, 3600 * SAMPLE_RATE), SAMPLE_RATE)
    for number in range(1, 2 * len(os.sched_getaffinity(0))):
        shutil.copy(folder / "0.flac", folder / f"{number}.flac")
    figures = {
        "help_s": round(statistics.median(run(*SONGBOX, "--help").wall_s for _ in range(5)), 3),
        "test split, one core": _label_speed(work, model, test),
        "an hour's file, one core": _label_speed(work, model, folder / "0.flac"),
        "several such files, all cores": _label_speed(work, model, folder, one_core=False),
    }
    shutil.rmtree(folder)
    return figures


def canary(work):
    """40 classes in runs of up to 50, from the four birds and a few syllables played backwards."""
    rng, sides = np.random.default_rng(0), {}
    for side, runs, longest in (("train", 500, 4), ("test", 200, LONGEST_RUN)):
        pieces = {}
        for bird in BIRDS:
            by_label = splices.cut_syllables(
                load(training_folder(bird) if side == "train" else SONG / bird / "test")
            )
            pieces |= {f"{bird}-{name}": by_label[name] for name in sorted(by_label)}
        for name in ("gy6or6-c", "gy6or6-d", "gy6or6-f"):
            pieces[f"{name}-reversed"] = [
                (audio[::-1], len(audio) / SAMPLE_RATE - offset_s, len(audio) / SAMPLE_RATE - onset_s)
                for audio, onset_s, offset_s in pieces[name]
            ]
        names = sides.setdefault("classes", list(pieces)[:CANARY_CLASSES])
        names = [name for name in names if name in pieces]
        lengths = np.r_[longest, rng.integers(1, longest + 1, runs - 1)]
        sides[side] = splices.splice(pieces, np.repeat(rng.choice(names, runs), lengths).tolist(), rng)
        write_recording(work / "song" / f"canary-{side}" / "song.flac", *sides[side])
    path = trained(work, "canary", work / "song" / "canary-train").path
    return {
        "classes": len(load_model(path).manifest.labels),
        "syllable_error": syllable_error(load_model(path), [sides["test"]]),
        "x_real_time": _label_speed(work, path, work / "song" / "canary-test"),
    }


def _label_speed(work, model, path, one_core=True):
    command = *SONGBOX, "label", model, path, "--out", work / "labels", "--overwrite", "--provider", "cpu"
    wall_s = statistics.median(run(*command, one_core=one_core).wall_s for _ in range(3))
    return round(sum(map(duration_s, find_audio([path]))) / wall_s)
