"""Write segments into a table. In one that exists, only the lines of changed segments lose their bytes."""

import codecs
import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final

from songbox.recordings.formats.channels import channels_by_row, first_number, heard_channel
from songbox.recordings.formats.columns import COLUMNS, RECORDINGS, TIMES
from songbox.recordings.formats.rows import (
    NUMBER,
    AudioReference,
    Part,
    format_time,
    parse_time,
    same_time,
)
from songbox.recordings.formats.slips import forebears, is_point
from songbox.recordings.formats.table import Record, read_table, text_cell
from songbox.song import Segment

_RAVEN = ("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")
# A new row takes these from its recording's first row.
_INHERITED = (
    *RECORDINGS,
    *("start", "annot_path", "annotation", "sequence", "view", "channel", "low_freq_hz", "high_freq_hz"),
)
_LENGTHS = ("delta_time_s", "duration_s", "duration", "durations")


def render_csv(target: AudioReference) -> bytes:
    if target.keep:
        return _Table(target).edited()
    [part] = target.parts
    separator = "\t" if target.path.suffix.lower() == ".tsv" else ","
    return _join([COLUMNS, *map(_cells, part.segments)], separator)


def render_raven(target: AudioReference) -> bytes:
    if target.keep:
        return _Table(target).edited()
    [part] = target.parts
    rows = (
        [str(number), "Spectrogram 1", str(part.channel), onset, offset, "0.0", f"{part.rate / 2:.1f}", label]
        for number, (onset, offset, label) in enumerate(map(_cells, part.segments), 1)
    )
    return _join([[*_RAVEN, "Annotation"], *rows], "\t")


def _cells(segment: Segment) -> list[str]:
    return [format_time(segment.onset_s), format_time(segment.offset_s), text_cell(segment.label)]


def _join(rows: Iterable[Sequence[str]], separator: str, newline: str = "\n") -> bytes:
    text = io.StringIO()
    # Between spaces an empty cell would vanish.
    quoting: Final = csv.QUOTE_ALL if separator == " " else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting).writerows(rows)
    return text.getvalue().encode()


