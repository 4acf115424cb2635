"""Read labels without their audio: many recordings, each with its name and its local start time."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings import formats
from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.clock import dates_in, recording_of, start_time
from songbox.recordings.folders import find_label_files
from songbox.recordings.formats import format_by_name, named_after, slips, table
from songbox.recordings.formats.channels import listed_channels, read_channels, song_rows
from songbox.recordings.formats.columns import TIMES, require_once
from songbox.recordings.formats.rows import MAX_ROWS, Row, count_rows
from songbox.recordings.matching import first_difference, list_first
from songbox.recordings.notices import warn_once
from songbox.song import SAMPLE_RATE, Segment
from songbox.support.times import AmbiguousDateError, day_comes_first, parse_datetime

MAX_TABLE_BYTES = 500_000_000
_AUDIO_SUFFIX = re.compile(f"({'|'.join(map(re.escape, AUDIO_SUFFIXES))})$", re.IGNORECASE)
_FIX = "write it like 2012-03-22 08:57"


class TimedLabels(NamedTuple):
    """`start_time` is in Unix seconds, or None where neither a `start` column nor the recording tells it."""

    name: str
    start_time: float | None
    segments: list[Segment]


@dataclass
class _Folder:
    """What the label files that are read together tell about each other."""

    dates: frozenset[str] = frozenset()
    channels: dict[int, str] = field(default_factory=dict)
    """The first recording that was read from each channel, by the channel's number in its table."""


def read_recordings(path: Path, folder: _Folder | None = None) -> list[TimedLabels]:
    """Read a label file of any format. It is one recording, unless it names several."""
    kind, folder = formats.format_of(path), folder or _Folder()
    if not kind or kind.read is table.read:
        return _read_table(path, folder)
    # Only Koumura's files count in samples, and his program records at our rate.
    groups: dict[tuple[float | None, str], list[Row]] = {
        (None, name): formats.in_seconds(path, annotation, SAMPLE_RATE).rows
        for name, annotation in formats.read_annotations(path).items()
    }
    return _recordings(path, named_after(path)[-1], groups, folder)


def read_folder(folder: Path) -> Iterator[TimedLabels]:
    """Read all the label files in and under a folder. A recording labelled in two formats counts once."""
    files = sorted(find_label_files(folder), key=lambda path: (path.parent, path.suffix.lower() != ".csv"))
    _check_rows(folder, files)
    untimed, any_timed, shared = [], False, _Folder(dates_in(files))
    for _, together in itertools.groupby(files, lambda path: path.parent):
        for recording in _each_once(list(together), shared):
            if recording.start_time is not None:
                any_timed = True
            elif recording.segments:
                untimed.append(recording.name)
            yield recording
    if any_timed and untimed:
        warn_once(f"{folder}: some recordings have a clock time, but these have none: {list_first(untimed)}")


def _check_rows(folder: Path, files: list[Path]) -> None:
    """Counting lines takes a hundredth of the time that reading them does."""
    counts = (
        count_rows(path, MAX_TABLE_BYTES) for path in files if format_by_name(path) in formats.LINE_FORMATS
    )
    if any(total > MAX_ROWS for total in itertools.accumulate(counts)):
        raise SongboxError(f"{folder}: its label files may hold {MAX_ROWS:,} rows at most; give a part of it")


def _each_once(files: list[Path], folder: _Folder) -> Iterator[TimedLabels]:
    seen: dict[str, tuple[Path, TimedLabels]] = {}
    for path in files:
        for recording in read_recordings(path, folder):
            name = _AUDIO_SUFFIX.sub("", recording.name)
            first_path, first = seen.setdefault(name, (path, recording))
            if format_by_name(first_path) is format_by_name(path):
                yield recording
            elif (at_s := first_difference(first.segments, recording.segments)) is not None:
                fault = f"{first_path} and {path.name} label {name}, and differ from {at_s:.3f} s"
                if first_path.suffix.lower() != ".csv":
                    raise SongboxError(f"{fault}; keep one")
                warn_once(f"{fault}; taking {first_path.name}")


