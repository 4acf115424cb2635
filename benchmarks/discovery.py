"""`songbox discover` on each bird's training recordings, and a model trained on its labels as they are."""

from collections import Counter
from statistics import mean

import numpy as np
from accuracy import SEEDS
from common import BIRDS, SONG, SONGBOX, label, load, run, score_labels, trained, training_folder
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import v_measure_score

from songbox.model import load_model
from songbox.offline.score import score
from songbox.recordings.audio import duration_s
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import read_segments
from songbox.song import UNKNOWN

NOTHING = ""


def discovery(work):
    """The discovered labels themselves."""
    figures = {}
    for bird in (*BIRDS, "canary-llb3"):
        runs = [discovered(work, bird, seed) for seed in SEEDS]
        results = [compare(training_folder(bird), out) for out, _ in runs]
        figures[bird] = {
            "right_type": round(mean(map(right_share, results)), 4),
            "v_measure": round(mean(map(v_measure, results)), 4),
            "types": [len({found for _, found in confusions} - {NOTHING}) for confusions in results],
            "reference_types": len({truth for truth, _ in results[0]} - {NOTHING}),
            "cpu_s": round(mean(cpu_s for _, cpu_s in runs), 1),
        }
    return figures


def after_training(work):
    """The error on `test` of a model that was trained on the discovered labels as they are."""
    figures = {}
    for bird in BIRDS:
        test, scores = load(SONG / bird / "test"), []
        for seed in SEEDS:
            out, _ = discovered(work, bird, seed)
            # The renaming comes from the training recordings, so the test has no say in it.
            names = renaming(compare(training_folder(bird), out))
            model = load_model(trained(work, f"{bird}-discovered-{seed}", out, "--seed", seed).path)
            renamed = [
                [s._replace(label=names.get(s.label, f"extra {s.label}")) for s in syllables]
                for syllables in label(model, test)
            ]
            scores.append(score_labels(test, renamed))
        figures[bird] = {
            "syllable_error": round(mean(each.syllable_error for each in scores), 5),
            "edits": [each.edits for each in scores],
        }
    return figures


def discovered(work, bird, seed):
    """Return the folder of discovered labels, and its CPU seconds. If it is missing, run `discover` first."""
    out = work / "song" / f"{bird}-discovered-{seed}"
    if not (cost := out.with_suffix(".cpu_s")).exists():
        options = "--out", out, "--seed", seed, "--provider", "cpu"
        cost.write_text(str(run(*SONGBOX, "discover", training_folder(bird), *options, one_core=True).cpu_s))
    return out, float(cost.read_text())


def compare(folder, out):
    """Counts of (reference, discovered) labels, for segments paired one to one by their overlap.

    A syllable that was missed or left `?` is paired with NOTHING, and so is a spurious segment.
    """
    result = score(
        (read_segments(each), read_segments(out / each.labels.name), duration_s(each.audio))
        for each in find_labelled([folder])
    )
    confusions = Counter()
    for pair in result.confusions:
        found = NOTHING if pair.predicted in (None, UNKNOWN) else pair.predicted
        confusions[pair.reference or NOTHING, found] += pair.count
    return confusions


def right_share(confusions):
    """The share of the reference's syllables that have the type which stands for their class."""
    right = sum(confusions[truth, found] for found, truth in renaming(confusions).items())
    return right / sum(count for (truth, _), count in confusions.items() if truth != NOTHING)


def v_measure(confusions):
    """NOTHING is one more class on each side."""
    return v_measure_score(*zip(*confusions.elements(), strict=True))


def renaming(confusions):
    """The best one-to-one names. A type that is left over is wrong wherever it occurs."""
    truths, types = (sorted(set(side) - {NOTHING}) for side in zip(*confusions, strict=True))
    counts = np.array([[confusions[truth, found] for found in types] for truth in truths])
    rows, columns = linear_sum_assignment(counts, maximize=True)
    return {UNKNOWN: UNKNOWN} | {
        types[column]: truths[row] for row, column in zip(rows, columns, strict=True)
    }
