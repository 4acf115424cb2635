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

from songbox.atomic import atomic_write
from songbox.errors import SongboxError

ORIGINALS = ".songbox-originals"  # hidden, so that no command takes the copies for labels
_WRITERS = 32

Stamp = tuple[int, int, int] | None


@dataclass(eq=False)
class LabelFile:
    path: Path
    recordings: list[int] = field(default_factory=list)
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


def commit(contents: Mapping[LabelFile, bytes]) -> None:
    """No file is replaced until all the new ones are on the disk, and their originals are kept."""
    when = time.strftime("%Y-%m-%d_%H-%M-%S")
    with ExitStack() as replacements:
        # Through a link, which would otherwise become a file of its own.
        partials = [replacements.enter_context(atomic_write(file.path.resolve())) for file in contents]
        # Side by side, since a disk makes many files safe in the time that it takes for one.
        with ThreadPoolExecutor(_WRITERS) as pool:
            stamps = list(pool.map(_prepare, contents, contents.values(), partials, repeat(when)))
        for file in contents:
            if file.changed_on_disk:
                raise SongboxError(f"{file.path}: another program has just changed it.")
    for file, stamp in zip(contents, stamps, strict=True):
        file.stamp = stamp


def _prepare(file: LabelFile, data: bytes, partial: Path, when: str) -> Stamp:
    try:
        if not os.access(file.path, os.W_OK):  # replacing it would need only the folder's leave
            raise SongboxError(f"{file.path}: is read-only.")
        file.original = file.original or _keep_original(file.path, when)
        _write(partial, data, like=file.path)
    except OSError as error:
        raise SongboxError(f"{file.path}: cannot be saved ({error.strerror}).") from error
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
