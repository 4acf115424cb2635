"""Tell a folder of several birds from one bird's folder of days."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from songbox.errors import SongboxError
from songbox.offline.bad_inputs import BadInputHandler
from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.folders import is_hidden
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.matching import list_first
from songbox.recordings.notices import file_errors
from songbox.recordings.segments import read_segments
from songbox.song import UNKNOWN
from songbox.store.song.names import NAME
from songbox.web.review.recording import Floats, sound_features

DISCOVERED = ".songbox-discovered"
"""`discover --birds` puts this file in a bird's folder when it has finished that bird."""
MAX_FOLDERS, MAX_RECORDINGS, MAX_EXAMPLES = 20, 50, 12
MIN_EXAMPLES = MIN_CLASSES = 3
_ADVICE = (
    "For a folder with a subfolder for each bird, add --birds. If it is all one bird's song, add --same-bird"
)


def bird_folders(folder: Path, bad_inputs: BadInputHandler, out: Path | None = None) -> dict[str, Path]:
    """Map the name of each bird to its subfolder. `out` may lie among them."""
    with file_errors(folder):
        entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name))
    birds = {e.name: e for e in entries if e.is_dir() and not (out and e.resolve() == out.resolve())}
    if not birds:
        raise SongboxError(f"{folder}: has no subfolders, and --birds needs one for each bird")
    if all(re.fullmatch(r"\d{4}-\d\d-\d\d", name) for name in birds):
        raise SongboxError(f"{folder}: its subfolders are days, not birds; leave out --birds")
    if loose := [entry for entry in entries if entry.suffix.lower() in AUDIO_SUFFIXES]:
        bad_inputs.report(SongboxError(f"{list_first(loose, 3)}: not in any bird's subfolder"))
    return birds


def check_names(recordings: Iterable[Path]) -> None:
    """Refuse recordings that the daemon has named after different birds."""
    birds = {name["bird"]: audio for audio in recordings if (name := re.match(NAME, audio.name))}
    if len(birds) > 1:
        one, other, *_ = birds.values()
        raise SongboxError(f"{one} and {other}: are named after different birds. {_ADVICE}")


def check_one_bird(recordings: Sequence[LabelledRecording]) -> None:
    """Refuse recordings of several birds, as far as their names, folders and sounds show it."""
    check_names(recording.audio for recording in recordings)
    folders = defaultdict(list)
    for recording in recordings:
        folders[recording.audio.parent].append(recording)
    around = {parent for folder in folders for parent in (folder, *folder.parents)}
    if len(birds := sorted(folder for folder in around if (folder / DISCOVERED).exists())) > 1:
        raise SongboxError(f"{birds[0]} and {birds[1]}: were discovered as different birds. {_ADVICE}")
    if len(folders) < 2:
        return
    places = np.unique(np.linspace(0, len(folders) - 1, MAX_FOLDERS).round().astype(int))
    sounds = {folder: _class_sounds(folders[folder]) for folder in (list(folders)[n] for n in places)}
    fullest = max(sounds, key=lambda folder: len(sounds[folder]))
    for folder, own in sounds.items():
        if len(own) >= MIN_CLASSES and _agreement(own, sounds[fullest]) < 0.5:
            raise SongboxError(
                f"{fullest} and {folder}: seem to hold different birds, because most labels do not stand for "
                f"the same sound in both. {_ADVICE}"
            )


def _class_sounds(recordings: list[LabelledRecording]) -> dict[str, Floats]:
    """The median sound of the first examples of each class."""
    features, seen = defaultdict(list), Counter[str]()
    for source in recordings[:MAX_RECORDINGS]:
        with suppress(SongboxError):  # The error is reported when the recording is checked.
            examples = []
            for segment in read_segments(source):
                seen[segment.label] += 1
                if segment.label != UNKNOWN and seen[segment.label] <= MAX_EXAMPLES:
                    examples.append(segment)
            for example, sound in zip(examples, sound_features(source, examples), strict=True):
                features[example.label].append(sound)
    return {label: np.median(rows, axis=0) for label, rows in features.items() if len(rows) >= MIN_EXAMPLES}


def _agreement(one: dict[str, Floats], other: dict[str, Floats]) -> float:
    """The share of the classes that sound most like the class of the same name in `other`."""
    shared = [label for label in one if label in other]
    if len(shared) < MIN_CLASSES:
        return len(shared) / len(one)
    # Another microphone or box changes all classes alike.
    change = np.median([one[label] - other[label] for label in shared], axis=0)

    def nearest(sound: Floats) -> str:
        return min(other, key=lambda label: np.square(sound - change - other[label]).sum())

    # One day may lack some classes, but two birds that were discovered together share only a few.
    return sum(nearest(one[label]) == label for label in shared) / max(len(shared), 2 / 3 * len(one))
