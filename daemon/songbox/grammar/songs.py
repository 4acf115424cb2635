"""A song as the analyses see it, and the cutting of labelled sound into songs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from songbox.events import TrialKind
from songbox.grammar.bouts import MAX_SYLLABLES, MIN_SYLLABLES, SILENCE_SAMPLES, Bout, masked_places
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment


class Song(NamedTuple):
    """One bout. Times are seconds from `origin_time`, which is None where no clock time is known."""

    labels: Sequence[str]
    onsets_s: Sequence[float]
    offsets_s: Sequence[float]
    origin_time: float | None = 0.0
    recording: str = ""
    trials: Sequence[tuple[int, TrialKind]] = ()
    """The places of the syllables that triggered a target."""
    masked: Sequence[int] = ()
    """The places of those that a playback covered."""

    @property
    def start_time(self) -> float:
        return (self.origin_time or 0.0) + self.onsets_s[0]


class Run(NamedTuple):
    """Repeats of one label."""

    first: int
    length: int
    label: str


def song_of(bout: Bout) -> Song:
    labels, onsets, offsets = zip(*((s.label, s.onset_time, s.offset_time) for s in bout), strict=True)
    return Song(labels, onsets, offsets, masked=masked_places(bout))


def split_songs(
    segments: Sequence[Segment], origin_time: float | None = None, recording: str = ""
) -> list[Song]:
    """The songs in one unbroken stretch of sound."""
    samples = ((round(onset * SAMPLE_RATE), round(offset * SAMPLE_RATE)) for onset, offset, _ in segments)
    songs = []
    for span in song_spans([label for _, _, label in segments], samples):
        onsets, offsets, labels = zip(*segments[span], strict=True)
        songs.append(Song(labels, onsets, offsets, origin_time, recording))
    return songs


def song_spans(labels: Sequence[str], samples: Iterable[tuple[int, int]]) -> Iterator[slice]:
    """Where the songs lie among syllables with these onset and offset samples, by the daemon's rule."""
    cuts, last_offset = [0], 0
    for index, (onset, offset) in enumerate(samples):
        if index and (onset - last_offset >= SILENCE_SAMPLES or index - cuts[-1] >= MAX_SYLLABLES):
            cuts.append(index)
        last_offset = offset
    for first, end in zip(cuts, [*cuts[1:], len(labels)], strict=True):
        if end - first - labels[first:end].count(UNKNOWN) >= MIN_SYLLABLES:
            yield slice(first, end)


def runs_of(labels: Sequence[str]) -> Iterator[Run]:
    first = 0
    for index, label in enumerate(labels, 1):
        if index == len(labels) or labels[index] != label:
            yield Run(first, index - first, label)
            first = index
