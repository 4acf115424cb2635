"""`train --unlabelled`: one labelled recording, and the other training recordings without labels."""

import statistics

from accuracy import SEEDS
from common import BIRDS, SONG, label, load, score_labels, trained, training_folder

from songbox.model import load_model
from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_segments, write_segments
from songbox.song import UNKNOWN

MIXED_BIRD, LACKING_CLASS = "gy6or6", "h"


def unlabelled(work):
    """Syllable error on `test`, without the unlabelled song and with it."""
    figures = {}
    for bird in ("bird0", "gy6or6", "zebra-G402"):
        labelled = _one_recording(work, bird)
        figures[f"{bird} alone"] = _over_seeds(work, bird, "alone", labelled, [])
        figures[bird] = _over_seeds(work, bird, "unlabelled", labelled, _training_splits(bird))
    return figures


def mixed(work):
    """The unlabelled song also holds other birds and cage noise, or a class that has no label."""
    bird = MIXED_BIRD
    others = [training_folder(other) for other in BIRDS if other != bird] + [SONG.parent / "sound" / "noise"]
    labelled, lacking = _one_recording(work, bird), _one_recording(work, bird, LACKING_CLASS)
    return {
        "other birds and noise": _over_seeds(work, bird, "mixed", labelled, [training_folder(bird), *others]),
        f"no {LACKING_CLASS} labelled": _over_seeds(
            work, bird, "lacking", lacking, _training_splits(bird), LACKING_CLASS
        ),
    }


def _training_splits(bird):
    return sorted((SONG / bird).glob("train*"))


def _one_recording(work, bird, hidden=None):
    """A folder with the recording that has the most classes, and of those the most syllables."""

    def size(recording):
        labels = [segment.label for segment in read_segments(recording) if segment.label != UNKNOWN]
        return len(set(labels)), len(labels)

    recording = max(find_labelled([training_folder(bird)]), key=size)
    folder = work / "song" / f"{bird}-one-{hidden or 'whole'}"
    folder.mkdir(parents=True, exist_ok=True)
    # `train` sees through the link that the unlabelled splits hold this recording too.
    if not (link := folder / recording.audio.name).exists():
        link.symlink_to(recording.audio.resolve())
    copy = LabelledRecording(link, folder / recording.labels.name)
    write_segments(copy, _hide(read_segments(recording), hidden), replace_all=True)
    return folder


def _hide(segments, hidden):
    return [segment._replace(label=UNKNOWN) if segment.label == hidden else segment for segment in segments]


def _over_seeds(work, bird, name, labelled, folders, hidden=None):
    """The syllables of a hidden class are counted apart, as the share that got a label."""
    options = [word for folder in folders for word in ("--unlabelled", folder)]
    models = [
        trained(work, f"{bird}-one-{name}-{seed}", labelled, *options, "--seed", seed) for seed in SEEDS
    ]
    test = load(SONG / bird / "test")
    results = [label(load_model(model.path), test) for model in models]
    scores = [
        score_labels([(audio, _hide(truth, hidden)) for audio, truth in test], found) for found in results
    ]
    figures = {
        "syllable_error": round(statistics.mean(score.syllable_error for score in scores), 5),
        "edits": [score.edits for score in scores],
        "matching_error": round(statistics.mean(score.matching_error for score in scores), 5),
        "train_cpu_s": round(statistics.mean(model.cpu_s for model in models), 1),
    }
    if hidden:
        pairs = [
            pair
            for found in results
            for pair in score_labels(test, found).confusions
            if pair.reference == hidden
        ]
        named = sum(pair.count for pair in pairs if pair.predicted not in (None, UNKNOWN))
        figures["hidden_class_labelled"] = round(named / sum(pair.count for pair in pairs), 4)
    return figures
