"""A table's `channel` column. Rows of another channel are another microphone's, and often another bird's."""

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
    """What the table calls the first channel. `cells` are the column's."""
    has_zero = any((whole := _WHOLE.fullmatch(cell)) and not int(whole[1]) for cell in cells)
    return 0 if header.is_das or has_zero else 1


def channels_by_row(path: Path, header: TableHeader, cells: Mapping[int, str]) -> dict[int, int]:
    """Each row's channel, from 1. A row that names none belongs to every channel, and is left out."""
    named = {cell for cell in set(cells.values()) if not _ANY.fullmatch(cell)}
    shift = 1 - first_number(header, named)
    numbers = {cell: int(whole[1]) + shift for cell in named if (whole := _WHOLE.fullmatch(cell))}
    if len(named) > max(1, len(numbers)):
        row = next(row for row, cell in cells.items() if cell in named and cell not in numbers)
        raise SongboxError(
            f"{path}, row {row}: the column `channel` holds {cells[row][:40]!r}; number the channels from 1"
        )
    return {row: numbers[cell] for row, cell in cells.items() if cell in numbers}


def heard_channel(named: Collection[int], channel: int, recorded: int) -> int:
    """The table's channel that goes with `channel`, of the `recorded` that the recording has."""
    # A mono file may have been cut out of the recording that was labelled.
    return min(named) if recorded == len(named) == 1 else channel


def rows_heard(
    path: Path, rows: list[Row], channels: Mapping[int, int], channel: int, recorded: int
) -> list[Row]:
    """One recording's rows on the channel that is heard. Without any, its song would pass for silence."""
    named = {channels[row] for row, _ in rows if row in channels}
    heard = rows_on(rows, channels, heard_channel(named, channel, recorded))
    if rows and not heard:
        raise SongboxError(
            f"{path}, row {rows[0][0]}: by the column `channel` these labels are on channel {min(named)}, "
            f"counted from 1, but channel {channel} is heard; give --channel {min(named)}, "
            "or correct the column"
        )
    if len(heard) < len(rows):
        _warn_of_others(path, channel)
    return heard


def rows_on(rows: list[Row], channels: Mapping[int, int], channel: int) -> list[Row]:
    return [row for row in rows if channels.get(row[0], channel) == channel]


def _warn_of_others(path: Path, channel: int) -> None:
    warn_once(f"{path}: taking the rows of channel {channel}, counted from 1, and leaving out the others")


def lowest_channel(path: Path, channels: Mapping[int, int]) -> int:
    """The channel to take from a table that is read without its recordings."""
    named = set(channels.values())
    if len(named) > 1:
        _warn_of_others(path, min(named))
    return min(named, default=1)
