"""Edit a table line by line, so that every other line keeps its bytes and the file is parsed only once."""

import codecs
import csv
import io
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from songbox.recordings.formats import format_of, table
from songbox.recordings.formats.columns import find_header
from songbox.recordings.formats.rows import NUMBER, head_lines
from songbox.recordings.formats.table import Record
from songbox.recordings.segments import Labelled
from songbox.song import Segment


def is_table(path: Path) -> bool:
    return bool((kind := format_of(path)) and kind.read is table.read)


def has_confidences(path: Path) -> bool:
    lines = head_lines(path) if is_table(path) else []
    return bool((header := find_header(lines)) and "confidence" in lines[header[0] - 1].lower())


class Table:
    """A CSV file or a Raven table. An entry of None stands for the whole of it."""

    def __init__(self, path: Path) -> None:
        self._header, records = table.read_table(path)
        self._records: defaultdict[str | None, list[Record]] = defaultdict(list)
        for record in records:
            self._records[None].append(record)
            self._records[record.recording].append(record)
        data = path.read_bytes()
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._newline = b"\r\n" if b"\r\n" in data else b"\n"
        self._lines = data.removeprefix(self._mark).splitlines(keepends=True)
        if not self._lines[-1].endswith((b"\n", b"\r")):
            self._lines[-1] += self._newline
        self._added: defaultdict[int, list[bytes]] = defaultdict(list)  # after each row
        self._newest: list[Record] = []
        if self._header.cells[-1].encode() not in self._lines[self._header.row - 1]:
            self._lines[self._header.row - 1] = self._line(self._header.cells)  # Raven's had no labels yet

    def __bytes__(self) -> bytes:
        lines = (line + b"".join(self._added.get(row, ())) for row, line in enumerate(self._lines, 1))
        return self._mark + b"".join(lines)

    def segments(self, entry: str | None) -> list[list[Record]]:
        """A recording's segments in time order, each as its rows: Raven has one for each view."""
        found: defaultdict[Segment, list[Record]] = defaultdict(list)
        for record in self._records[entry]:
            if record.segment:
                found[record.segment].append(record)
        return [rows for _, rows in sorted(found.items())]

    def confidences(self, entry: str | None) -> list[float | None]:
        cells = (self._cell(rows[0], "confidence") for rows in self.segments(entry))
        return [float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else None for cell in cells]

    def relabel(self, rows: Sequence[Record], label: str, keep_confidence: bool) -> None:
        cells = {self._header.label: table.text_cell(label)}
        if not keep_confidence and NUMBER.fullmatch(self._cell(rows[0], "confidence")):
            cells["confidence"] = ""
        for record in rows:
            self._lines[record.row - 1] = self._line(list(map(cells.get, self._header.names, record.cells)))

    def remove(self, rows: Sequence[Record]) -> None:
        for record in rows:
            self._lines[record.row - 1] = b""

    def excerpt(self, recording: Labelled, path: Path) -> None:
        """Writes the recording's rows as a table of their own, for `write_segments` to work on."""
        # Two more show it the decimal mark, and the last of Raven's selection numbers.
        everything = self._records[None]
        last = (
            max([*everything, *self._newest], key=self._selection)
            if self._header.is_raven and everything
            else None
        )
        others = [r for r in [*everything[:1], last] if r and recording.entry not in (None, r.recording)]
        rows = [self._header.cells, *(record.cells for record in [*self._records[recording.entry], *others])]
        path.write_bytes(b"".join(map(self._line, rows)))

    def absorb(self, recording: Labelled, path: Path) -> None:
        """Takes over the rows that differ in the edited excerpt."""
        old = self._records[recording.entry]
        new = [record for record in table.read_table(path)[1] if recording.entry in (None, record.recording)]
        rows, kept = {tuple(r.cells): r.row for r in old}, {tuple(r.cells) for r in new}
        self.remove([record for record in old if tuple(record.cells) not in kept])
        after = old[0].row - 1 if old else len(self._lines)
        for record in new:
            if (row := rows.get(tuple(record.cells))) is None:
                self._added[after].append(self._line(record.cells))
                self._newest.append(record)
            after = row or after

    def _cell(self, record: Record, name: str) -> str:
        return record.cells[self._header.names.index(name)] if name in self._header.names else ""

    def _selection(self, record: Record) -> int:
        return int(cell) if (cell := self._cell(record, "selection")).isdecimal() else 0

    def _line(self, cells: list[str]) -> bytes:
        csv.writer(
            text := io.StringIO(),
            delimiter=self._header.separator,
            lineterminator=self._newline.decode(),
            quoting=csv.QUOTE_ALL if self._header.separator == " " else csv.QUOTE_MINIMAL,  # for empty cells
        ).writerow(cells)
        return text.getvalue().encode()
