"""Read a table's `channel` column. Rows of other channels are another microphone's, often another bird's."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.formats.columns import TableHeader
from songbox.recordings.formats.rows import ChannelColumn, Row
from songbox.recordings.notices import warn_once

_ANY = re.compile(r"|-1([.,]0*)?|nan?|none", re.IGNORECASE)  # -1 is DAS's
_WHOLE = re.compile(r"([0-9]{1,4})([.,]0*)?")
NAME_THE_COLUMN = "name the column `channel_from_0` or `channel_from_1`"


def read_channels(path: Path, header: TableHeader, cells: Mapping[int, str]) -> ChannelColumn:
    """A row that names no channel belongs to every channel, and is left out."""
    listed = {cell for cell in set(cells.values()) if not _ANY.fullmatch(cell)}
    numbers = {cell: int(whole[1]) for cell in listed if (whole := _WHOLE.fullmatch(cell))}
    if len(listed) > max(1, len(numbers)):
        row = next(row for row, cell in cells.items() if cell in listed and cell not in numbers)
        raise SongboxError(
            f"{path}, row {row}: the column `channel` holds {cells[row][:40]!r}; number the channels from 1"
        )
    first = 0 if 0 in numbers.values() else header.first_channel
    by_row = {row: numbers[cell] + (first == 0) for row, cell in cells.items() if cell in numbers}
    highest = max(by_row.values(), default=0)
    return ChannelColumn(by_row, first, highest, header.is_raven and highest == 1)


def listed_channels(channels: ChannelColumn, rows: Iterable[int]) -> set[int]:
    return {channels.by_row[row] for row in rows if row in channels.by_row}


def song_channel(channels: ChannelColumn, listed: set[int], channel: int, recorded: int | None) -> int:
    """Choose among a recording's `listed` channels for `channel` of its `recorded` channels."""
    # A mono file may have been cut out of the recording that was labelled.
    return min(listed) if len(listed) == 1 and (recorded == 1 or channels.is_placeholder) else channel


def song_rows(
    path: Path, rows: list[Row], channels: ChannelColumn, asked: int | None, recorded: int | None
) -> list[Row]:
    """Keep one recording's rows on the `asked` channel. `recorded` counts its channels, if that is known."""
    if not channels.by_row or not (listed := listed_channels(channels, (row for row, _ in rows))):
        return rows
    channel = song_channel(channels, listed, asked or (1 if recorded else min(listed)), recorded)
    # Only a table that counts from 1 can hold the number of the recording's last channel.
    if channels.first is None and (channels.highest < recorded if recorded else asked):
        doubt = f"{path}: the column `channel` may count from 0 or from 1"
        if not asked:
            raise SongboxError(f"{doubt}; {NAME_THE_COLUMN}, or give --channel if it counts from 1")
        warn_once(f"{doubt}, and is taken to count from 1; {NAME_THE_COLUMN}")
    if channels.is_placeholder and asked and asked != channel:
        warn_once(f"{path}: every row says channel 1; taking the rows for labels of channel {asked}")
    kept = [row for row in rows if channels.by_row.get(row[0], channel) == channel]
    if not kept:  # The song would pass for silence.
        raise SongboxError(
            f"{path}, row {rows[0][0]}: by the column `channel` these labels are on channel "
            f"{min(listed)}, counted from 1, but channel {channel} is read; "
            f"give --channel {min(listed)}, or correct the column"
        )
    if len(kept) < len(rows):
        warn_once(f"{path}: taking the rows of channel {channel}, counted from 1, and leaving out the others")
    return kept
