"""Picks the syllables of a bird's saved song whose labels would teach its model most.

Those are the ones that the model doubted, but a hundred doubts of one kind teach little more than one does.
So the syllables are picked one by one, each to stand for as much of the remaining doubt as it can.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recordings.folders import audio_under
from songbox.recordings.formats.rows import Span
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.masks import read_masks
from songbox.recordings.matching import ErrorReporter
from songbox.recordings.segments import read_with_confidences
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox.store.song.names import FINISHED_NAME, LABELLED
from songbox.web.review.recording import Floats, sound_features
from songbox.web.review.similarity import pairwise_distances

LATEST_DAYS = 7
MAX_RECORDINGS = 300
CANDIDATES = 2000
LEAST_DOUBT = 0.01  # A model can also be sure and wrong.
MAX_UNKNOWN_SHARE = 0.5
SONG_GAP_S = 0.15
LIKENESS_WIDTH = 0.7  # As a share of the usual distance between two syllables of one class.
LENGTHS_S = (0.015, 0.5)  # Any other `?` is not one syllable.


class Candidate(NamedTuple):
    audio: Path
    segment: Segment
    doubt: float


def latest_song(folder: Path) -> tuple[str, list[Path]]:
    """The start of the hash of the model that labelled the newest song, and its recordings of the last days.

    What an earlier model doubted may have been learnt since.
    """
    # Listing months of song would take longer than all the rest.
    days = (
        day for day in sorted(folder.glob("????-??-??"), reverse=True) if any(day.glob(f"*{LABELLED}*.wav"))
    )
    places = list(islice(days, LATEST_DAYS)) or [folder]
    names = {audio: FINISHED_NAME.fullmatch(audio.name) for place in places for audio in audio_under(place)}
    rows = sorted(
        (name["start"], name["labelled"].removeprefix(LABELLED), name["bird"], audio)
        for audio, name in names.items()
        if name and name["labelled"]
    )
    if not rows:
        raise SongboxError(
            f"{folder}: holds no song that the daemon has saved and labelled; give --pick a bird's folder in "
            "`state_dir`, such as state/song/red12"
        )
    if len({bird for _, _, bird, _ in rows}) > 1:
        raise SongboxError(
            f"{folder}: holds the song of several birds; add --birds, or give one bird's folder"
        )
    model = rows[-1][1]
    return model, [audio for _, own, _, audio in rows if own == model]


def read_candidates(
    recordings: list[Path], taken: Mapping[str, list[Span]], report: ErrorReporter, rng: np.random.Generator
) -> list[Candidate]:
    """The syllables of a sample of the recordings, apart from the masked ones and the `taken` stretches."""
    candidates = []
    for number in sorted(rng.permutation(len(recordings))[:MAX_RECORDINGS]):
        audio = recordings[number]
        try:
            rows = read_with_confidences(LabelledRecording(audio, audio.with_suffix(".csv")))
            masks = [(mask.onset / SAMPLE_RATE, mask.offset / SAMPLE_RATE) for mask in read_masks(audio)[0]]
        except SongboxError as error:
            if audio.exists():  # Otherwise the daemon has just deleted or renamed it.
                report(error)
            continue
        spans = [*masks, *taken.get(audio.name, ())]
        for segment, doubt in _doubts(rows):
            if not any(start_s < segment.offset_s and segment.onset_s < end_s for start_s, end_s in spans):
                candidates.append(Candidate(audio, segment, doubt))
    return candidates


def _doubts(rows: list[tuple[Segment, float | None]]) -> Iterator[tuple[Segment, float]]:
    """Roughly the chance that each label is wrong. A `?` is a syllable if it lies in song, and else noise."""
    for number, (segment, confidence) in enumerate(rows):
        onset_s, offset_s, label = segment
        if label != UNKNOWN:
            yield segment, LEAST_DOUBT + (0 if confidence is None else 1 - min(max(confidence, 0), 1))
        elif onset_s > 0 and LENGTHS_S[0] < offset_s - onset_s < LENGTHS_S[1]:
            near = (row for row, _ in rows[max(number - 2, 0) : number + 3] if row.label != UNKNOWN)
            in_song = any(max(row.onset_s - offset_s, onset_s - row.offset_s) < SONG_GAP_S for row in near)
            yield segment, 1.0 if in_song else LEAST_DOUBT


def pick(candidates: list[Candidate], count: int, rng: np.random.Generator) -> list[Candidate]:
    """Every class first gets a typical syllable, which shows whether the model's sure labels can be used."""
    classes = defaultdict(list)
    for candidate, sound in _measured(_sample(candidates, rng)):
        classes[candidate.segment.label].append((candidate, sound))
    sounds = {label: np.array([sound for _, sound in members]) for label, members in classes.items()}
    apart = {label: pairwise_distances(own, own) for label, own in sounds.items()}
    width = LIKENESS_WIDTH * float(np.median([float(np.median(own)) for own in apart.values()] or [0])) + 1
    covers = {label: _Cover([each for each, _ in classes[label]], apart[label] / width) for label in classes}
    picked: list[Candidate] = []
    while covers and len(picked) < count:
        label = max(covers, key=lambda label: (not covers[label].count, covers[label].gains.max()))
        picked.append((cover := covers[label]).take_best())
        if cover.count == len(classes[label]) or (
            label == UNKNOWN and cover.count >= MAX_UNKNOWN_SHARE * count
        ):
            del covers[label]
    return picked


class _Cover:
    """Greedy facility location in one class. A syllable stands for others as far as they sound like it."""

    def __init__(self, candidates: list[Candidate], distances: Floats) -> None:
        self._candidates = candidates
        doubts = np.array([candidate.doubt for candidate in candidates], np.float32)
        likeness, sureness = np.exp(-np.square(distances)), np.maximum(1 - doubts, 0)
        self._left = likeness * doubts  # A row has the doubts that its syllable covers.
        self._most_typical = int((likeness @ sureness * sureness).argmax())
        self._is_taken = np.zeros(len(candidates), bool)
        self.count = 0
        self.gains: NDArray[np.float32] = self._left.sum(axis=1)

    def take_best(self) -> Candidate:
        best = int(self.gains.argmax()) if self.count else self._most_typical
        self._is_taken[best], self.count = True, self.count + 1
        self._left = np.maximum(self._left - self._left[best], 0)
        self.gains = np.where(self._is_taken, -1, self._left.sum(axis=1))
        return self._candidates[best]


def _sample(candidates: list[Candidate], rng: np.random.Generator) -> list[Candidate]:
    """As many as there is time to measure: one of each class, and the others drawn by their doubt."""
    order = np.argsort(rng.exponential(size=len(candidates)) / [candidate.doubt for candidate in candidates])
    firsts = {candidates[number].segment.label: number for number in order[::-1]}
    return sorted(candidates[number] for number in {*firsts.values(), *order[:CANDIDATES]})


def _measured(candidates: list[Candidate]) -> Iterator[tuple[Candidate, Floats]]:
    for audio, group in groupby(candidates, lambda candidate: candidate.audio):
        own = list(group)
        with suppress(SongboxError):  # Its header was readable, and the other recordings are enough.
            sounds = sound_features(LabelledRecording(audio, audio), [each.segment for each in own])
            yield from zip(own, sounds, strict=True)
