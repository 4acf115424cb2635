"""Write segments into a table, keeping its other recordings and its other columns."""

import csv
import io
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from songbox.recordings.formats.columns import COLUMNS, RECORDINGS, TIMES, Header
from songbox.recordings.formats.rows import Target, forebears, format_time, parse_time, read_lines
from songbox.recordings.formats.table import Record, read_table, text_cell
from songbox.song import Segment

_RAVEN = ("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)", "High Freq (Hz)")
# A new row takes these from its recording's first row.
_INHERITED = (
    *RECORDINGS,
    *("start", "annot_path", "annotation", "sequence", "view", "channel", "low_freq_hz", "high_freq_hz"),
)
_LENGTHS = ("delta_time_s", "duration_s", "duration", "durations")


def render_csv(target: Target, segments: Sequence[Segment]) -> bytes:
    if target.keep:
        return _edit(target, segments)
    separator = "\t" if target.path.suffix.lower() == ".tsv" else ","
    return _join([COLUMNS, *map(_cells, segments)], separator).encode()


def render_raven(target: Target, segments: Sequence[Segment]) -> bytes:
    if target.keep:
        return _edit(target, segments)
    rows = (
        [str(number), "Spectrogram 1", "1", onset, offset, "0.0", f"{target.rate / 2:.1f}", label]
        for number, (onset, offset, label) in enumerate(map(_cells, segments), 1)
    )
    return _join([[*_RAVEN, "Annotation"], *rows], "\t").encode()


def _cells(segment: Segment) -> list[str]:
    return [format_time(segment.onset_s), format_time(segment.offset_s), text_cell(segment.label)]


def _join(rows: Iterable[Sequence[str]], separator: str) -> str:
    text = io.StringIO()
    # Between spaces an empty cell would vanish.
    quoting: Final = csv.QUOTE_ALL if separator == " " else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)
    return text.getvalue()


def _edit(target: Target, segments: Sequence[Segment]) -> bytes:
    header, stream = read_table(target.path)
    records = list(stream)
    own = [record for record in records if record.segment and target.entry in (None, record.recording)]
    replaced = {record.row for record in own}
    others = [record for record in records if record.row not in replaced]
    at = sum(record.row < own[0].row for record in others) if own else len(others)
    rows = [record.cells for record in others]
    rows[at:at] = _edited_rows(target, header, records, own, segments)
    title = "".join(f"{line}\n" for line in read_lines(target.path)[: header.row - 1])
    text = title + _join([header.cells, *rows], header.separator)
    # Without its byte order mark, Excel would misread the file that it wrote.
    with target.path.open("rb") as file:
        return text.encode("utf-8-sig" if file.read(3) == "".encode("utf-8-sig") else "utf-8")


def _edited_rows(
    target: Target, header: Header, records: list[Record], own: list[Record], segments: Sequence[Segment]
) -> Iterator[list[str]]:
    names = header.names
    per_second = target.rate if TIMES[header.times] is None else 1
    old: defaultdict[Segment, list[list[str]]] = defaultdict(list)
    for record in own:
        if was := record.segment:
            old[Segment(was.onset_s / per_second, was.offset_s / per_second, was.label)].append(record.cells)
    comma = any("," in r.cells[names.index(name)] for r in records for name in header.times)
    first = dict(zip(names, own[0].cells, strict=True)) if own else {}
    fresh = {
        "view": "Spectrogram 1",
        "channel": "1",
        "low_freq_hz": "0",
        "high_freq_hz": f"{target.rate // 2}",
    }
    fresh = (fresh if header.is_raven else {}) | {header.recording or "": target.entry or ""}
    fresh |= {name: cell for name, cell in first.items() if name in _INHERITED}
    shift_s = 0.0
    if header.is_timed_per_file and own:
        begin_s, in_file_s = (parse_time("", "", first[name]) for name in ("begin_time_s", "file_offset_s"))
        shift_s = begin_s - in_file_s
    used = (r.cells[names.index("selection")] for r in records if "selection" in names)
    selections = itertools.count(1 + max((int(cell) for cell in used if cell.isdecimal()), default=0))

    came_from = forebears(old, segments)
    for segment in segments:
        was = came_from.get(segment)
        changes = {} if was == segment else {"confidence": "", header.label: text_cell(segment.label)}
        if not was or was[:2] != segment[:2]:
            times = _time_cells(segment, target.rate, shift_s)
            changes |= {name: cell.replace(".", ",") if comma else cell for name, cell in times.items()}
        if not was:
            changes = fresh | {"selection": str(next(selections))} | changes
        for cells in old[was] if was else [[""] * len(names)]:
            yield [changes.get(name, cell) if name else cell for name, cell in zip(names, cells, strict=True)]


def _time_cells(segment: Segment, rate: int, shift_s: float) -> dict[str, str]:
    """Every column that a segment's times decide, so that a table with two units stays in step."""
    cells = dict.fromkeys(_LENGTHS, format_time(segment.offset_s - segment.onset_s))
    cells["file_offset_s"] = format_time(segment.onset_s)
    for pair, unit in TIMES.items():
        for name, time_s in zip(pair, segment[:2], strict=True):
            cells[name] = format_time((time_s + shift_s) * unit) if unit else str(round(time_s * rate))
    return cells
