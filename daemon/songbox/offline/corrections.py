"""Turn a review of picked syllables into labels to train on.

What a person has checked is the truth. The model's own labels of the song around it are used only where the
model was sure, and was right about the most similar syllable that a person checked.
"""

import logging
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.errors import SongboxError
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.birds import check_names
from songbox.offline.score import Score
from songbox.recordings.folders import audio_under, find_labelled
from songbox.recordings.formats.rows import Annotation
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.masks import read_metadata
from songbox.recordings.matching import list_first
from songbox.recordings.reviewed import ORIGINALS, was_reviewed
from songbox.recordings.segments import read_with_confidences
from songbox.song import UNKNOWN, Segment
from songbox.store.models import MODELS_FOLDER
from songbox.store.song.names import FINISHED_NAME, SONG_FOLDER
from songbox.web.review.excerpts import Check, PickedSong, find_picked
from songbox.web.review.recording import Floats, sound_features
from songbox.web.review.similarity import pairwise_distances
from songbox.web.review.syllables import NOISE

log = logging.getLogger(__name__)

MIN_CONFIDENCE = 0.95
MAX_REVIEWS = 8
DAY_PATTERN = "????-??-??"


class CorrectedExcerpt(NamedTuple):
    recording: LabelledRecording
    model: str
    """The start of the hash of the model that labelled it."""
    checks: list[Check]
    check_sounds: Floats
    unchecked: list[Segment]
    """Those that the model doubted are `?`."""
    unchecked_sounds: Floats


class Comparison(NamedTuple):
    """The present model and a retrained one, on corrected song that the retraining had left out."""

    old: Score
    new: Score
    is_new_song: bool
    """The present model labelled this song itself, so it cannot have learnt from the corrections."""

    @property
    def is_worse(self) -> bool:
        """Whether the retrained model errs more, by more than chance."""
        return self.new.edits - self.old.edits > 2 * math.sqrt(self.old.edits + self.new.edits)


@dataclass(frozen=True)
class RelabelledRecording(LabelledRecording):
    """A recording with other segments than those in its label file."""

    segments: tuple[Segment, ...] = ()

    def read(self) -> Annotation:
        return Annotation(list(enumerate(self.segments, 1)))


def find_training_song(
    folders: Sequence[Path], channel: int | None, same_bird: bool, bad_inputs: BadInputHandler
) -> tuple[list[LabelledRecording], list[CorrectedExcerpt]]:
    """Where saved song has been reviewed with `--pick`, its excerpts stand for all that the daemon saved."""
    paths, reviews = list[Path](), dict[Path, PickedSong]()
    for folder in folders:
        if not (own := find_picked(folder)):
            paths.append(folder)
            continue
        reviews |= {song.folder.resolve(): song for song in own}
        recordings = list[Path]()
        with suppress(SongboxError):  # The daemon may have deleted all of the song by now.
            recordings = audio_under(folder)
        if not same_bird:
            check_names(recordings)
        paths += [audio for audio in recordings if not _is_saved_song(audio, own)]
        if edited := sorted(day.parent for day in folder.glob(f"{DAY_PATTERN}/{ORIGINALS}")):
            log.warning("only the picked syllables are used; to learn all of %s, give it too", edited[0])
    excerpts = read_corrections(sorted(reviews.values(), key=lambda song: song.folder.name), bad_inputs)
    if reviews and not excerpts:
        raise SongboxError(f"{list_first(folders)}: no picked syllable has been confirmed or corrected yet")
    return find_labelled(paths, channel, bad_inputs.report) if paths or not reviews else [], excerpts


def _is_saved_song(audio: Path, reviews: Sequence[PickedSong]) -> bool:
    """A recording that was renamed, to keep it from being deleted, still lies in its day's folder."""
    if FINISHED_NAME.fullmatch(audio.name):
        return True
    folders = (day := audio.parent), day.parent
    return day.match(DAY_PATTERN) and any(song.folder.parents[1] in folders for song in reviews)


def is_unreviewed(recording: LabelledRecording) -> bool:
    """Whether this is saved song, with the labels that the daemon gave it and no confirmation."""
    with suppress(SongboxError, OSError):  # The error is reported when the recording is checked.
        metadata = read_metadata(recording.audio)
        if metadata and metadata.labels_crc32 == zlib.crc32(recording.labels.read_bytes()):
            return not was_reviewed(recording.labels)
    return False


def labelling_model(excerpt: CorrectedExcerpt) -> Path | None:
    """The daemon's copy of the model that labelled the excerpt, if that still lies in `state_dir`."""
    # The song's folder may be a link to another disk, so the path as it was given is tried first.
    folders = [*excerpt.recording.audio.absolute().parents, *excerpt.recording.audio.resolve().parents]
    pattern = f"{MODELS_FOLDER}/{excerpt.model}*.songbox"
    return next(
        (path for own in folders if own.name == SONG_FOLDER for path in own.parent.glob(pattern)), None
    )


def read_corrections(reviews: Sequence[PickedSong], bad_inputs: BadInputHandler) -> list[CorrectedExcerpt]:
    """The excerpts in which a person has checked something, from the latest reviews that have any."""
    found: list[list[CorrectedExcerpt]] = []
    for song in reversed(reviews):
        excerpts = []
        for name in song.note.excerpts:
            with bad_inputs.catch():
                if song.recording(name).audio.exists() and (checks := song.checks(name)):
                    excerpts.append(_read_excerpt(song.recording(name), song.note.model, checks))
        found += [excerpts] if excerpts else []
        if len(found) == MAX_REVIEWS:
            break
    return [excerpt for excerpts in reversed(found) for excerpt in excerpts]


def _read_excerpt(recording: LabelledRecording, model: str, checks: list[Check]) -> CorrectedExcerpt:
    checked = [check.segment for check in checks]
    unchecked = [
        segment if (confidence or 0) >= MIN_CONFIDENCE else segment._replace(label=UNKNOWN)
        for segment, confidence in read_with_confidences(recording)
        if segment not in checked
    ]
    check_sounds, unchecked_sounds = (sound_features(recording, each) for each in (checked, unchecked))
    return CorrectedExcerpt(recording, model, checks, check_sounds, unchecked, unchecked_sounds)


def training_labels(excerpts: Sequence[CorrectedExcerpt]) -> list[RelabelledRecording]:
    """Each excerpt with its checked labels, the model's trusted ones, and `?` for the rest."""
    sounds, was_right = defaultdict(list), defaultdict(list)
    for excerpt in excerpts:
        for (segment, model_label), sound in zip(excerpt.checks, excerpt.check_sounds, strict=True):
            sounds[model_label].append(sound)
            was_right[model_label].append(segment.label == model_label)
    stacked = {label: np.array(rows) for label, rows in sounds.items()}

    def trusted(segment: Segment, sound: Floats) -> Segment:
        label = segment.label
        if (
            label in stacked
            and not was_right[label][pairwise_distances(stacked[label], sound[None]).argmin()]
        ):
            return segment._replace(label=UNKNOWN)
        return segment

    recordings = []
    for each in excerpts:
        checked = [check.segment for check in each.checks if check.segment.label != NOISE]
        segments = sorted([*checked, *map(trusted, each.unchecked, each.unchecked_sounds)])
        recordings.append(
            RelabelledRecording(each.recording.audio, each.recording.labels, segments=(*segments,))
        )
    return recordings
