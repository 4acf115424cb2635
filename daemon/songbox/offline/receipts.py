"""Tell songbox's unchanged output, which a command may replace, from a person's work.

A corrected file looks like any other output, so each file written leaves a receipt in its folder: a hash of
the file's bytes and of its source.
"""

import hashlib
import os
import threading
from pathlib import Path

from songbox.errors import SongboxError

RECEIPTS_NAME = ".songbox-receipts"


class Receipts:
    """`source` is the recording that a file was made from, or a hash of its inputs, or else its name."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / RECEIPTS_NAME, threading.Lock()
        self._known = set(self._path.read_bytes().split() if self._path.exists() else ())

    def has(self, file: Path, source: Path | bytes | None = None) -> bool:
        return file.exists() and _receipt(file, source) in self._known

    def add(self, file: Path, source: Path | bytes | None = None) -> None:
        self._append(_receipt(file, source))

    def has_inputs(self, digest: bytes) -> bool:
        """Whether a file was once made from these inputs, whatever has become of it since."""
        return digest.hex().encode() in self._known

    def add_inputs(self, digest: bytes) -> None:
        self._append(digest.hex().encode())

    def _append(self, receipt: bytes) -> None:
        if receipt not in self._known:
            with self._lock, self._path.open("ab") as receipts:
                receipts.write(receipt + b"\n")


def check_output(path: Path | None) -> None:
    """Call this before the work, so that a typing error costs neither time nor someone's file."""
    if path and not path.parent.is_dir():
        raise SongboxError(f"{path}: there is no folder {path.parent}")
    if path and os.path.lexists(path):
        if not path.is_file():
            raise SongboxError(f"{path}: is not a file; give the name of the file to write")
        if path.stat().st_size and not Receipts(path.parent).has(path):
            raise SongboxError(
                f"{path}: left as it is, because it may hold someone's work; choose another name or delete it"
            )


def record_output(path: Path) -> None:
    """Call this after writing, so that the command may replace the file until somebody changes it."""
    Receipts(path.parent).add(path)


def _receipt(file: Path, source: Path | bytes | None) -> bytes:
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256")
    digest.update(bytes(source.resolve() if isinstance(source, Path) else source or Path(file.name)))
    return digest.hexdigest().encode()
