"""Put edits into label files: all of the files or none, and never over a version that we have not read."""

import os
import shutil
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import msgspec

from songbox.errors import SongboxError
from songbox.support.atomic import atomic_write
from songbox.web.review import confirmations
from songbox.web.review.confirmations import Confirmations

ORIGINALS = ".songbox-originals"  # hidden, so that no command takes the copies for labels
_WRITERS = 32

Stamp = tuple[int, int, int] | None


@dataclass(eq=False)
class LabelFile:
    path: Path
    recordings: list[int] = field(default_factory=list)
    stamps: dict[Path, Stamp] = field(default_factory=dict)
    """Of the versions that the marks stand for: this file's, and that of its confirmations."""
    confirmed: Confirmations | None = None
    """None until they are read."""
    original: Path | None = None
    """Where the version that we read has been kept."""

    def __post_init__(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        """Call this before reading the file again."""
        self.stamps = {path: stamp_of(path) for path in (self.path, confirmations.path_for(self.path))}
        self.confirmed = self.original = None

    def read_confirmed(self) -> Confirmations:
        if self.confirmed is None:
            self.confirmed = confirmations.read(self.path)
        return self.confirmed

    @property
    def changed_on_disk(self) -> bool:
        return any(stamp_of(path) != stamp for path, stamp in self.stamps.items())


class Update(NamedTuple):
    labels: bytes | None
    """The whole label file, if that changes."""
    confirmed: Confirmations
    """Of the recordings in which they change."""


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def commit(updates: Mapping[LabelFile, Update]) -> None:
    """No file is replaced until all the new ones are on the disk, and their originals are kept."""
    writes = []
    for file, (labels, confirmed) in updates.items():
        if confirmed:
            data = msgspec.json.encode(file.read_confirmed() | confirmed)
            writes.append((file, confirmations.path_for(file.path), data))
        if labels is not None:
            writes.append((file, file.path, labels))
    when = time.strftime("%Y-%m-%d_%H-%M-%S")
    with ExitStack() as replacements:
        # Through a link, which would otherwise become a file of its own.
        partials = [replacements.enter_context(atomic_write(path.resolve())) for _, path, _ in writes]
        # Side by side, since a disk makes many files safe in the time that it takes for one.
        with ThreadPoolExecutor(_WRITERS) as pool:
            stamps = list(pool.map(_prepare, repeat(when), partials, *zip(*writes, strict=True)))
        for file in updates:
            if file.changed_on_disk:
                raise SongboxError(f"{file.path}: another program has just changed it.")
    for (file, path, _), stamp in zip(writes, stamps, strict=True):
        file.stamps[path] = stamp
    for file, update in updates.items():
        file.read_confirmed().update(update.confirmed)


def _prepare(when: str, partial: Path, file: LabelFile, path: Path, data: bytes) -> Stamp:
    try:
        if path != file.path:
            path.parent.mkdir(exist_ok=True)
        elif not os.access(path, os.W_OK):  # replacing it would need only the folder's leave
            raise SongboxError(f"{path}: is read-only.")
        else:
            file.original = file.original or _keep_original(path, when)
        _write(partial, data, like=file.path)
    except OSError as error:
        raise SongboxError(f"{path}: cannot be saved ({error.strerror}).") from error
    return stamp_of(partial)


def _keep_original(path: Path, when: str) -> Path:
    copy = path.parent / ORIGINALS / when / path.name
    while copy.exists():
        copy = copy.parent.with_name(f"{copy.parent.name}+") / path.name
    copy.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(copy) as partial:
        _write(partial, path.read_bytes(), like=path)
    return copy


def _write(path: Path, data: bytes, like: Path) -> None:
    with path.open("wb") as file:
        shutil.copymode(like, path)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the name on an empty file
