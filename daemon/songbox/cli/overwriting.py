"""A command may replace its own earlier output, but no other file."""

import csv
import os
from collections.abc import Callable
from pathlib import Path

from songbox.errors import SongboxError

_HEAD_BYTES = 1 << 20
_MAX_REPORT_BYTES = 100_000_000

IsOwn = Callable[[Path], bool]


def check_output(path: Path | None, is_own: IsOwn) -> None:
    """Call this before the work, so that a typing error costs neither time nor someone's file."""
    if path and not path.parent.is_dir():
        raise SongboxError(f"{path}: there is no folder {path.parent}")
    if path and os.path.lexists(path):
        if not path.is_file():
            raise SongboxError(f"{path}: is not a file; give the name of the file to write")
        if path.stat().st_size and not is_own(path):
            raise SongboxError(f"{path}: holds something else; choose another name, or delete it")


def is_report(path: Path) -> bool:
    """The reports of every version have the same title, link below a figure, and end."""
    page = path.read_bytes() if path.stat().st_size <= _MAX_REPORT_BYTES else b""
    page = page.replace(b"\r\n", b"\n").strip()
    has_parts = b"\n<title>Song grammar of " in page and b'.svg">Save as SVG</a></figcaption>' in page
    return has_parts and page.startswith(b"<!doctype html>") and page.endswith(b"</html>")


def is_table(has_columns: Callable[[list[str]], bool]) -> IsOwn:
    """The whole header must fit. A table that a spreadsheet has saved has other line endings."""

    def is_own(path: Path) -> bool:
        with path.open("rb") as file:
            header = file.readline(_HEAD_BYTES).decode(errors="replace")
        try:
            return "\r" not in header and has_columns(next(csv.reader([header])))
        except csv.Error:
            return False

    return is_own
