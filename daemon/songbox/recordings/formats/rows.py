"""What the label formats share: rows, their text, and the checks on their times."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TextIO

from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

MAX_FILE_BYTES = 100_000_000
MAX_ROWS = 5_000_000
MAX_HEAD_LINES = 100
TIME_DECIMALS = 6  # a thirtieth of a sample
ROUNDING_US = 2  # how far writing a time and reading it back may move it
END_SLACK_S = 0.01  # labelling programs round the last offset up to a spectrogram frame
NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d{1,2})?")
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_HEAD_BYTES = 1 << 16
_BLOCK = 1_000_000  # bytes or characters
_MAX_TIME_S = 1e10
_MAX_DIGITS = 100  # several hundred would be infinite as a float
_SECONDS = "the times seem to be in seconds, which is not this file's unit"
_TELLING_ROWS = 5  # fewer may really be clicks
_OVERLAP_SLACK_S = 0.5 / SAMPLE_RATE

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
    channels: dict[int, int] | None = None
    """By row, from 1."""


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
    recorded_channels: int


class AudioReference(NamedTuple):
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


def count_bytes(path: Path, wanted: bytes) -> int:
    """How many of the file's bytes are among `wanted`: a quick measure of what parsing it would build."""
    check_size(path)
    with path.open("rb") as file:
        return sum(block.count(byte) for block in iter(partial(file.read, _BLOCK), b"") for byte in wanted)


def count_rows(path: Path, max_bytes: int = MAX_FILE_BYTES) -> int:
    """The lines after the first. Refuses a file that is past a limit, without parsing or holding it."""
    rows, open_line, last = -1, 0, "\n"
    with _text(path) as file:
        check_size(path, max_bytes)
        while block := file.read(_BLOCK):
            # Some programs end every line twice.
            rows += block.count("\n") - block.count("\n\n")
            if open_line + len(block.partition("\n")[0]) > _BLOCK:
                raise SongboxError(f"{path}: a line may hold {_BLOCK:,} characters at most")
            open_line, last = len(block.rpartition("\n")[2]), block[-1]
            if rows + (last != "\n") > MAX_ROWS:
                raise SongboxError(f"{path}: a label file may hold {MAX_ROWS:,} rows at most; split it")
    return max(0, rows + (last != "\n"))


def read_lines(path: Path, max_bytes: int = MAX_FILE_BYTES) -> Iterator[str]:
    count_rows(path, max_bytes)
    with _text(path) as file:
        for line in file:
            yield line.removesuffix("\n")


@contextmanager
def _text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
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
    if len(cell) > _MAX_DIGITS or not NUMBER.fullmatch(cell):
        raise SongboxError(f"{where}: {name} is {cell[:40]!r}; it must be a number, like 1234.5")
    return float(cell.replace(",", "."))


def parse_label(where: str, cell: str) -> str:
    """A segment that was drawn but never named is unknown."""
    if CONTROL.search(cell := cell.replace("\N{NO-BREAK SPACE}", " ").strip()):
        raise SongboxError(f"{where}: the label {cell[:40]!r} holds a control character")
    # A Mac may write é as two characters, which would be a second class that looks the same.
    return unicodedata.normalize("NFC", cell) or UNKNOWN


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
    return abs(one_s - other_s) <= ROUNDING_US * 1e-6


def overlaps(earlier: Segment, later: Segment) -> bool:
    return later.onset_s < earlier.offset_s - _OVERLAP_SLACK_S


def in_order(path: Path, rows: Iterable[Row], duration_s: float | None = None) -> list[Segment]:
    """One recording's segments in time order, checked."""
    rows = sorted(rows, key=itemgetter(1))
    if len(rows) >= _TELLING_ROWS:
        refuse_tiny(path, rows, "the times are in the wrong unit, as if divided by 1000 twice")
    for row, (onset_s, offset_s, _) in rows:
        if onset_s < 0:
            raise SongboxError(f"{path}, row {row}: the onset {onset_s} s is before the recording starts")
        if not offset_s > onset_s:
            raise SongboxError(
                f"{path}, row {row}: the offset {offset_s} s is not after the onset {onset_s} s"
            )
        if duration_s is not None and offset_s > duration_s + END_SLACK_S:
            raise SongboxError(
                f"{path}, row {row}: the offset {offset_s} s is past the end of the recording "
                f"({duration_s:.3f} s); are the times in the wrong unit, such as milliseconds or samples, "
                "or do they run on through several files?"
            )
        if offset_s > _MAX_TIME_S:
            raise SongboxError(f"{path}, row {row}: the offset {offset_s} s is no time in a recording")
    for (earlier_row, earlier), (row, later) in itertools.pairwise(rows):
        if overlaps(earlier, later):
            raise SongboxError(
                f"{path}, row {row}: starts at {later.onset_s} s and so overlaps row {earlier_row}, "
                f"which ends at {earlier.offset_s} s"
            )
    return [segment for _, segment in rows]
