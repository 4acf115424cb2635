"""A command may replace its own unchanged output, but no other file."""

import os
from pathlib import Path

from songbox.errors import SongboxError
from songbox.offline.receipts import Receipts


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
