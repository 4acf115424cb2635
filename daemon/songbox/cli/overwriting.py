"""Guards the files that a command is told to write: it may replace its own earlier output, and no other."""

import csv
import os
from collections.abc import Callable
from pathlib import Path

from songbox.errors import SongboxError

_HEAD_BYTES = 1 << 20
_MAX_REPORT_BYTES = 100_000_000

IsOwn = Callable[[Path], bool]


def check_output(path: Path | None, is_own: IsOwn) -> None:
    """Before the work, and so that a slip of the hand cannot replace someone's file."""
    if path and not path.parent.is_dir():
        raise SongboxError(f"{path}: there is no folder {path.parent}")
    if path and os.path.lexists(path):
        if not path.is_file():
            raise SongboxError(f"{path}: is not a file; give the name of the file to write")
        if path.stat().st_size and not is_own(path):
            raise SongboxError(f"{path}: holds something else; choose another name, or delete it")


def is_report(path: Path) -> bool:
    """By the title, a figure's link and the end, which the reports of every version have."""
    page = path.read_bytes() if path.stat().st_size <= _MAX_REPORT_BYTES else b""
    marks = (b"\n<title>Song grammar of ", b'.svg">Save as SVG</a></figcaption>')
    lines = page.replace(b"\r\n", b"\n").strip()
    return (
        lines.startswith(b"<!doctype html>") and lines.endswith(b"</html>") and all(m in lines for m in marks)
    )


def is_table(has_columns: Callable[[list[str]], bool]) -> IsOwn:
    """The whole header must fit. A table that a spreadsheet has saved ends its lines otherwise."""

    def is_own(path: Path) -> bool:
        with path.open("rb") as file:
            header = file.readline(_HEAD_BYTES).decode(errors="replace")
        try:
            return "\r" not in header and has_columns(next(csv.reader([header])))
        except csv.Error:
            return False

    return is_own
