"""Errors on the test splits, with default settings, for songbox and its baselines."""

import itertools
import json
import shutil
import statistics
from pathlib import Path

import numpy as np
from common import BIRDS, ROOT, SONG, label, load, run, score_labels, trained, training_folder
from msgspec.structs import replace
from rapidfuzz.distance import Levenshtein

from songbox.demo.synth import write_recording
from songbox.model import load_model
from songbox.offline.score import score
from songbox.recordings.audio import duration_s
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox_training.fitting.decoding import true_label

SEEDS = (0, 1, 2)
LARGE_BIRDS = BIRDS[:2]
# gy6or6's `e` resembles its `f`, and bird0's `1` lies between its `0` and `2`.
HIDDEN = [("gy6or6", "e"), ("bird0", "1"), ("bird0", "7")]
PEERS_PYTHON = ROOT / ".venv-peers" / "bin" / "python"
NO_PEERS = {"skipped": "`make peers` installs them"}


def accuracy(work):
    figures = {}
    for bird in BIRDS:
        conditions = {"2min": [training_folder(bird)]}
        if bird in LARGE_BIRDS:
            conditions["8min"] = [training_folder(bird), SONG / bird / "train-6more"]
            conditions["30s"] = [first_seconds(bird, 30, work)]
        for name, folders in conditions.items():
            models = [trained(work, f"{bird}-{name}-{seed}", *folders, "--seed", seed) for seed in SEEDS]
            figures[f"{bird} {name}"] = over_seeds(models, SONG / bird / "test")
            if (bird, name) == ("gy6or6", "2min"):
                figures["gy6or6 2min, another day"] = over_seeds(models, SONG / bird / "test-other-day")
    return figures


def thesis(work):
    return {
        name: over_seeds(
            [trained(work, f"bird0-{name}", training_folder("bird0"), "--arrangement", name)],
            SONG / "bird0" / "test",
        )
        for name in ("thresholds", "narrow", "wide")
    }


def peers(work):
    return {
        f"{peer} {bird}": run_peer(peer, training_folder(bird), SONG / bird / "test", work)
        for peer in ("tweetynet", "moove")
        for bird in LARGE_BIRDS
        if PEERS_PYTHON.exists()
    } or NO_PEERS


def run_peer(peer, train, test, work):
    """Run a peer's driver, which keeps the model that it trains and times the labelling each time."""
    if not PEERS_PYTHON.exists():
        return NO_PEERS
    driver = ROOT / "benchmarks" / "peers" / f"run_{peer}.py"
    report = json.loads(run(PEERS_PYTHON, driver, train, test, work / "peers", one_core=True).stdout)
    predictions = Path(report.pop("predictions"))
    result = score(
        (read_segments(each), read_segments(predictions / each.labels.name), duration_s(each.audio))
        for each in find_labelled([test])
    )
    return {"syllable_error": result.syllable_error, "matching_error": result.matching_error, **report}


def unknown(work):
    """A bird trained with one class marked `?` throughout: what becomes of that class, and of the rest?"""
    return {f"{bird} {name}": without_class(work, bird, name) for bird, name in HIDDEN}


def mask(recordings, hidden):
    return [
        (audio, [s._replace(label=UNKNOWN) if s.label == hidden else s for s in truth])
        for audio, truth in recordings
    ]


def models_without_class(work, bird, hidden, seeds=SEEDS):
    folder = work / "song" / f"{bird}-without-{hidden}"
    for number, recording in enumerate(mask(load(training_folder(bird)), hidden)):
        write_recording(folder / f"{number}.flac", *recording)
    return [load_model(trained(work, f"{folder.name}-{seed}", folder, "--seed", seed).path) for seed in seeds]


def without_class(work, bird, hidden, seeds=SEEDS):
    shares, errors, test = [], [], load(SONG / bird / "test")
    for model in models_without_class(work, bird, hidden, seeds):
        predicted = label(model, test)
        outcomes = {
            c.predicted: c.count for c in score_labels(test, predicted).confusions if c.reference == hidden
        }
        shares.append(round(outcomes.get(UNKNOWN, 0) / sum(outcomes.values()), 3))
        errors.append(score_labels(mask(test, hidden), predicted).syllable_error)
    return {"syllables": sum(outcomes.values()), "unknown_shares": shares, "errors_on_the_rest": errors}


def calibration(work):
    """Stated confidence against the share that is right, over all birds' test splits and all seeds."""
    rows = []
    for bird in BIRDS:
        test = load(SONG / bird / "test")
        for seed in SEEDS:
            for (_, truth), predicted in zip(test, label(default_model(work, bird, seed), test), strict=True):
                pairs = [(s, true_label(s, truth)) for s in predicted if s.label != UNKNOWN]
                rows += [(s.confidence, s.label == true) for s, true in pairs if true != UNKNOWN]
    confidence, right = np.array(rows).T
    edges, figures = [0, 0.8, 0.95, 0.99, 0.999, 1], {}
    for number, name in enumerate(f"{low} to {high}" for low, high in itertools.pairwise(edges)):
        if (in_bin := np.digitize(confidence, edges[1:-1]) == number).any():
            figures[name] = {
                "syllables": int(in_bin.sum()),
                "stated": round(confidence[in_bin].mean(), 4),
                "right": round(right[in_bin].mean(), 4),
            }
    return figures


def decoder(work):
    """How often the default beam and bound on the wait change the full Viterbi's result."""
    figures = {}
    for bird in BIRDS:
        model, test = default_model(work, bird), load(SONG / bird / "test")
        # Four seconds of waiting is longer than any two paths stay apart within a song.
        unbounded = model.with_manifest(
            decoding=replace(model.manifest.decoding, beam=1e9, max_wait_frames=1000)
        )
        pairs = list(zip(label(model, test), label(unbounded, test), strict=True))
        figures[bird] = {
            "syllables": sum(len(full) for _, full in pairs),
            "other_label": sum(
                Levenshtein.distance(*([s.label for s in side] for side in pair)) for pair in pairs
            ),
            "other_label_or_time": sum(
                Levenshtein.distance(*([s[:3] for s in side] for side in pair)) for pair in pairs
            ),
        }
    return figures


def default_model(work, bird, seed=0):
    return load_model(default_training(work, bird, seed).path)


def default_training(work, bird, seed=0):
    return trained(work, f"{bird}-2min-{seed}", training_folder(bird), "--seed", seed)


def over_seeds(trainings, folder):
    test = load(folder)
    scores = [score_labels(test, label(load_model(training.path), test)) for training in trainings]
    return {
        "syllables": scores[0].syllables,
        "edits": [result.edits for result in scores],
        **{
            key: round(statistics.mean(getattr(result, key) for result in scores), 5)
            for key in ("syllable_error", "matching_error", "onset_ms", "offset_ms")
        },
        "train_cpu_s": round(statistics.mean(training.cpu_s for training in trainings), 1),
    }


def first_seconds(bird, seconds, work):
    """Write a folder with the start of the bird's training split, cut between syllables."""
    folder = work / "song" / f"{bird}-{seconds}s"
    shutil.rmtree(folder, ignore_errors=True)
    for number, (audio, truth) in enumerate(load(training_folder(bird))):
        if seconds > 1:
            end_s = min([seconds, *(s.onset_s for s in truth if s.offset_s > seconds)])
            kept = [s for s in truth if s.offset_s <= end_s]
            write_recording(folder / f"{number}.flac", audio[: round(end_s * SAMPLE_RATE)], kept)
        seconds -= len(audio) / SAMPLE_RATE
    return folder
