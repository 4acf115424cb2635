"""Read tables with a header: the CSV of songbox, vak, DAS and AVN, and Raven's selection tables."""

import csv
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.formats.channels import read_channels
from songbox.recordings.formats.columns import COLUMNS, TIMES, TableHeader, find_header, parse_header
from songbox.recordings.formats.rows import (
    MAX_FILE_BYTES,
    MAX_HEAD_LINES,
    NUMBER,
    Annotation,
    Row,
    parse_label,
    parse_number,
    read_lines,
    refuse_tiny,
    to_float,
)
from songbox.song import Segment
from songbox.support.spreadsheets import cell_text

_SHIFT_SLACK_S = 0.002  # Raven rounds its columns to different places
_ADD_COLUMN = "in Raven, add that measurement and save the table again"


class TableRow(NamedTuple):
    row: int
    cells: list[str]
    recording: str
    segment: Segment | None
    """This is None if the row only declares a class."""
    repeat: bool
    """Raven lists a selection once for each view."""
    channel: str


def needs_file_offset(path: Path) -> SongboxError:
    """The files' lengths do not help, as a file without selections is not listed but shifts the times."""
    return SongboxError(
        f"{path}: the times may run on through a series of files, and without the column `File Offset (s)` "
        f"the table does not say where each file starts; {_ADD_COLUMN}"
    )


def read(path: Path) -> dict[str, Annotation]:
    header, table_rows = read_table(path)
    groups: defaultdict[str, list[Row]] = defaultdict(list)
    confidences, channel_cells = {}, {}
    place = header.place("confidence")
    for row, cells, recording, segment, repeat, channel in table_rows:
        if channel:
            channel_cells[row] = channel
        if place is not None and NUMBER.fullmatch(cells[place]):
            confidences[row] = to_float(cells[place])
        groups[recording] += [(row, segment)] if segment and not repeat else []
    unit = TIMES[header.times]
    if unit == 1000:
        refuse_tiny(path, [row for rows in groups.values() for row in rows])
    channels = read_channels(path, header, channel_cells)
    return {
        name: Annotation(rows, None, unit is None, confidences, channels) for name, rows in groups.items()
    }


def read_table(path: Path, max_bytes: int = MAX_FILE_BYTES) -> tuple[TableHeader, Iterator[TableRow]]:
    """Read the header, and the rows one by one. Times are seconds, or samples if the header says so."""
    lines = read_lines(path, max_bytes)
    head = list(itertools.islice(lines, MAX_HEAD_LINES))
    if not (found := find_header(head)):
        first = next((line for line in itertools.chain(head, lines) if line.strip()), None)
        cause = "the file is empty" if first is None else f"the file starts with {first[:60]!r}"
        raise SongboxError(f"{path}: needs a header row with the columns {', '.join(COLUMNS)}; {cause}")
    row, separator, _ = found
    rows = split_rows(path, itertools.chain(head[row - 1 :], lines), row, separator)
    header = parse_header(path, row, separator, next(rows)[1])
    parsed = _parse_rows(path, header, rows)
    return header, _refuse_series(path, header, parsed) if header.lacks_file_offset else parsed


def _refuse_series(path: Path, header: TableHeader, rows: Iterator[TableRow]) -> Iterator[TableRow]:
    """The files of a series follow each other in time, whereas in joined tables the times start again."""
    tables: list[defaultdict[str, list[float]]] = [defaultdict(list)]
    selection_at, recordings = header.place("selection"), dict[str, str]()
    for row in rows:
        if row.segment and row.recording:
            # Each of the joined tables numbers its own selections, and may itself be a series.
            selection = row.cells[selection_at] if selection_at is not None else ""
            if selection and recordings.setdefault(selection, row.recording) != row.recording:
                tables.append(defaultdict(list))
                recordings = {selection: row.recording}
            tables[-1][row.recording].append(row.segment.onset_s)
        yield row
    for onsets in tables:
        spans = sorted((min(times), max(times)) for times in onsets.values())
        if len(spans) > 1 and all(earlier[1] < later[0] for earlier, later in itertools.pairwise(spans)):
            raise needs_file_offset(path)


