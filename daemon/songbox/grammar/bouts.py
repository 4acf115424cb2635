"""Groups syllables into bouts, live or afterwards. The counts and the analyses take a bout as a `Song`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, overload

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from songbox.events import SyllableEvent, TrialKind
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment, Syllable

MIN_SYLLABLES = 8
SILENCE_SAMPLES = 300 * SAMPLE_RATE // 1000
MAX_SYLLABLES = 5000  # This bounds memory when a noise never stops.
MIN_SONG_LIKE_SAMPLES = SAMPLE_RATE // 4
"""Without labels, song has this much sound. That is more than a call or a knock, but errs toward song."""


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
    """The places of the syllables that a playback covered."""

    @property
    def start_time(self) -> float:
        return (self.origin_time or 0.0) + self.onsets_s[0]


class SyllableRow(Struct, gc=False):
    """A syllable from a label file or the database, with the fields of its event that a song needs."""

    onset_sample: int
    offset_sample: int
    label: str
    onset_time: float
    offset_time: float
    trial: TrialKind | None = None
    masked: int = 0


AnySyllable = TypeVar("AnySyllable", Syllable, SyllableEvent, SyllableRow)


@overload
def is_bout_gap(offset_sample: int, onset_sample: int) -> bool: ...
@overload
def is_bout_gap(offset_sample: NDArray[Any], onset_sample: NDArray[Any]) -> NDArray[np.bool_]: ...
def is_bout_gap(offset_sample: Any, onset_sample: Any) -> Any:
    """Whether the silence from one sound's offset to the next one's onset is long enough to end a bout."""
    return onset_sample - offset_sample >= SILENCE_SAMPLES


class BoutFinder(Generic[AnySyllable]):
    """A bout is at least 8 recognised syllables, ended by 300 ms of silence. Shorter runs are not song."""

    def __init__(self) -> None:
        self.run: list[AnySyllable] = []

    def add(self, syllable: AnySyllable) -> list[AnySyllable] | None:
        """Returns the bout that ended before this syllable, if there is one."""
        bout = self.end() if len(self.run) >= MAX_SYLLABLES else self.silent_until(syllable.onset_sample)
        self.run.append(syllable)
        return bout

    def silent_until(self, sample: int) -> list[AnySyllable] | None:
        return self.end() if self.run and is_bout_gap(self.run[-1].offset_sample, sample) else None

    @property
    def is_singing(self) -> bool:
        """Whether the run so far will be a bout."""
        return len([syllable for syllable in self.run if syllable.label != UNKNOWN]) >= MIN_SYLLABLES

    def end(self) -> list[AnySyllable] | None:
        bout = self.run if self.is_singing else None
        self.run = []
        return bout


def split_bouts(syllables: Iterable[AnySyllable]) -> Iterator[list[AnySyllable]]:
    finder = BoutFinder[AnySyllable]()
    yield from filter(None, map(finder.add, syllables))
    if bout := finder.end():
        yield bout


def split_songs(
    segments: Iterable[Segment], origin_time: float | None = None, recording: str = ""
) -> list[Song]:
    """The songs in one unbroken recording."""
    rows = (
        SyllableRow(round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE), label, onset_s, offset_s)
        for onset_s, offset_s, label in segments
    )
    songs = map(song_of, split_bouts(rows))
    return [song._replace(origin_time=origin_time, recording=recording) for song in songs]


def song_of(bout: Sequence[SyllableEvent | SyllableRow]) -> Song:
    labels, onsets, offsets = zip(*[(s.label, s.onset_time, s.offset_time) for s in bout], strict=True)
    trials = [(place, syllable.trial) for place, syllable in enumerate(bout) if syllable.trial]
    masked = [place for place, syllable in enumerate(bout) if syllable.masked]
    return Song(labels, onsets, offsets, trials=trials or (), masked=masked or ())


def bout_fields(bout: Sequence[SyllableEvent]) -> dict[str, Any]:
    """The fields of a bout's event."""
    first, last, song = bout[0], bout[-1], song_of(bout)
    return {
        "labels": list(song.labels),
        "onset_sample": first.onset_sample,
        "offset_sample": last.offset_sample,
        "onset_time": first.onset_time,
        "offset_time": last.offset_time,
        "model": first.model,
        "masked_places": list(song.masked),
    }
