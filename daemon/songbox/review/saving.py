"""Put edits into label files: all of the files or none, and never over a version that we have not read."""

import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from songbox.atomic import atomic_write
from songbox.errors import SongboxError
from songbox.recordings.formats.rows import in_order
from songbox.recordings.segments import check_label, write_segments
from songbox.review.marks import NOISE, Change, Mark, Marks, as_sung
from songbox.review.one_pass import NewLabel, relabeller
from songbox.review.sound import Recording
from songbox.song import Segment

ORIGINALS = ".songbox-originals"  # hidden, so that no command takes the copies for labels

Stamp = tuple[int, int, int] | None


@dataclass(eq=False)
class LabelFile:
    path: Path
    recordings: dict[int, Recording] = field(default_factory=dict)
    stamp: Stamp = None
    """Of the version that the marks stand for."""
    original: Path | None = None
    """Where the version that we read has been kept."""

    @property
    def changed_on_disk(self) -> bool:
        return stamp_of(self.path) != self.stamp


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def render(file: LabelFile, marks: Marks, changes: Sequence[Change]) -> bytes:
    """What the file would hold after changes that have not been applied to `marks`."""
    for label in {change.mark.label for change in changes} - {NOISE}:
        check_label(file.path, label)
    by_recording: defaultdict[int, dict[int, Change]] = defaultdict(dict)
    for change in changes:
        by_recording[change.mark.recording][change.mark.id] = change
    only_labels = all(change.after and not change.takes_room for change in changes)
    if only_labels and (relabel := relabeller(file.path)):
        wanted = {
            file.recordings[index].source.entry: {
                place: NewLabel(own[mark.id].mark.label, own[mark.id].mark.confidence is not None)
                for place, mark in enumerate(_in_file(marks.of_recording(index)))
                if mark.id in own
            }
            for index, own in by_recording.items()
        }
        return relabel(file.path, wanted)

    with tempfile.TemporaryDirectory() as folder:
        draft = Path(shutil.copyfile(file.path, Path(folder, file.path.name)))
        for index, own in by_recording.items():
            kept = [mark for mark in marks.of_recording(index) if mark.id not in own]
            edited = _in_file(as_sung([*kept, *(change.after for change in own.values() if change.after)]))
            segments = [Segment(mark.onset_s, mark.offset_s, mark.label) for mark in edited]
            _check_room(file.recordings[index], segments)
            try:
                write_segments(replace(file.recordings[index].source, labels=draft), segments)
            except SongboxError as error:
                raise SongboxError(str(error).replace(str(draft), str(file.path))) from error
        return draft.read_bytes()


def commit(contents: Mapping[LabelFile, bytes]) -> None:
    """No file is replaced until all the new ones are on the disk, and their originals are kept."""
    stamps = {}
    when = time.strftime("%Y-%m-%d_%H-%M-%S")
    with ExitStack() as replacements:
        for file, data in contents.items():
            try:
                if not (os.access(file.path, os.W_OK) and file.path.stat().st_mode & 0o222):
                    raise SongboxError(f"{file.path}: is read-only.")
                file.original = file.original or _keep_original(file.path, when)
                # Through a link, which would otherwise become a file of its own.
                partial = replacements.enter_context(atomic_write(file.path.resolve()))
                _write(partial, data)
                shutil.copymode(file.path, partial)
            except OSError as error:
                raise SongboxError(f"{file.path}: cannot be saved ({error.strerror}).") from error
            stamps[file] = stamp_of(partial)
        for file in contents:
            if file.changed_on_disk:
                raise SongboxError(f"{file.path}: another program has just changed it.")
    for file, stamp in stamps.items():
        file.stamp = stamp


def _in_file(marks: list[Mark]) -> list[Mark]:
    return [mark for mark in marks if mark.label != NOISE]


def _check_room(recording: Recording, segments: list[Segment]) -> None:
    try:
        in_order(recording.source.labels, enumerate(segments))
    except SongboxError as error:
        raise SongboxError(f"That would make two syllables of {recording.name} overlap.") from error


def _keep_original(path: Path, when: str) -> Path:
    copy = path.parent / ORIGINALS / when / path.name
    while copy.exists():
        copy = copy.parent.with_name(f"{copy.parent.name}+") / path.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(copy) as partial:
        _write(partial, path.read_bytes())
        shutil.copystat(path, partial)
    return copy


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the name on an empty file
