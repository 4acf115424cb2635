"""Tell songbox's unchanged output from a person's work.

A corrected file looks like any other output, so each file written leaves a receipt in its folder: a hash of
the file's bytes and of its source.
"""

import hashlib
import threading
from pathlib import Path

RECEIPTS_NAME = ".songbox-receipts"


class Receipts:
    """`source` is the recording that a file was made from. Without one, the file's name stands for it."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / RECEIPTS_NAME, threading.Lock()
        self._known = set(self._path.read_bytes().split() if self._path.exists() else ())

    def has(self, file: Path, source: Path | None = None) -> bool:
        return file.exists() and _receipt(file, source) in self._known

    def add(self, file: Path, source: Path | None = None) -> None:
        if (receipt := _receipt(file, source)) not in self._known:
            with self._lock, self._path.open("ab") as receipts:
                receipts.write(receipt + b"\n")


def _receipt(file: Path, source: Path | None) -> bytes:
    with file.open("rb") as opened:
        digest = hashlib.file_digest(opened, "sha256")
    digest.update(bytes(source.resolve() if source else Path(file.name)))
    return digest.hexdigest().encode()
