"""`songbox discover` on each bird's training recordings, and a model trained on its labels as they are."""

from collections import Counter

import numpy as np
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
    return {bird: measure_bird(work, bird, training_folder(bird), SONG / bird / "test") for bird in BIRDS}


def measure_bird(work, name, folder, test_folder):
    out = work / "discovered" / name
    cost = run(*SONGBOX, "discover", folder, "--out", out, "--provider", "cpu", one_core=True)
    confusions = compare(folder, out)
    # The renaming comes from the training recordings, so the test has no say in it.
    names, test = renaming(confusions), load(test_folder)
    predicted = label(load_model(trained(work, f"{name}-discovered", out).path), test)
    renamed = [
        [s._replace(label=names.get(s.label, f"extra {s.label}")) for s in syllables]
        for syllables in predicted
    ]
    return {
        "v_measure": round(v_measure(confusions), 4),
        "types": len({found for _, found in confusions} - {NOTHING}),
        "reference_types": len({truth for truth, _ in confusions} - {NOTHING}),
        "syllable_error": score_labels(test, renamed).syllable_error,
        "cpu_s": round(cost.cpu_s, 1),
    }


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