def split_rows(
    path: Path, lines: Iterable[str], first_row: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    """Split the lines that are not blank into cells, without padding or empty cells at the end."""
    reader = csv.reader(
        (line.strip(" ") + "\n" for line in lines), delimiter=separator, skipinitialspace=True
    )
    row = first_row
    try:
        for record in reader:
            # Quoted text may span lines in CSV, but here it means a stray quote that would hide rows.
            if "\n" in "".join(record):
                raise SongboxError(f"{path}, row {row}: a quotation mark is not closed on its line")
            cells = list(map(str.strip, record))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield row, cells
            row += 1
    except csv.Error as error:
        raise SongboxError(f"{path}, row {row}: {error}") from error


def pad_cells(where: str, cells: list[str], columns: int, separator: str) -> None:
    """Give a row a cell for each column."""
    if len(cells) > columns:
        raise SongboxError(
            f"{where}: has {len(cells)} cells but the header names {columns}; name every column, "
            f"and put quotes around a number or label that holds {separator!r}"
        )
    cells += [""] * (columns - len(cells))


def _parse_rows(path: Path, header: TableHeader, rows: Iterator[tuple[int, list[str]]]) -> Iterator[TableRow]:
    names, (onset_name, offset_name) = header.names, header.times
    main_cells = itemgetter(*(names.index(name) for name in (*header.times, header.label)))
    recording_at, channel_at = header.place(header.recording), header.place("channel")
    is_raven, unit = header.is_raven, TIMES[header.times] or 1
    view_at, file_offset_at = (header.place(name) if is_raven else None for name in ("view", "file_offset_s"))
    has_points = has_commas = False
    labels: dict[str, str] = {}  # by cell, so that each is checked and stored once
    views: dict[tuple[str, str, Segment], str] = {}
    file_name = str(path)
    for row, cells in rows:
        where = f"{file_name}, row {row}"
        pad_cells(where, cells, len(names), header.separator)
        onset, offset, label = main_cells(cells)
        recording = "" if recording_at is None else cells[recording_at]
        channel = "" if channel_at is None else sys.intern(cells[channel_at])
        # DAS keeps a class that a recording lacks as a row without times.
        if onset_name == "start_seconds" and {onset.lower(), offset.lower()} <= {"", "nan"}:
            yield TableRow(row, cells, recording, None, False, "")
            continue
        start, end = parse_number(where, onset_name, onset), parse_number(where, offset_name, offset)
        if file_offset_at is not None:
            in_file = parse_number(where, "file_offset_s", cells[file_offset_at])
            if recording_at is None and abs(start - in_file) > _SHIFT_SLACK_S:
                raise SongboxError(
                    f"{where}: lies in a later file of a series, and without the column `Begin File` the "
                    f"table does not say which; {_ADD_COLUMN}"
                )
            start, end = in_file, round(in_file + end - start, 9)
        if not (label or is_raven):
            raise SongboxError(f"{where}: the label is empty; give one, or ? for a sound without a label")
        if label not in labels:
            labels[label] = sys.intern(parse_label(where, cell_text(label)))
        # With both marks in one file, one of them may group thousands.
        has_points = has_points or "." in onset or "." in offset
        has_commas = has_commas or "," in onset or "," in offset
        if has_points and has_commas:
            raise SongboxError(
                f"{where}: the times {onset!r} and {offset!r} make this file mix decimal points and "
                "commas; use one decimal mark and no thousands separator"
            )
        segment = Segment(start / unit, end / unit, labels[label])
        view = None if view_at is None else cells[view_at]
        repeat = view is not None and views.setdefault((recording, channel, segment), view) != view
        yield TableRow(row, cells, recording, segment, repeat, channel)
