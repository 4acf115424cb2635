"""Audacity's label tracks: onset, offset and label on each line, with tabs between and no header."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import (
    NUMBER,
    Annotation,
    FileEdit,
    Row,
    format_time,
    parse_label,
    parse_number,
    read_lines,
)
from songbox.recordings.formats.slips import find_originals, is_point
from songbox.song import Segment

_LINE = re.compile(rf'[\s"]*{NUMBER.pattern}"?[\s,;]+"?{NUMBER.pattern}([\s,;"]|$)')


def resembles(lines: list[str]) -> bool:
    """At least half of the lines must start with two numbers, which notes rarely do. A track may be empty."""
    rows = [line[:100] for line in lines if line.strip() and not line.startswith("\\")]
    return 2 * sum(bool(_LINE.match(row)) for row in rows) >= len(rows)


def read(path: Path) -> dict[str, Annotation]:
    return {"": Annotation([row for row, _ in _rows(path)])}


def render(edit: FileEdit) -> bytes:
    [(segments, *_)] = edit.recordings
    bands = {segment: band for (_, segment), band in _rows(edit.path)} if edit.keep else {}
    points = {point: point for point in bands if is_point(point)}
    originals = find_originals(bands, segments) | points
    return "".join(
        f"{format_time(s.onset_s)}\t{format_time(s.offset_s)}\t{s.label}\n"
        + (bands[originals[s]] if s in originals else "")
        for s in sorted([*segments, *points])
    ).encode()


def _rows(path: Path) -> Iterator[tuple[Row, str]]:
    """Yield each row with the line of frequencies that may follow it."""
    lines = itertools.chain(map(str.strip, read_lines(path)), [""])
    for row, (line, following) in enumerate(itertools.pairwise(lines), 1):
        if line and not line.startswith("\\"):
            where = f"{path}, row {row}"
            cells = line.split(maxsplit=2)
            if len(cells) < 2 or ";" in cells[0] or cells[0].count(",") + cells[0].count(".") > 1:
                raise SongboxError(f"{where}: needs an onset, an offset and a label, with tabs between them")
            if line.startswith('"'):  # a spreadsheet has quoted every cell
                cells = [cell.removeprefix('"').removesuffix('"').replace('""', '"') for cell in cells]
            onset, offset, label = [*cells, ""][:3]
            segment = Segment(
                parse_number(where, "the onset", onset),
                parse_number(where, "the offset", offset),
                parse_label(where, label),
            )
            yield (row, segment), f"{following}\n" if following.startswith("\\") else ""
