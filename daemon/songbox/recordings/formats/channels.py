"""Read a table's `channel` column. Rows of other channels are another microphone's, often another bird's."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.formats.columns import TableHeader
from songbox.recordings.formats.rows import Row
from songbox.recordings.notices import warn_once

_ANY = re.compile(r"|-1([.,]0*)?|nan?|none", re.IGNORECASE)  # -1 is DAS's
_WHOLE = re.compile(r"([0-9]{1,4})([.,]0*)?")


def first_number(header: TableHeader, cells: Collection[str]) -> int:
    """The number, 0 or 1, that a table with these cells in its column gives to the first channel."""
    has_zero = any((whole := _WHOLE.fullmatch(cell)) and not int(whole[1]) for cell in cells)
    return 0 if header.is_das or has_zero else 1


def channels_by_row(path: Path, header: TableHeader, cells: Mapping[int, str]) -> dict[int, int]:
    """Number each row's channel from 1. A row that names none belongs to every channel, and is left out."""
    listed = {cell for cell in set(cells.values()) if not _ANY.fullmatch(cell)}
    shift = 1 - first_number(header, listed)
    numbers = {cell: int(whole[1]) + shift for cell in listed if (whole := _WHOLE.fullmatch(cell))}
    if len(listed) > max(1, len(numbers)):
        row = next(row for row, cell in cells.items() if cell in listed and cell not in numbers)
        raise SongboxError(
            f"{path}, row {row}: the column `channel` holds {cells[row][:40]!r}; number the channels from 1"
        )
    return {row: numbers[cell] for row, cell in cells.items() if cell in numbers}


def song_channel(listed: Collection[int], channel: int, recorded: int) -> int:
    """Choose among a table's `listed` channels for `channel` of a recording with `recorded` channels."""
    # A mono file may have been cut out of the recording that was labelled.
    return min(listed) if recorded == len(listed) == 1 else channel


def rows_on_channel(path: Path, rows: list[Row], channels: Mapping[int, int], channel: int) -> list[Row]:
    kept = [row for row in rows if channels.get(row[0], channel) == channel]
    if len(kept) < len(rows):
        warn_once(f"{path}: taking the rows of channel {channel}, counted from 1, and leaving out the others")
    return kept
