"""Read named columns from a table of any length, such as the times of spikes or of sync pulses."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recordings.formats.columns import MAX_HEADER_LENGTH, SEPARATORS, column_name, require_once
from songbox.recordings.formats.rows import MAX_HEAD_LINES, NUMBER, open_text, parse_label, parse_number
from songbox.recordings.formats.table import pad_cells, split_rows
from songbox.support.spreadsheets import cell_text

MAX_TABLE_BYTES = 4_000_000_000
_BLOCK = 1_000_000  # characters
_MISSING = ("", "NA", "NaN")  # as songbox, R and MATLAB write it
_TOTAL = re.compile(rf'"?(grand )?(totals?|sum):?"? *[{SEPARATORS.strip(" ")}]', re.IGNORECASE)
_EMPTY = -1e308  # stands for an empty cell until the others are known to be finite


class TextColumn(NamedTuple):
    """Millions of cells hold only a few texts, so each cell is a place in `values`."""

    values: list[str]
    codes: NDArray[np.int32]

    def cells(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]


class Columns(NamedTuple):
    """An optional column that the table lacks is missing here too."""

    numbers: dict[str, NDArray[np.float64]]
    texts: dict[str, TextColumn]


class _Header(NamedTuple):
    row: int
    separator: str
    names: list[str]


def read_columns(
    path: Path,
    numbers: Sequence[str] = (),
    texts: Sequence[str] = (),
    optional: Collection[str] = (),
    may_be_empty: Collection[str] = (),
    aliases: Mapping[str, Sequence[str]] = {},
) -> Columns:
    """Read these columns and pass over the others. Names are spelt as `column_name` spells them.

    An `optional` column may be missing. It may also have empty cells, which are NaN or "", as may those in
    `may_be_empty`. `aliases` has other names for a column, the likelier first. Where only one number is
    required, a bare list needs no header.
    """
    required = [name for name in (*texts, *numbers) if name not in optional]
    with open_text(path) as file:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise SongboxError(f"{path}: a table may hold {MAX_TABLE_BYTES // 10**9} GB at most; split it")
        blocks = _blocks(path, file)
        first = next(blocks, [])
        header = _find_header(path, first[:MAX_HEAD_LINES], required, aliases, not set(required) & set(texts))
        parser, row = _Parser(path, header, numbers, texts, {*optional, *may_be_empty}), header.row + 1
        for lines in itertools.chain([first[header.row :]], blocks):
            parser.add(lines, row)
            row += len(lines)
    return parser.columns()


def has_columns(path: Path, names: Sequence[str], aliases: Mapping[str, Sequence[str]] = {}) -> bool:
    """Whether the table's header has all these columns."""
    with open_text(path) as file:
        return _header_with(next(_blocks(path, file), [])[:MAX_HEAD_LINES], names, aliases) is not None


def header_names(path: Path, required: Sequence[str]) -> list[str]:
    """The names of all the columns, in the header that has these."""
    with open_text(path) as file:
        return _find_header(
            path, next(_blocks(path, file), [])[:MAX_HEAD_LINES], list(required), {}, False
        ).names


def _blocks(path: Path, file: TextIO) -> Iterator[list[str]]:
    block = file.read(_BLOCK)
    while block:
        if len(rest := file.readline(_BLOCK)) == _BLOCK:
            raise SongboxError(f"{path}: a line may hold {_BLOCK:,} characters at most")
        lines, block = (block + rest).removesuffix("\n").split("\n"), file.read(_BLOCK)
        yield lines if block else _without_total(lines)


def _without_total(lines: list[str]) -> list[str]:
    """A spreadsheet may end in a row of sums. A name that other rows have too is not that row's."""
    last = next((place for place in reversed(range(len(lines))) if lines[place].strip(SEPARATORS)), 0)
    total = _TOTAL.match(lines[last])
    return lines[:last] if total and sum(line.startswith(total[0]) for line in lines) == 1 else lines


def _header_with(
    head: list[str], required: Sequence[str], aliases: Mapping[str, Sequence[str]]
) -> _Header | None:
    for row, line in enumerate((line[:MAX_HEADER_LENGTH].strip(" ") for line in head), 1):
        separators = [each for each in SEPARATORS if each in line]
        if len(separators) > 1 or re.search(r"[(\[]|\b(m?s|samples?)\b", line):  # `time ms` is one cell.
            separators = [each for each in separators if each != " "]
        # A single column may have decimal commas, so its separator is one that is not there.
        for separator in (*separators, ";"):
            cells = line.split(None if separator == " " else separator)
            names = list(map(column_name, cells))
            for name, others in aliases.items():
                found = next((each for each in (name, *others) if each in names), name)
                names = [name if each == found else each for each in names]
            if set(names) >= set(required):
                return _Header(row, separator, names)
    return None


def _find_header(
    path: Path, head: list[str], required: list[str], aliases: Mapping[str, Sequence[str]], only_numbers: bool
) -> _Header:
    if header := _header_with(head, required, aliases):
        return header
    first = next((line.strip() for line in head if line.strip()), None)
    if first and only_numbers and len(required) == 1 and NUMBER.fullmatch(first):
        return _Header(0, ";", required)
    cause = "the file is empty" if first is None else f"the file starts with {first[:60]!r}"
    raise SongboxError(f"{path}: needs a header row with the column(s) {', '.join(required)}; {cause}")