class _Table:
    """A file's lines, parsed once however many of its recordings change."""

    def __init__(self, target: AudioReference) -> None:
        self._target = target
        self._header, stream = read_table(target.path)
        self._records = [record for record in stream if record.segment]
        data = target.path.read_bytes()
        # Without its byte order mark, Excel would misread the file that it wrote.
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        self._newline = "\r\n" if b"\r\n" in data else "\n"
        self._lines = data.removeprefix(self._mark).splitlines(keepends=True)
        if not self._lines[-1].endswith((b"\n", b"\r")):
            self._lines[-1] += self._newline.encode()
        self._added: defaultdict[int, list[bytes]] = defaultdict(list)  # after each row
        self._comma = any("," in cell for name in self._header.times for cell in self._column(name))
        used = (int(cell) for cell in self._column("selection") if cell.isdecimal() and len(cell) < 20)
        channel_cells = {record.row: record.channel for record in self._records if record.channel}
        self._channels = channels_by_row(target.path, self._header, channel_cells)
        self._first_channel = first_number(self._header, set(channel_cells.values()))
        self._selections = itertools.count(1 + max(used, default=0))

    def edited(self) -> bytes:
        header = self._header
        if header.cells[-1].encode() not in self._lines[header.row - 1]:  # Raven's had no labels yet
            self._lines[header.row - 1] = _join([header.cells], header.separator, self._newline)
        by_entry: defaultdict[str, list[Record]] = defaultdict(list)
        for record in self._records:
            by_entry[record.recording].append(record)
        for part in self._target.parts:
            self._edit(part, self._records if part.entry is None else by_entry[part.entry])
        lines = (line + b"".join(self._added.get(row, ())) for row, line in enumerate(self._lines, 1))
        return self._mark + b"".join(lines)

    def _edit(self, part: Part, own: list[Record]) -> None:
        named = {self._channels[record.row] for record in own if record.row in self._channels}
        channel = heard_channel(named, part.channel, part.recorded_channels)
        heard = [record for record in own if self._channels.get(record.row, channel) == channel]
        segments, in_samples = part.segments, TIMES[self._header.times] is None
        per_second = part.rate if in_samples else 1
        old: defaultdict[Segment, list[Record]] = defaultdict(list)  # Raven has a row for each view
        for record in heard:
            if (was := record.segment) and not is_point(was):
                old[Segment(was.onset_s / per_second, was.offset_s / per_second, was.label)].append(record)
        first = self._named((heard or own)[0]) if own else {}
        if not heard:
            first["channel"] = str(channel - 1 + self._first_channel)
        came_from = forebears(old, segments, part.rate) if in_samples else forebears(old, segments)
        after = own[0].row - 1 if own else len(self._lines)
        for segment in segments:
            was = came_from.get(segment)
            if in_samples:
                onset_s, offset_s = (round(time_s * part.rate) / part.rate for time_s in segment[:2])
                segment = Segment(onset_s, offset_s, segment.label)
            if was:
                for record in old.pop(was):
                    self._change(record, was, segment, part.rate)
                    after = record.row
            else:
                self._added[after].append(self._new_line(segment, part, first))
        for record in itertools.chain.from_iterable(old.values()):
            self._lines[record.row - 1] = b""

    def _change(self, record: Record, was: Segment, segment: Segment, rate: int) -> None:
        moved = not (same_time(was.onset_s, segment.onset_s) and same_time(was.offset_s, segment.offset_s))
        if not moved and was.label == segment.label:
            return
        cells = self._named(record)
        changes = self._times(segment, rate, cells) if moved else {}
        if not self._target.renaming and NUMBER.fullmatch(cells.get("confidence", "")):
            changes["confidence"] = ""
        self._lines[record.row - 1] = self._line(segment.label, changes, record.cells)

    def _new_line(self, segment: Segment, part: Part, first: dict[str, str]) -> bytes:
        cells = {self._header.recording: part.entry or ""} if self._header.recording else {}
        if self._header.is_raven:
            cells |= {"view": "Spectrogram 1", "low_freq_hz": "0", "high_freq_hz": f"{part.rate // 2}"}
        cells |= {name: cell for name, cell in first.items() if name in _INHERITED}
        cells |= {"selection": str(next(self._selections)), **self._times(segment, part.rate, first)}
        return self._line(segment.label, cells, [""] * len(self._header.names))

    def _times(self, segment: Segment, rate: int, like: dict[str, str]) -> dict[str, str]:
        """`like` is a row of the same recording, which shows where that starts in Raven's series of files."""
        shift_s = 0.0
        if self._header.is_timed_per_file and "file_offset_s" in like:
            shift_s = parse_time("", "", like["begin_time_s"]) - parse_time("", "", like["file_offset_s"])
        cells = _time_cells(segment, rate, shift_s)
        return {name: cell.replace(".", ",") for name, cell in cells.items()} if self._comma else cells

    def _line(self, label: str, changes: dict[str, str], cells: list[str]) -> bytes:
        changes = changes | {self._header.label: text_cell(label)}
        row = [changes.get(name, cell) for name, cell in zip(self._header.names, cells, strict=True)]
        return _join([row], self._header.separator, self._newline)

    def _named(self, record: Record) -> dict[str, str]:
        return dict(zip(self._header.names, record.cells, strict=True))

    def _column(self, name: str) -> list[str]:
        if name not in self._header.names:
            return []
        place = self._header.names.index(name)
        return [record.cells[place] for record in self._records]


def _time_cells(segment: Segment, rate: int, shift_s: float) -> dict[str, str]:
    """Every column that a segment's times decide, so that a table with two units stays in step."""
    cells = dict.fromkeys(_LENGTHS, format_time(segment.offset_s - segment.onset_s))
    cells["file_offset_s"] = format_time(segment.onset_s)
    for pair, unit in TIMES.items():
        for name, time_s in zip(pair, segment[:2], strict=True):
            cells[name] = format_time((time_s + shift_s) * unit) if unit else str(round(time_s * rate))
    return cells
