"""The formats of label files. A file's name, and or else its first lines, tell which it has."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.formats import audacity, koumura, notmat, table, table_edit, textgrid, whisperseg
from songbox.recordings.formats.columns import RECORDINGS, column_name, column_names, find_header
from songbox.recordings.formats.rows import AudioReference, Sheet, head_lines, refuse_tiny
from songbox.song import Segment


class Format(NamedTuple):
    title: str
    suffix: str
    read: Callable[[Path], dict[str, Sheet]]
    """The sheets by the name that the file gives each recording, which is "" if it gives none."""
    render: Callable[[AudioReference], bytes]


FORMATS = {
    "csv": Format("CSV", ".csv", table.read, table_edit.render_csv),
    "notmat": Format(".not.mat", ".not.mat", notmat.read, notmat.render),
    "raven": Format("Raven", ".Table.1.selections.txt", table.read, table_edit.render_raven),
    "textgrid": Format("TextGrid", ".TextGrid", textgrid.read, textgrid.render),
    "audacity": Format("Audacity", ".txt", audacity.read, audacity.render),
    "koumura": Format("Koumura XML", ".xml", koumura.read, koumura.render),
    "whisperseg": Format("WhisperSeg JSON", ".json", whisperseg.read, whisperseg.render),
}
_NO_TABLES = (FORMATS["notmat"], FORMATS["textgrid"], FORMATS["koumura"], FORMATS["whisperseg"])
_SUFFIX = re.compile(r"\.(csv|tsv|txt|not\.mat|textgrid|xml|json)$", re.IGNORECASE)
# What Raven, DAS, vak and people put between a recording's name and the suffix.
_INFIX = re.compile(r"((\.table\.\d+)?\.selections|[._ -](annotations?|annot|labels?|audacity))$", re.I)


def has_label_suffix(path: Path) -> bool:
    return bool(_SUFFIX.search(path.name))


def named_after(path: Path) -> list[str]:
    """The names of recordings that a label file may be called after, the likelier first."""
    stem = _SUFFIX.sub("", path.name)
    return [stem, _INFIX.sub("", stem)]


def format_by_name(path: Path) -> Format:
    name = path.name.lower()
    if name.endswith(".selections.txt"):
        return FORMATS["raven"]
    return next((kind for kind in FORMATS.values() if name.endswith(kind.suffix.lower())), FORMATS["csv"])


def format_of(path: Path) -> Format | None:
    """None for a .txt, .tsv, .xml or .json file that holds something other than labels."""
    kind = format_by_name(path)
    if kind is FORMATS["koumura"]:
        return kind if path.name.lower() == "annotation.xml" or koumura.resembles(head_lines(path)) else None
    if kind is FORMATS["whisperseg"]:
        return kind if whisperseg.resembles(head_lines(path)) else None
    if kind is FORMATS["audacity"] or path.suffix.lower() == ".tsv":
        lines = head_lines(path)
        if found := find_header(lines):
            return FORMATS["raven" if "begin_time_s" in column_name(lines[found[0] - 1]) else "csv"]
        return FORMATS["audacity"] if audacity.resembles(lines) else None
    return kind


def may_label_many(path: Path) -> bool:
    """Whether the file says which recording each segment is in."""
    return format_of(path) is FORMATS["koumura"] or not _columns(path).isdisjoint(RECORDINGS)


def has_confidences(path: Path) -> bool:
    return "confidence" in _columns(path)


def has_file_offsets(path: Path) -> bool:
    return "file_offset_s" in _columns(path)


def read_sheets(path: Path) -> dict[str, Sheet]:
    """Everything in a label file."""
    try:
        return (format_of(path) or format_by_name(path)).read(path)
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror}") from error


def shared_sheets(path: Path) -> dict[str, Sheet]:
    """As `read_sheets`, but a table of a thousand recordings is not parsed a thousand times."""
    try:
        status = path.stat()
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror}") from error
    return _cached(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def read_sheet(path: Path, entry: str | None, rate: Callable[[], int]) -> Sheet:
    """The part that `entry` names, or else all, in seconds. `rate` is called for a file in samples."""
    if entry is None:
        sheets = list(read_sheets(path).values()) or [Sheet([])]
        sheet = sheets[0]._replace(rows=[row for sheet in sheets for row in sheet.rows])
    else:
        sheet = shared_sheets(path).get(entry, Sheet([]))
    return in_seconds(path, sheet, rate()) if sheet.in_samples else sheet


def in_seconds(path: Path, sheet: Sheet, rate: int) -> Sheet:
    rows = [(row, Segment(onset / rate, offset / rate, label)) for row, (onset, offset, label) in sheet.rows]
    refuse_tiny(path, rows)
    labelled = sheet.labelled and [(start / rate, end / rate) for start, end in sheet.labelled]
    return sheet._replace(rows=rows, labelled=labelled, in_samples=False)


def _columns(path: Path) -> set[str]:
    return column_names(head_lines(path)) if format_by_name(path) not in _NO_TABLES else set()


@lru_cache(maxsize=4)
def _cached(path: Path, version: object) -> dict[str, Sheet]:
    return read_sheets(path)