class _Codes(dict[str, int]):
    """Numbers a column's different cells."""

    def add(self, cell: str) -> int:
        return self.setdefault(cell, len(self))

    def __missing__(self, cell: str) -> int:
        if '"' in cell or not cell.strip():
            raise ValueError("not a plain cell")
        return self.add(cell)


class _Parser:
    """numpy parses a block of plain rows. A block with anything else in it is parsed cell by cell."""

    def __init__(
        self,
        path: Path,
        header: _Header,
        numbers: Sequence[str],
        texts: Sequence[str],
        may_be_empty: Collection[str],
    ) -> None:
        self._path, self._header, self._may_be_empty = path, header, may_be_empty
        self._numbers = {name: header.names.index(name) for name in numbers if name in header.names}
        self._texts = {name: header.names.index(name) for name in texts if name in header.names}
        for name in (*self._numbers, *self._texts):
            require_once(f"{path}, row {header.row}", header.names, name)
        self._codes = {name: _Codes() for name in self._texts}
        # A row of empty cells must fail as a plain row, so that it is passed over.
        gappy = set(may_be_empty) if (self._numbers | self._texts).keys() - set(may_be_empty) else set()
        self._gappy_numbers = [place for name, place in self._numbers.items() if name in gappy]
        for name in gappy.intersection(self._texts):
            self._codes[name].add("")
        kinds = dict.fromkeys(self._numbers.values(), "f8") | dict.fromkeys(self._texts.values(), "i4")
        self._dtype = np.dtype([(str(place), kinds.get(place, "U1")) for place in range(len(header.names))])
        self._parts: dict[str, list[NDArray[Any]]] = {name: [] for name in self._numbers | self._texts}
        self._decimal_marks: set[str] = set()

    def add(self, lines: list[str], first_row: int) -> None:
        rows = self._parse_plain(lines)
        if rows is None:
            rows = np.array(list(self._parse_cells(lines, first_row)), self._dtype)
        for name, place in (self._numbers | self._texts).items():
            self._parts[name].append(rows[str(place)].copy())

    def columns(self) -> Columns:
        texts = {}
        for name, codes in self._codes.items():
            cells = np.concatenate(self._parts.pop(name))
            used = np.bincount(cells, minlength=len(codes)) > 0
            places = _Codes()
            merged = [places.add(self._text(cell)) if used[code] else 0 for cell, code in codes.items()]
            texts[name] = TextColumn(list(places), np.array(merged, np.int32)[cells])
        return Columns({name: np.concatenate(self._parts.pop(name)) for name in self._numbers}, texts)

    def _text(self, cell: str) -> str:
        return cell.strip() and parse_label(str(self._path), cell_text(cell.strip()))

    def _parse_plain(self, lines: list[str]) -> NDArray[np.void] | None:
        last = next(filter(None, reversed(lines)), "")
        if not last or last.count('"') % 2 or "," in self._decimal_marks:  # numpy would close that quote.
            return None
        converters: dict[Any, Any] = {
            place: self._codes[name].__getitem__ for name, place in self._texts.items()
        }
        converters |= dict.fromkeys(self._gappy_numbers, lambda cell: float(cell) if cell else _EMPTY)
        try:
            rows: NDArray[np.void] = np.loadtxt(
                lines, self._dtype, None, self._header.separator, converters, ndmin=1, quotechar='"'
            )
        except ValueError:
            return None
        if len(rows) != len(lines) - lines.count(""):  # A stray quotation mark has joined rows.
            return None
        values = [rows[str(place)] for place in self._numbers.values()]
        if not all(np.isfinite(column).all() for column in values):
            return None
        if any((column != np.rint(column)).any() for column in values):
            self._decimal_marks.add(".")
        for column in (rows[str(place)] for place in self._gappy_numbers):
            column[column == _EMPTY] = np.nan
        return rows

    def _parse_cells(self, lines: list[str], first_row: int) -> Iterator[tuple[object, ...]]:
        names, separator, file_name = self._header.names, self._header.separator, str(self._path)
        for row, cells in split_rows(self._path, lines, first_row, separator):
            where = f"{file_name}, row {row}"
            pad_cells(where, cells, len(names), separator)
            values: list[object] = [""] * len(names)
            for name, place in self._numbers.items():
                is_missing = name in self._may_be_empty and cells[place] in _MISSING
                values[place] = math.nan if is_missing else self._number(where, name, cells[place])
            for name, place in self._texts.items():
                if not (cells[place] or name in self._may_be_empty):
                    raise SongboxError(f"{where}: {name} is empty")
                values[place] = self._codes[name].add(cells[place])
            yield tuple(values)

    def _number(self, where: str, name: str, cell: str) -> float:
        number = parse_number(where, name, cell)
        if "." in cell or "," in cell:
            self._decimal_marks.add("." if "." in cell else ",")
            if len(self._decimal_marks) > 1:  # One of them may group thousands.
                raise SongboxError(
                    f"{where}: {name} is {cell!r}, which makes this file mix decimal points and commas; "
                    "use one decimal mark and no thousands separator"
                )
        return number
