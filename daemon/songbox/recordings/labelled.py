"""A recording together with its label file."""

from dataclasses import dataclass
from pathlib import Path

from songbox.recordings.audio import read_header
from songbox.recordings.formats import read_sheet
from songbox.recordings.formats.channels import rows_heard
from songbox.recordings.formats.rows import Sheet
from songbox.recordings.formats.slips import Slip, settled, warn_of


@dataclass(frozen=True)
class Labelled:
    """A recording and its label file."""

    audio: Path
    labels: Path
    entry: str | None = None
    """The recording's name in a label file that it shares with others."""
    channel: int | None = None
    """The channel that holds the song, for `read_audio` and for tables with a channel column."""

    def read(self) -> tuple[Sheet, list[Slip]]:
        sheet = read_sheet(self.labels, self.entry, lambda: read_header(self.audio).rate)
        header, rows = read_header(self.audio), sheet.rows
        if sheet.channels:
            rows = rows_heard(self.labels, rows, sheet.channels, self.channel or 1, header.channels)
        rows, slips = settled(self.labels, rows, header.duration_s)
        warn_of(self.labels, slips)
        return sheet._replace(rows=rows), slips
