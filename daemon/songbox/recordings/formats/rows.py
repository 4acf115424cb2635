"""What the label formats share: rows, their text, and the checks on their times."""

import itertools
import re
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

MAX_FILE_BYTES = 100_000_000
MAX_HEAD_LINES = 100
TIME_DECIMALS = 6  # a thirtieth of a sample
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?")
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_HEAD_BYTES = 1 << 16
_ROUNDING_US = 2  # how far writing a time and reading it back may move it
_SECONDS = "the times seem to be in seconds, which is not this file's unit"
_TELLING_ROWS = 5  # fewer may really be clicks
_OVERLAP_SLACK_S = 0.5 / SAMPLE_RATE
_END_SLACK_S = 0.01  # labelling programs round the last offset up to a spectrogram frame

Row = tuple[int, Segment]
"""A segment, with the row that a spreadsheet or its labelling program shows it in."""
Span = tuple[float, float]


class Sheet(NamedTuple):
    """One recording's part of a label file, not yet checked."""

    rows: list[Row]
    labelled: list[Span] | None = None
    """Where somebody looked, if the file shows that it was not everywhere."""
    in_samples: bool = False
    confidences: dict[int, float] | None = None
    """By row."""


class Part(NamedTuple):
    """One recording's segments, checked and in time order, to be written."""

    segments: list[Segment]
    entry: str | None
    """The recording's name in a file that labels many."""
    audio_name: str
    rate: int
    duration_s: float
    channel: int
    """The one that the segments were heard on, from 1."""


class Target(NamedTuple):
    """What a label file is to hold. Only a table or Koumura's XML has more than one part."""

    path: Path
    parts: list[Part]
    keep: bool
    """Whether the file exists, and what else it holds is to be kept."""
    renaming: bool
    """Whether classes change their names, so that a segment with a new label keeps its confidence."""


def check_size(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    if path.stat().st_size > max_bytes:
        raise SongboxError(f"{path}: a label file may hold {max_bytes // 10**6} MB at most; split it")


def read_lines(path: Path, max_bytes: int = MAX_FILE_BYTES) -> list[str]:
    try:
        check_size(path, max_bytes)
        return path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SongboxError(f'{path}: is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)') from error


def head_lines(path: Path) -> list[str]:
    """Enough of any file to tell what it is."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            # Without its zeros UTF-16 is recognised too, and then refused for its encoding.
            return file.read(_HEAD_BYTES).replace("\0", "").lstrip("\ufffd").split("\n")[:MAX_HEAD_LINES]
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror}") from error


def parse_time(where: str, name: str, cell: str) -> float:
    if not NUMBER.fullmatch(cell):
        raise SongboxError(f"{where}: {name} is {cell[:40]!r}; it must be a number, like 1234.5")
    return float(cell.replace(",", "."))


def parse_label(where: str, cell: str) -> str:
    """A segment that was drawn but never named is unknown."""
    if CONTROL.search(cell := cell.replace("\N{NO-BREAK SPACE}", " ").strip()):
        raise SongboxError(f"{where}: the label {cell[:40]!r} holds a control character")
    return cell or UNKNOWN


def format_time(time_s: float) -> str:
    return f"{time_s:.{TIME_DECIMALS}f}"


def refuse_tiny(path: Path, rows: Sequence[Row], cause: str = _SECONDS) -> None:
    """Times that are a thousand times too small leave most segments under a millisecond."""
    tiny = [(row, s) for row, s in rows if 0 < s.offset_s - s.onset_s < 1e-3]
    if 2 * len(tiny) > len(rows):
        row, (onset_s, offset_s, _) = tiny[0]
        length = f"{1e3 * (offset_s - onset_s):.2g} ms"
        raise SongboxError(f"{path}, row {row}: lasts {length}, and most rows are as short; {cause}")


def same_time(one_s: float, other_s: float) -> bool:
    return abs(one_s - other_s) <= _ROUNDING_US * 1e-6


def forebears(old: Iterable[Segment], new: Sequence[Segment]) -> dict[Segment, Segment]:
    """The old segment that each new one was edited from: the one that it shares a boundary with."""
    unclaimed, found = set(old), dict[Segment, Segment]()
    slips_us = sorted(range(-_ROUNDING_US, _ROUNDING_US + 1), key=abs)
    for boundary in (attrgetter("onset_s"), attrgetter("offset_s")):
        at = {round(1e6 * boundary(segment)): segment for segment in unclaimed}
        for segment in [segment for segment in new if segment not in found]:
            for slip_us in slips_us:
                if was := at.pop(round(1e6 * boundary(segment)) + slip_us, None):
                    found[segment] = was
                    unclaimed.remove(was)
                    break
    return found


def overlaps(earlier: Segment, later: Segment) -> bool:
    return later.onset_s < earlier.offset_s - _OVERLAP_SLACK_S


def in_order(path: Path, rows: Iterable[Row], duration_s: float | None = None) -> list[Segment]:
    """One recording's segments in time order, checked."""
    rows = sorted(rows, key=lambda row: row[1])
    if len(rows) >= _TELLING_ROWS:
        refuse_tiny(path, rows, "the times are in the wrong unit, as if divided by 1000 twice")
    for row, (onset_s, offset_s, _) in rows:
        if onset_s < 0:
            raise SongboxError(f"{path}, row {row}: the onset {onset_s} s is before the recording starts")
        if not offset_s > onset_s:
            raise SongboxError(
                f"{path}, row {row}: the offset {offset_s} s is not after the onset {onset_s} s"
            )
        if duration_s is not None and offset_s > duration_s + _END_SLACK_S:
            raise SongboxError(
                f"{path}, row {row}: the offset {offset_s} s is past the end of the recording "
                f"({duration_s:.3f} s); are the times in the wrong unit, such as milliseconds or samples?"
            )
    for (earlier_row, earlier), (row, later) in itertools.pairwise(rows):
        if overlaps(earlier, later):
            raise SongboxError(
                f"{path}, row {row}: starts at {later.onset_s} s and so overlaps row {earlier_row}, "
                f"which ends at {earlier.offset_s} s"
            )
    return [segment for _, segment in rows]
