"""Read and write label files: CSV with the columns onset_s, offset_s and label."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from songbox.atomic import atomic_write
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, Segment, Syllable

COLUMNS = ("onset_s", "offset_s", "label")
MAX_FILE_BYTES = 100_000_000
_MAX_HEADER_ROW = 100
_SEPARATORS = ",;\t| "
_TIME_DECIMALS = 6  # a thirtieth of a sample
_OVERLAP_SLACK_S = 0.5 / SAMPLE_RATE
_END_SLACK_S = 0.01  # labelling programs round the last offset up to a spectrogram frame
_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"'*(?:=.|[-+@].*[(|!])")

Row = tuple[int, Segment]
"""A segment, with the row that a spreadsheet shows it in."""


def read_labels(path: Path, duration_s: float | None = None) -> list[Segment]:
    """The file's segments in time order. With `duration_s`, they must also lie within the recording."""
    return in_order(path, (row for row, _ in read_rows(path)), duration_s)


def in_order(path: Path, rows: Iterable[Row], duration_s: float | None = None) -> list[Segment]:
    """One recording's segments in time order, checked."""
    rows = sorted(rows, key=lambda row: row[1])
    _check_times(path, rows, duration_s)
    return [segment for _, segment in rows]


def write_labels(path: Path, syllables: Iterable[Syllable]) -> int:
    """Write syllables as they come, and count them. `path` is replaced by a whole file or not at all."""
    count = 0
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*COLUMNS, "confidence"])
        for syllable in syllables:
            onset_s, offset_s, label = to_segment(syllable)
            times = [f"{time_s:.{_TIME_DECIMALS}f}" for time_s in (onset_s, offset_s)]
            writer.writerow([*times, text_cell(label), f"{syllable.confidence:.4f}"])
            count += 1
    return count


def to_segment(syllable: Syllable) -> Segment:
    """The syllable as a label file holds it."""
    return Segment(
        round(syllable.onset_sample / SAMPLE_RATE, _TIME_DECIMALS),
        round(syllable.offset_sample / SAMPLE_RATE, _TIME_DECIMALS),
        syllable.label,
    )


def text_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run. Labels like `@` and `-` need none."""
    return f"'{text}" if _FORMULA.match(text) else text


def _read_lines(path: Path, max_bytes: int) -> list[str]:
    try:
        if path.stat().st_size > max_bytes:
            raise SongboxError(
                f"{path}: a label file may hold {max_bytes // 10**6} MB at most; split the recording"
            )
        return path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SongboxError(f'{path}: is not UTF-8 text; save it as "CSV UTF-8"') from error


def _records(path: Path, lines: list[str], first_row: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not blank, without padding or empty cells at their end."""
    reader = csv.reader(
        (line.strip(" ") + "\n" for line in lines[first_row - 1 :]),
        delimiter=separator,
        skipinitialspace=True,
    )
    row = first_row
    try:
        for record in reader:
            # Quoted text may span lines in CSV, but here that is a stray quote swallowing syllables.
            if any("\n" in cell for cell in record):
                raise SongboxError(f"{path}, row {row}: a quotation mark is not closed on its line")
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield row, cells
            row += 1
    except csv.Error as error:
        raise SongboxError(f"{path}, row {row}: {error}") from error


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The header's row and separator. A title may stand above it."""
    for row, line in enumerate(lines[:_MAX_HEADER_ROW], 1):
        for separator in _SEPARATORS:
            if set(map(_column_name, line.split(separator))) >= set(COLUMNS):
                return row, separator
    first = next((line for line in lines if line.strip()), None)
    found = "the file is empty" if first is None else f"the file starts with {first[:60]!r}"
    raise SongboxError(f"{path}: needs a header row with the columns {', '.join(COLUMNS)}; {found}")


def _column_name(cell: str) -> str:
    """`Onset (s)` and `ONSET_S` are both onset_s."""
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def read_rows(
    path: Path, optional: Sequence[str] = (), max_bytes: int = MAX_FILE_BYTES
) -> Iterator[tuple[Row, dict[str, str]]]:
    """Each row as the file has it, with its cells in those of the `optional` columns that are there."""
    lines = _read_lines(path, max_bytes)
    header_row, separator = _find_header(path, lines)
    records = _records(path, lines, header_row, separator)
    names = [_column_name(cell) for cell in next(records)[1]]
    further = {column: names.index(column) for column in optional if column in names}
    for column in (*COLUMNS, *further):
        if names.count(column) != 1:
            raise SongboxError(f"{path}, row {header_row}: needs exactly one column named {column}")
    places = [names.index(column) for column in COLUMNS]
    marks: set[str] = set()
    for row, cells in records:
        where = f"{path}, row {row}"
        if len(cells) > len(names):
            raise SongboxError(
                f"{where}: has {len(cells)} cells but the header names {len(names)}; name every column, "
                f"and put quotes around a number or label that holds {separator!r}"
            )
        cells += [""] * (len(names) - len(cells))
        onset, offset, label = (cells[place] for place in places)
        segment = Segment(
            _seconds(where, "onset_s", onset), _seconds(where, "offset_s", offset), _label(where, label)
        )
        # With both marks in one file, one of them may group thousands.
        marks.update(mark for mark in ".," if mark in onset + offset)
        if len(marks) > 1:
            raise SongboxError(
                f"{where}: the times {onset!r} and {offset!r} make this file mix decimal points and "
                "commas; use one decimal mark and no thousands separator"
            )
        yield (row, segment), {column: cells[place] for column, place in further.items()}


def _seconds(where: str, column: str, cell: str) -> float:
    if not _NUMBER.fullmatch(cell):
        raise SongboxError(f"{where}: {column} is {cell[:40]!r}; it must be a number of seconds, like 1234.5")
    return float(cell.replace(",", "."))


def _label(where: str, cell: str) -> str:
    if not cell:
        raise SongboxError(f"{where}: the label is empty; give one, or ? for a sound without a label")
    if _CONTROL.search(cell):
        raise SongboxError(f"{where}: the label {cell[:40]!r} holds a control character")
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def _check_times(path: Path, rows: list[Row], duration_s: float | None) -> None:
    for row, (onset_s, offset_s, _) in rows:
        if onset_s < 0:
            raise SongboxError(f"{path}, row {row}: the onset {onset_s} s is before the recording starts")
        if offset_s <= onset_s:
            raise SongboxError(
                f"{path}, row {row}: the offset {offset_s} s is not after the onset {onset_s} s"
            )
        if duration_s is not None and offset_s > duration_s + _END_SLACK_S:
            raise SongboxError(
                f"{path}, row {row}: the offset {offset_s} s is past the end of the recording "
                f"({duration_s:.3f} s); times must be in seconds, not milliseconds or samples"
            )
    for (earlier_row, earlier), (row, later) in itertools.pairwise(rows):
        if later.onset_s < earlier.offset_s - _OVERLAP_SLACK_S:
            raise SongboxError(
                f"{path}, row {row}: starts at {later.onset_s} s and so overlaps row {earlier_row}, "
                f"which ends at {earlier.offset_s} s"
            )
