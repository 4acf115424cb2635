"""The types, text reading and checks that all label formats share."""

import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TextIO

from songbox.errors import SongboxError
from songbox.recordings.audio import AudioHeader
from songbox.recordings.notices import file_errors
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
_IN_SECONDS = "the times seem to be in seconds, which is not this file's unit"
_MIN_ROWS_FOR_UNIT = 5  # fewer may really be clicks
_OVERLAP_SLACK_S = 0.5 / SAMPLE_RATE

Row = tuple[int, Segment]
"""A segment, with the row that a spreadsheet or its labelling program shows it in."""
Span = tuple[float, float]


class ChannelColumn(NamedTuple):
    """What a table's `channel` column says."""

    by_row: Mapping[int, int] = {}
    """The channel of each row that names one, counted from 1."""
    first: int | None = 1
    """The table's number for the first channel. It is None if that is not shown, and 1 is then assumed."""
    highest: int = 0
    is_placeholder: bool = False
    """Programs that write Raven's tables often put a 1 in every row, whichever channel they labelled."""


class Annotation(NamedTuple):
    """One recording's part of a label file."""

    rows: list[Row]
    labelled: list[Span] | None = None
    """The stretches that somebody labelled, if the file shows that they are not the whole recording."""
    in_samples: bool = False
    confidences: Mapping[int, float] = {}
    """The confidence of each row that has one."""
    channels: ChannelColumn = ChannelColumn()
    slips: Sequence[tuple[int, str]] = ()

    @property
    def segments(self) -> list[Segment]:
        return [segment for _, segment in self.rows]


class RecordingEdit(NamedTuple):
    """The segments to write for one recording, checked and in time order.

    The other fields are as in `LabelledRecording`.
    """

    segments: list[Segment]
    entry: str | None
    channel: int
    audio_name: str
    audio: AudioHeader


class FileEdit(NamedTuple):
    """What to write to a label file. Only a table or Koumura's XML can hold several recordings."""

    path: Path
    recordings: list[RecordingEdit]
    keep: bool
    """Whether the file exists, and must keep all else that it holds."""
    renaming: bool
    """Whether classes change their names, so that a segment with a new label keeps its confidence."""


def check_size(path: Path, max_bytes: int = MAX_FILE_BYTES) -> None:
    if path.stat().st_size > max_bytes:
        raise SongboxError(f"{path}: a label file may hold {max_bytes // 10**6} MB at most; split it")


def count_bytes(path: Path, wanted: bytes) -> int:
    """Count the bytes that are among `wanted`, as a quick measure of what parsing the file would build."""
    check_size(path)
    with path.open("rb") as file:
        return sum(block.count(byte) for block in iter(partial(file.read, _BLOCK), b"") for byte in wanted)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with file_errors(path), path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise SongboxError(f'{path}: is not UTF-8 text; save it as UTF-8 ("CSV UTF-8" in Excel)') from error


def count_rows(path: Path, max_bytes: int = MAX_FILE_BYTES) -> int:
    """Count the lines after the first. Refuse a file that is past a limit, without parsing or holding it."""
    rows, open_line, last = -1, 0, "\n"
    with open_text(path) as file:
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
    count_rows(path, max_bytes)  # This checks the limits and the encoding.
    with file_errors(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            yield line.removesuffix("\n")


def head_lines(path: Path) -> list[str]:
    """Read enough of any file to tell its format."""
    with file_errors(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        # Without its zeros UTF-16 is recognised too, and then refused for its encoding.
        return file.read(_HEAD_BYTES).replace("\0", "").lstrip("\ufffd").split("\n")[:MAX_HEAD_LINES]


def parse_number(where: str, name: str, cell: str) -> float:
    if len(cell) > _MAX_DIGITS or not NUMBER.fullmatch(cell):
        raise SongboxError(f"{where}: {name} is {cell[:40]!r}; it must be a number, like 1234.5")
    return to_float(cell)


def to_float(number: str) -> float:
    return float(number.replace(",", "."))


def parse_label(where: str, cell: str) -> str:
    """Check and normalise a label. An empty one is UNKNOWN."""
    if CONTROL.search(cell := cell.replace("\N{NO-BREAK SPACE}", " ").strip()):
        raise SongboxError(f"{where}: the label {cell[:40]!r} holds a control character")
    # A Mac may write é as two characters, which would be a second class that looks the same.
    return unicodedata.normalize("NFC", cell) or UNKNOWN


def format_time(time_s: float) -> str:
    return f"{time_s:.{TIME_DECIMALS}f}"


def refuse_tiny(path: Path, rows: Sequence[Row], cause: str = _IN_SECONDS) -> None:
    """Times that are a thousand times too small leave most segments under a millisecond."""
    tiny = [(row, s) for row, s in rows if 0 < s.offset_s - s.onset_s < 1e-3]
    if 2 * len(tiny) > len(rows):
        row, (onset_s, offset_s, _) = tiny[0]
        length = f"{1e3 * (offset_s - onset_s):.2g} ms"
        raise SongboxError(f"{path}, row {row}: lasts {length}, and most rows are as short; {cause}")


def overlaps(earlier: Segment, later: Segment) -> bool:
    return later.onset_s < earlier.offset_s - _OVERLAP_SLACK_S


def check_times(path: Path, rows: Sequence[Row], duration_s: float | None = None) -> None:
    """Refuse impossible times in one recording's rows, which must be in time order."""
    if len(rows) >= _MIN_ROWS_FOR_UNIT:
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
