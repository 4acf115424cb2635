"""Saves an edit into all of its label files or none, and never over a version that has not been read.

Few formats could say which labels a person has confirmed, so a hidden file beside each label file does.
It lists whole segments, so a confirmation ends if another program changes its syllable.
"""

import os
import shutil
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from itertools import pairwise, repeat, starmap
from pathlib import Path

import msgspec

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import overlaps
from songbox.recordings.reviewed import ORIGINALS, confirmations_path
from songbox.recordings.segments import read_with_confidences, render_segments
from songbox.song import Segment
from songbox.support.atomic import atomic_write
from songbox.web.review.recording import Recording
from songbox.web.review.syllables import NOISE, ItemChange, ReviewItem, SyllableIndex

_WRITER_THREADS = 32
_ROUNDING_S = 0.0002  # A label file may count in samples.

Confirmations = dict[str, list[Segment]]
"""Segments in time order. The key is the recording's name in a label file for many, and otherwise ""."""
FileVersion = tuple[int, int, int] | None


class LabelFile:
    """A label file and its confirmations, until another program changes them. `original` is its copy."""

    def __init__(self, path: Path, index: SyllableIndex) -> None:
        self.path, self._index = path, index
        self.confirmations_path = confirmations_path(path)
        self.recordings: dict[int, Recording] = {}
        self.versions = {each: _version_of(each) for each in (path, self.confirmations_path)}
        self.original: Path | None = None

    @property
    def changed_on_disk(self) -> bool:
        return any(_version_of(path) != version for path, version in self.versions.items())

    @cached_property
    def confirmations(self) -> Confirmations:
        path = self.confirmations_path
        try:
            return msgspec.json.decode(path.read_bytes(), type=Confirmations)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise SongboxError(f"{path}: cannot be read ({error.strerror})") from error
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise SongboxError(
                f"{path}: is damaged ({error}); delete it, which loses the confirmations but no labels"
            ) from error

    def load(self, number: int, recording: Recording) -> None:
        """Adds one recording's syllables to the index."""
        confirmed, new_id = self.confirmations.get(recording.source.entry or "", []), self._index.new_id
        self._index.apply(
            ItemChange(None, ReviewItem(new_id(), number, *segment, confidence, is_among(segment, confirmed)))
            for segment, confidence in read_with_confidences(recording.source)
        )
        self.recordings[number] = recording

    def contents_after(self, changes: list[ItemChange]) -> bytes | None:
        """Returns None if only confirmations change."""
        if all(before and after and before.segment == after.segment for before, after in changes):
            return None
        segments = {}
        for recording, syllables in self._syllables_after(changes):
            segments[recording.source] = sorted(each.segment for each in syllables)
            if any(starmap(overlaps, pairwise(segments[recording.source]))):
                raise SongboxError(f"Two syllables of {recording.name} would overlap.")
        # Renaming is the only edit that keeps the confidences of the syllables that it changes.
        renaming = any(after and after.confidence is not None for _, after in changes)
        return render_segments(segments, keep=True, renaming=renaming)

    def confirmations_after(self, changes: list[ItemChange]) -> Confirmations:
        """Leaves out the recordings whose confirmations stay the same."""
        relevant = [change for change in changes if any(each and each.confirmed for each in change)]
        return {
            recording.source.entry or "": sorted(each.segment for each in syllables if each.confirmed)
            for recording, syllables in self._syllables_after(relevant)
        }

    def _syllables_after(self, changes: list[ItemChange]) -> Iterator[tuple[Recording, list[ReviewItem]]]:
        edited: defaultdict[int, dict[int, ReviewItem | None]] = defaultdict(dict)
        for change in changes:
            edited[change.syllable.recording][change.syllable.id] = change.after
        for number, changed in edited.items():
            syllables = (self._index.by_recording[number] | changed).values()
            yield self.recordings[number], [each for each in syllables if each and each.label != NOISE]


def save(changes: dict[LabelFile, list[ItemChange]], contents: dict[LabelFile, bytes | None]) -> None:
    """No file is replaced until all the new versions, and copies of the originals, are on the disk."""
    confirmed = {file: file.confirmations_after(own) for file, own in changes.items()}
    writes = []
    for file, labels in contents.items():
        if confirmed[file]:
            data = msgspec.json.encode(file.confirmations | confirmed[file])
            writes.append((file, file.confirmations_path, data))
        if labels is not None:
            writes.append((file, file.path, labels))
    when = time.strftime("%Y-%m-%d_%H-%M-%S")
    with ExitStack() as replacements:
        # A symbolic link is resolved, or it would be replaced by a file.
        partials = [replacements.enter_context(atomic_write(path.resolve())) for _, path, _ in writes]
        # A disk syncs many files at once in about the time that it needs for one.
        with ThreadPoolExecutor(_WRITER_THREADS) as pool:
            versions = list(pool.map(_prepare, repeat(when), partials, *zip(*writes, strict=True)))
        for file in changes:
            if file.changed_on_disk:
                raise SongboxError(f"{file.path}: another program has just changed it.")
    for (file, path, _), version in zip(writes, versions, strict=True):
        file.versions[path] = version
        file.confirmations.update(confirmed[file])


def is_among(segment: Segment, confirmed: list[Segment]) -> bool:
    first = bisect_left(confirmed, (segment.onset_s - _ROUNDING_S,))
    if first == len(confirmed):
        return False
    onset_s, offset_s, label = confirmed[first]
    error_s = max(abs(onset_s - segment.onset_s), abs(offset_s - segment.offset_s))
    return label == segment.label and error_s <= _ROUNDING_S


def _prepare(when: str, partial: Path, file: LabelFile, path: Path, data: bytes) -> FileVersion:
    try:
        if path != file.path:
            path.parent.mkdir(exist_ok=True)
        elif not os.access(path, os.W_OK):  # Replacing the file would need only a writable folder.
            raise SongboxError(f"{path}: is read-only.")
        else:
            file.original = file.original or _copy_original(path, when)
        _write(partial, data, mode_from=file.path)
    except OSError as error:
        raise SongboxError(f"{path}: cannot be saved ({error.strerror}).") from error
    return _version_of(partial)


def _copy_original(path: Path, when: str) -> Path:
    while (copy := path.parent / ORIGINALS / when / path.name).exists():
        when += "+"
    copy.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(copy) as partial:
        _write(partial, path.read_bytes(), mode_from=path)
    return copy


def _write(path: Path, data: bytes, mode_from: Path) -> None:
    with path.open("wb") as file:
        shutil.copymode(mode_from, path)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # Otherwise a power cut could leave an empty file.


def _version_of(path: Path) -> FileVersion:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
