"""Write segments into a table. In an existing table, only the lines of changed segments are rewritten."""

import codecs
import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from songbox.errors import SongboxError
from songbox.recordings.formats.channels import listed_channels, read_channels, song_channel
from songbox.recordings.formats.columns import COLUMNS, RECORDINGS, TIMES
from songbox.recordings.formats.rows import (
    NUMBER,
    ROUNDING_US,
    FileEdit,
    RecordingEdit,
    format_time,
    to_float,
)
from songbox.recordings.formats.slips import find_originals, is_point
from songbox.recordings.formats.table import TableRow, read_table
from songbox.song import Segment
from songbox.support.spreadsheets import text_cell

_RAVEN = ("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")
# A new row takes these from its recording's first row.
_INHERITED = (
    *RECORDINGS,
    *("start", "annot_path", "annotation", "sequence", "view", "channel", "low_freq_hz", "high_freq_hz"),
)
_LENGTHS = ("delta_time_s", "duration_s", "duration", "durations")


def render(edit: FileEdit) -> bytes:
    if edit.keep:
        return _TableEditor(edit).render()
    [recording], name = edit.recordings, edit.path.name.lower()
    rows = map(_cells, recording.segments)
    if not name.endswith(".selections.txt"):
        return _join([COLUMNS, *rows], "\t" if name.endswith(".tsv") else ",")
    channel, high_hz = str(recording.channel), f"{recording.audio.rate / 2:.1f}"
    selections = (
        [str(number), "Spectrogram 1", channel, onset, offset, "0.0", high_hz, label]
        for number, (onset, offset, label) in enumerate(rows, 1)
    )
    return _join([[*_RAVEN, "Annotation"], *selections], "\t")


def _cells(segment: Segment) -> list[str]:
    return [format_time(segment.onset_s), format_time(segment.offset_s), text_cell(segment.label)]


def _join(rows: Iterable[Sequence[str]], separator: str, newline: str = "\n") -> bytes:
    text = io.StringIO()
    # Between spaces an empty cell would vanish.
    quoting: Final = csv.QUOTE_ALL if separator == " " else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting).writerows(rows)
    return text.getvalue().encode()


