"""The formats of label files. A file's format is told by its name, or else by its first lines."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from songbox.recordings.formats import audacity, koumura, notmat, table, table_edit, textgrid, whisperseg
from songbox.recordings.formats.columns import RECORDINGS, find_header
from songbox.recordings.formats.rows import Annotation, FileEdit, head_lines, refuse_tiny
from songbox.recordings.notices import file_errors
from songbox.song import Segment


class Format(NamedTuple):
    title: str
    suffix: str
    read: Callable[[Path], dict[str, Annotation]]
    """Reads the annotations, by the name that the file gives each recording, or by "" if it gives none."""
    render: Callable[[FileEdit], bytes]


FORMATS = {
    "csv": Format("CSV", ".csv", table.read, table_edit.render),
    "notmat": Format(".not.mat", ".not.mat", notmat.read, notmat.render),
    "raven": Format("Raven", ".Table.1.selections.txt", table.read, table_edit.render),
    "textgrid": Format("TextGrid", ".TextGrid", textgrid.read, textgrid.render),
    "audacity": Format("Audacity", ".txt", audacity.read, audacity.render),
    "koumura": Format("Koumura XML", ".xml", koumura.read, koumura.render),
    "whisperseg": Format("WhisperSeg JSON", ".json", whisperseg.read, whisperseg.render),
}
LINE_FORMATS = (FORMATS["csv"], FORMATS["raven"], FORMATS["audacity"])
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
    """The format is None for a .txt, .tsv, .xml or .json file that holds something other than labels."""
    kind = format_by_name(path)
    if kind is FORMATS["koumura"]:
        return kind if path.name.lower() == "annotation.xml" or koumura.resembles(head_lines(path)) else None
    if kind is FORMATS["whisperseg"]:
        return kind if whisperseg.resembles(head_lines(path)) else None
    if kind is FORMATS["audacity"] or path.suffix.lower() == ".tsv":
        lines = head_lines(path)
        if header := find_header(lines):
            return FORMATS["raven" if "begin_time_s" in header[2] else "csv"]
        return FORMATS["audacity"] if audacity.resembles(lines) else None
    return kind


def may_label_many(path: Path) -> bool:
    """Whether the file says which recording each segment is in."""
    return format_of(path) is FORMATS["koumura"] or not columns_of(path).isdisjoint(RECORDINGS)


def columns_of(path: Path) -> set[str]:
    header = format_by_name(path) in LINE_FORMATS and find_header(head_lines(path))
    return header[2] if header else set()


def read_annotations(path: Path) -> dict[str, Annotation]:
    with file_errors(path):
        return (format_of(path) or format_by_name(path)).read(path)


def cached_annotations(path: Path) -> dict[str, Annotation]:
    """As `read_annotations`, but a table of a thousand recordings is not parsed a thousand times."""
    with file_errors(path):
        status = path.stat()
    return _cached(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=4)
def _cached(path: Path, version: object) -> dict[str, Annotation]:
    return read_annotations(path)


def merged(annotations: dict[str, Annotation]) -> Annotation:
    """Join all that a file holds, for a file that labels one recording."""
    parts = list(annotations.values()) or [Annotation([])]
    return parts[0]._replace(rows=[row for part in parts for row in part.rows])


def in_seconds(path: Path, annotation: Annotation, rate: int) -> Annotation:
    if not annotation.in_samples:
        return annotation
    rows = [(row, Segment(s.onset_s / rate, s.offset_s / rate, s.label)) for row, s in annotation.rows]
    refuse_tiny(path, rows)
    labelled = annotation.labelled and [(start / rate, end / rate) for start, end in annotation.labelled]
    return annotation._replace(rows=rows, labelled=labelled, in_samples=False)
