"""Keeps the picked syllables, each in an excerpt of its song, in a hidden folder within the saved song.

The daemon neither changes nor deletes anything there, and no analysis counts that song twice. Each review
gets a folder, which holds ordinary recordings and label files, and a note of what the model had said.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
import soundfile

from songbox.errors import SongboxError
from songbox.recordings.audio import read_stretch
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.labels import write_labels
from songbox.recordings.matching import ErrorReporter
from songbox.recordings.notices import file_errors
from songbox.recordings.segments import read_segments, read_with_confidences
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment, Syllable
from songbox.store.song.names import LABELLED
from songbox.support.atomic import atomic_write
from songbox.web.review.label_files import LabelFile, is_among
from songbox.web.review.picking import Candidate, latest_song, pick, read_candidates
from songbox.web.review.syllables import NOISE, SyllableIndex, overlap

REVIEWED = ".songbox-reviewed"
NOTE_NAME = ".picked.json"
MARGIN_S = 1.0
RECENT_DAYS = 3


class PickedExcerpt(msgspec.Struct):
    source: str
    """The name of the recording that it was cut from."""
    start_s: float
    end_s: float
    rows: list[Segment]
    """The model's labels, timed from the start of the excerpt."""
    picked: list[Segment]


class Note(msgspec.Struct):
    model: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{8}$")]
    """The start of the hash of the model that gave the labels."""
    excerpts: dict[str, PickedExcerpt]
    """The key is the name of the audio file."""


class Check(NamedTuple):
    """A sound that a person has confirmed or corrected. The label of one that is not song is NOISE."""

    segment: Segment
    model_label: str


class PickedSong(NamedTuple):
    """The excerpts of one review."""

    folder: Path
    note: Note

    def recording(self, name: str) -> LabelledRecording:
        return LabelledRecording(audio := self.folder / name, audio.with_suffix(".csv"))

    def checks(self, name: str) -> list[Check]:
        """What a person has confirmed, changed, added or removed in one excerpt."""
        recording, before = self.recording(name), self.note.excerpts[name].rows
        now = read_segments(recording)
        confirmed = LabelFile(recording.labels, SyllableIndex()).confirmations.get("", [])
        checks = [
            Check(segment, next((old.label for old in before if overlap(old, segment)), UNKNOWN))
            for segment in now
            if is_among(segment, confirmed) or not is_among(segment, before)
        ]
        changed = (old for old in before if not is_among(old, now))
        removed = (old for old in changed if not any(overlap(old, segment) for segment in now))
        return sorted([*checks, *(Check(old._replace(label=NOISE), old.label) for old in removed)])

    def is_finished(self) -> bool:
        for name, excerpt in self.note.excerpts.items():
            checks = self.checks(name) if self.recording(name).audio.exists() else None
            if checks is not None and not all(
                any(overlap(picked, check.segment) for check in checks) for picked in excerpt.picked
            ):
                return False
        return True


def find_picked(folder: Path) -> list[PickedSong]:
    """The reviews of the saved song in or under a folder, the oldest first."""
    found = []
    for path in sorted(folder.glob(f"**/{REVIEWED}/*/{NOTE_NAME}"), key=lambda path: path.parent.name):
        try:
            with file_errors(path):
                found.append(PickedSong(path.parent, msgspec.json.decode(path.read_bytes(), type=Note)))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SongboxError(f"{path}: is damaged ({error}); move its folder away") from error
    return found


def was_reviewed_lately(folder: Path) -> bool:
    """Whether a list from the present model was picked in the last days, and has all its answers."""
    since = time.strftime("%Y-%m-%d", time.localtime(time.time() - RECENT_DAYS * 86_400))
    with suppress(SongboxError):  # The error is reported when the bird is opened.
        for song in find_picked(folder)[-1:]:
            is_recent = song.folder.name >= since and song.note.model == latest_song(folder)[0]
            return is_recent and song.is_finished()
    return False


def open_picked(folder: Path, count: int, report: ErrorReporter) -> PickedSong:
    """Go on with the latest review if it is unfinished and the model is the same, or else pick anew."""
    (model, recordings), earlier = latest_song(folder), find_picked(folder)
    if earlier and earlier[-1].note.model == model and not earlier[-1].is_finished():
        return earlier[-1]
    taken = defaultdict(list)
    for excerpt in (excerpt for song in earlier for excerpt in song.note.excerpts.values()):
        taken[excerpt.source].append((excerpt.start_s - MARGIN_S, excerpt.end_s + MARGIN_S))
    rng = np.random.default_rng(0)
    if not (picked := pick(read_candidates(recordings, taken, report, rng), count, rng)):
        raise SongboxError(f"{folder}: has no syllables that are still to be reviewed")
    return write_excerpts(folder, model, picked)


def write_excerpts(folder: Path, model: str, picked: list[Candidate]) -> PickedSong:
    home = folder / REVIEWED / time.strftime("%Y-%m-%d_%H-%M-%S")
    while home.exists():
        home = home.with_name(f"{home.name}+")
    song = PickedSong(home, Note(model, {}))
    with file_errors(home):
        home.mkdir(parents=True)
        for audio, own in groupby(sorted(picked), lambda candidate: candidate.audio):
            rows = read_with_confidences(LabelledRecording(audio, audio.with_suffix(".csv")))
            for segments in _groups([candidate.segment for candidate in own]):
                _write_excerpt(song, audio, rows, segments)
        with atomic_write(home / NOTE_NAME) as partial:  # It comes last, so a folder that has it is whole.
            partial.write_bytes(msgspec.json.encode(song.note))
    return song


def _groups(segments: list[Segment]) -> Iterator[list[Segment]]:
    """Syllables that lie close together share an excerpt, so that no sound is in two."""
    group = segments[:1]
    for segment in segments[1:]:
        if segment.onset_s - group[-1].offset_s > 2 * MARGIN_S:
            yield group
            group = []
        group.append(segment)
    yield group


def _write_excerpt(
    song: PickedSong, audio: Path, rows: list[tuple[Segment, float | None]], picked: list[Segment]
) -> None:
    start_s = round(max(picked[0].onset_s - MARGIN_S, 0), 3)
    sound = read_stretch(audio, start_s, picked[-1].offset_s + MARGIN_S)
    syllables, picked_places = list[Syllable](), []
    for segment, confidence in rows:
        onset, offset = (round((time_s - start_s) * SAMPLE_RATE) for time_s in segment[:2])
        if segment in picked:
            picked_places.append(len(syllables))
        if onset >= 0 and offset <= len(sound):
            syllables.append(
                Syllable(onset, offset, segment.label, 1.0 if confidence is None else confidence)
            )
        elif min(offset, len(sound)) - max(onset, 0) > SAMPLE_RATE // 500:  # The excerpt's edge cuts it.
            syllables.append(Syllable(max(onset, 0), min(offset, len(sound)), UNKNOWN, 0.0))
    name = f"{audio.name.rpartition(LABELLED)[0]}_from-{start_s:07.3f}s.wav"
    recording = song.recording(name)
    with recording.audio.open("wb") as file:
        soundfile.write(file, np.rint(sound * 32768).clip(-32768, 32767).astype("i2"), SAMPLE_RATE)
    write_labels(recording.labels, syllables)
    written, end_s = read_segments(recording), start_s + len(sound) / SAMPLE_RATE
    song.note.excerpts[name] = PickedExcerpt(
        audio.name, start_s, end_s, written, [written[n] for n in picked_places]
    )