class _TableEditor:
    """Holds a table's lines, which are parsed once however many of its recordings change."""

    def __init__(self, edit: FileEdit) -> None:
        self._edit = edit
        self._header, stream = read_table(edit.path)
        self._records = [record for record in stream if record.segment]
        data = edit.path.read_bytes()
        # Without its byte order mark, Excel would misread the file that it wrote.
        self._bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._newline = "\r\n" if b"\r\n" in data else "\n"
        self._lines = data.removeprefix(self._bom).splitlines(keepends=True)
        if not self._lines[-1].endswith((b"\n", b"\r")):
            self._lines[-1] += self._newline.encode()
        self._added: defaultdict[int, list[bytes]] = defaultdict(list)  # after each row
        self._comma = any("," in cell for name in self._header.times for cell in self._column(name))
        used = (int(cell) for cell in self._column("selection") if cell.isdecimal() and len(cell) < 20)
        self._channel_cells = {record.row: record.channel for record in self._records if record.channel}
        self._channels = read_channels(edit.path, self._header, self._channel_cells)
        self._selections = itertools.count(1 + max(used, default=0))

    def render(self) -> bytes:
        header = self._header
        if header.cells[-1].encode() not in self._lines[header.row - 1]:  # Raven's table had no label column.
            self._lines[header.row - 1] = _join([header.cells], header.separator, self._newline)
        by_entry: defaultdict[str, list[TableRow]] = defaultdict(list)
        for record in self._records:
            by_entry[record.recording].append(record)
        for recording in self._edit.recordings:
            self._apply(recording, self._records if recording.entry is None else by_entry[recording.entry])
        self._check_channels()
        lines = (line + b"".join(self._added.get(row, ())) for row, line in enumerate(self._lines, 1))
        return self._bom + b"".join(lines)

    def _check_channels(self) -> None:
        old, new = self._channels, read_channels(self._edit.path, self._header, self._channel_cells)
        if old.by_row and new.by_row and (old.first, old.is_placeholder) != (new.first, new.is_placeholder):
            raise SongboxError(
                f"{self._edit.path}: left as it is, because without this channel's last row the rows of "
                "another channel would pass for its labels; mark the sound as unsure instead"
                + (", or name the column `channel_from_0`" if old.first == 0 else "")
            )

    def _apply(self, recording: RecordingEdit, records: list[TableRow]) -> None:
        listed = listed_channels(self._channels, (record.row for record in records))
        channel = song_channel(self._channels, listed, recording.channel, recording.audio.channels)
        on_channel = [each for each in records if self._channels.by_row.get(each.row, channel) == channel]
        rate, in_samples = recording.audio.rate, TIMES[self._header.times] is None
        per_second = rate if in_samples else 1
        old: defaultdict[Segment, list[TableRow]] = defaultdict(list)  # Raven has a row for each view
        for record in on_channel:
            if (s := record.segment) and not is_point(s):
                old[Segment(s.onset_s / per_second, s.offset_s / per_second, s.label)].append(record)
        first = self._by_column((on_channel or records)[0]) if records else {}
        if not on_channel:
            first["channel"] = str(channel - (self._channels.first == 0))
        originals = find_originals(old, recording.segments, rate if in_samples else 1e6)
        after = records[0].row - 1 if records else len(self._lines)
        for segment in recording.segments:
            original = originals.get(segment)
            if in_samples:
                onset_s, offset_s = (round(time_s * rate) / rate for time_s in segment[:2])
                segment = Segment(onset_s, offset_s, segment.label)
            if original:
                for record in old.pop(original):
                    self._change(record, original, segment, rate)
                    after = record.row
            else:
                self._added[after].append(self._new_line(segment, recording.entry, rate, first))
                self._channel_cells[-channel] = first.get("channel", "")  # No row has this key.
        for record in itertools.chain.from_iterable(old.values()):
            self._lines[record.row - 1] = b""
            self._channel_cells.pop(record.row, None)

    def _change(self, record: TableRow, old: Segment, new: Segment, rate: int) -> None:
        moved = max(abs(old.onset_s - new.onset_s), abs(old.offset_s - new.offset_s)) > ROUNDING_US * 1e-6
        if not moved and old.label == new.label:
            return
        cells = self._by_column(record)
        changes = self._times(new, rate, cells) if moved else {}
        if not self._edit.renaming and NUMBER.fullmatch(cells.get("confidence", "")):
            changes["confidence"] = ""
        self._lines[record.row - 1] = self._line(new.label, changes, record.cells)

    def _new_line(self, segment: Segment, entry: str | None, rate: int, first: dict[str, str]) -> bytes:
        cells = {self._header.recording: entry or ""} if self._header.recording else {}
        if self._header.is_raven:
            cells |= {"view": "Spectrogram 1", "low_freq_hz": "0", "high_freq_hz": f"{rate // 2}"}
        cells |= {name: cell for name, cell in first.items() if name in _INHERITED}
        cells |= {"selection": str(next(self._selections)), **self._times(segment, rate, first)}
        return self._line(segment.label, cells, [""] * len(self._header.names))

    def _times(self, segment: Segment, rate: int, sibling: dict[str, str]) -> dict[str, str]:
        """Fill every column that depends on the times, so that a table with two units stays consistent."""
        shift_s = 0.0
        # Another row of the recording shows where it starts in Raven's series of files.
        if self._header.is_raven and "file_offset_s" in sibling:
            shift_s = to_float(sibling["begin_time_s"]) - to_float(sibling["file_offset_s"])
        cells = dict.fromkeys(_LENGTHS, format_time(segment.offset_s - segment.onset_s))
        cells["file_offset_s"] = format_time(segment.onset_s)
        for pair, unit in TIMES.items():
            for name, time_s in zip(pair, segment[:2], strict=True):
                cells[name] = format_time((time_s + shift_s) * unit) if unit else str(round(time_s * rate))
        return {name: cell.replace(".", ",") for name, cell in cells.items()} if self._comma else cells

    def _line(self, label: str, changes: dict[str, str], cells: list[str]) -> bytes:
        changes = changes | {self._header.label: text_cell(label)}
        row = [changes.get(name, cell) for name, cell in zip(self._header.names, cells, strict=True)]
        return _join([row], self._header.separator, self._newline)

    def _by_column(self, record: TableRow) -> dict[str, str]:
        return dict(zip(self._header.names, record.cells, strict=True))

    def _column(self, name: str) -> list[str]:
        place = self._header.place(name)
        return [] if place is None else [record.cells[place] for record in self._records]