def _read_table(path: Path, folder: _Folder) -> list[TimedLabels]:
    header, table_rows = table.read_table(path, MAX_TABLE_BYTES)
    if TIMES[header.times] is None:
        raise SongboxError(f"{path}: is timed in samples at an unknown rate; it needs onset_s and offset_s")
    for name in {"start", header.recording or "start"}.intersection(header.names):
        require_once(f"{path}, row {header.row}", header.names, name)
    required = [(name, header.names.index(name)) for name in ("start", "recording") if name in header.names]
    start_at = header.place("start")
    groups: defaultdict[tuple[str | None, str], list[Row]] = defaultdict(list)
    channel_cells = {}
    for row, cells, recording, segment, repeat, channel_cell in table_rows:
        for name, place in required:
            if not cells[place]:
                raise SongboxError(f"{path}, row {row}: {name} is empty; fill it in on every row")
        if channel_cell:
            channel_cells[row] = channel_cell
        if segment and not repeat:
            groups[None if start_at is None else cells[start_at], recording].append((row, segment))

    channels = read_channels(path, header, channel_cells)
    times = _start_times(path, {start: rows[0][0] for (start, _), rows in groups.items() if start})
    recordings: defaultdict[tuple[float | None, str], list[Row]] = defaultdict(list)
    for (start, name), rows in groups.items():
        recordings[times[start] if start else None, name] += song_rows(path, rows, channels, None, None)
        if channels.by_row and (listed := listed_channels(channels, (row for row, _ in rows))):
            folder.channels.setdefault(min(listed) - (channels.first == 0), name or path.name)
    if len(folder.channels) > 1:
        (one, this), (other, that), *_ = folder.channels.items()
        warn_once(
            f"taking each recording's lowest channel, which is {one} in {this} but {other} in {that}; "
            "check that these are the same bird"
        )
    read = _recordings(path, named_after(path)[-1] if header.is_raven else path.stem, recordings, folder)
    # The only file that a series names may be a later one, whose clock times would then be shifted.
    if header.lacks_file_offset and len(read) == 1 and read[0].start_time:
        own, named = (recording_of(Path(PureWindowsPath(name).name)) for name in (path.name, read[0].name))
        if own.stem != named.stem:
            raise table.needs_file_offset(path)
    return read


def _recordings(
    path: Path, stem: str, groups: Mapping[tuple[float | None, str], list[Row]], folder: _Folder
) -> list[TimedLabels]:
    """`groups` has the rows by the start and the name that the file gives them, if it does."""
    # A table may name a recording by its path on another computer.
    audio = {name: path.parent / PureWindowsPath(name).name if name else path for _, name in groups}
    recordings, all_slips, dates = [], [], folder.dates | dates_in(audio.values())
    for (start, name), rows in groups.items():
        kept, found = slips.correct(path, rows)
        all_slips += found
        time = _clock_time(audio[name], dates) if start is None else start
        recordings.append(TimedLabels(name or stem, time, [segment for _, segment in kept]))
    slips.warn_of(path, all_slips)
    return recordings


def _clock_time(audio: Path, dates: frozenset[str]) -> float | None:
    try:
        return start_time(audio, dates)
    except (OSError, ValueError):  # no file can have that name
        return None


def _start_times(path: Path, rows: dict[str, int]) -> dict[str, float]:
    """A date such as 03/04/2012 is read in the order that the table's other dates show."""
    day_first, times = day_comes_first(rows), {}
    for cell, row in rows.items():
        where = f"{path}, row {row}: start is {cell[:40]!r}"
        try:
            times[cell] = parse_datetime(cell, day_first).timestamp()
        except AmbiguousDateError as error:
            raise SongboxError(
                f"{where}, and the table does not show if day or month is first; {_FIX}"
            ) from error
        except (ValueError, OverflowError, OSError) as error:
            raise SongboxError(f"{where}, not a date with a time of day; {_FIX}") from error
    return times
