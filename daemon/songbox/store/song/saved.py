"""What a finished recording says of itself, by its chunk, its name and its label file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.masks import StreamPosition, read_metadata
from songbox.song import SAMPLE_RATE
from songbox.store.database.passages import SLIP_S
from songbox.store.song import names
from songbox.store.song.header import read_shape

COMPARED_ONSETS = 20


class SavedRecording(NamedTuple):
    """`box` is as the file's name spells it. Without the chunk, `model` is empty and `start` is None."""

    start_time: float
    box: str
    name: str
    path: Path
    samples: int
    model: str
    start: StreamPosition | None
    channels: int = 1
    extra_channels: tuple[int, ...] = ()

    @property
    def end_time(self) -> float:
        return self.start_time + self.samples / SAMPLE_RATE


def read_recording(path: Path, bird: str) -> SavedRecording | None:
    """Returns None for a file that the daemon did not save for this bird. The chunk names a renamed one."""
    metadata = read_metadata(path)
    name = names.FINISHED_NAME.fullmatch(f"{metadata.name}{names.UNLABELLED}.wav" if metadata else path.name)
    if not name or name["bird"] != names.safe_name(bird) or (start_time := named_time(name)) is None:
        return None
    own = start_time, name["box"], name["name"], path
    if metadata:
        samples, channels = read_shape(path)
        return SavedRecording(
            *own, samples, metadata.model, metadata.start, channels, metadata.extra_channels
        )
    from songbox.recordings.audio import read_header  # Loading the readers would slow every export.

    rate, channels, seconds = read_header(path)
    if rate != SAMPLE_RATE:
        raise SongboxError(f"{path}: has been converted to {rate:g} Hz; put back the file as it was saved")
    return SavedRecording(*own, round(seconds * rate), "", None, channels)


def without_copies(recordings: Iterable[SavedRecording | None]) -> list[SavedRecording]:
    """Returns them in order of time. A copy that a user has made does not count twice."""
    found: dict[str, SavedRecording] = {}
    for recording in filter(None, recordings):
        if recording.name not in found or recording.path.name.startswith(recording.name):
            found[recording.name] = recording
    return sorted(found.values())


def named_time(name: re.Match[str]) -> float | None:
    try:
        return names.start_time_of(name) + 0.0005  # A name's time is rounded down to the millisecond.
    except ValueError:
        return None


def start_by_labels(audio: Path, live_onsets: Sequence[int], estimate: int) -> int | None:
    """The first sample of a recording without the chunk, if its label file shows that.

    The label file has the published syllables' onsets, counted from that sample.
    """
    from songbox.recordings.formats import in_seconds, merged, read_annotations

    votes: Counter[int] = Counter()
    compared, slip = live_onsets[:COMPARED_ONSETS], SLIP_S * SAMPLE_RATE
    if compared and (path := audio.with_suffix(".csv")).is_file():
        with suppress(SongboxError):  # It may have been edited in any way.
            rows = in_seconds(path, merged(read_annotations(path)), SAMPLE_RATE).rows
            onsets = [round(segment[0] * SAMPLE_RATE) for _, segment in rows]
            early = [onset for onset in onsets if onset < max(compared) - estimate + slip]
            starts = (live - onset for live in compared for onset in early)
            votes.update(start for start in starts if abs(start - estimate) < slip)
    # A steady trill also fits when it is shifted by a syllable.
    agreed = [start for start, count in votes.items() if 2 * count > len(compared)]
    return min(agreed, key=lambda start: abs(start - estimate), default=None)
