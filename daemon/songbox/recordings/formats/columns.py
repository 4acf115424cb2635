"""Find a table's header, whichever program named its columns."""

import re
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import MAX_HEAD_LINES

COLUMNS = ("onset_s", "offset_s", "label")
# In each list the first that is there counts. A unit of None is the recording's samples.
TIMES = {
    ("onset_s", "offset_s"): 1,  # songbox, vak, crowsetta
    ("start_seconds", "stop_seconds"): 1,  # DAS
    ("onsets", "offsets"): 1,  # AVN
    ("begin_time_s", "end_time_s"): 1,  # Raven
    ("onset", "offset"): 1,
    ("onset_ms", "offset_ms"): 1000,
    ("onset_sample", "offset_sample"): None,  # vak, crowsetta
}
_LABELS = ("label", "labels", "annotation", "syllable", "name", "cluster")
RAVEN_RECORDINGS = ("begin_path", "begin_file")
RECORDINGS = (
    *("recording", "notated_path", "audio_path", "audio_file", "files", "file", "filename", "file_name"),
    *RAVEN_RECORDINGS,
)
_RAVEN_OWN = (
    *("selection", "view", "channel", "confidence", "end_file", "end_path", *RECORDINGS),
    *("notes", "note", "comment", "comments", "remarks", ""),
    *("score", "rank", "detector", "occupancy", "tags"),
)
# Raven's measurements that have no unit, such as `Begin Date`, `Peak Time Relative` and `PFC Num Inf Pts`.
_RAVEN_UNITLESS = re.compile(r"^(begin|beg|end|pfc)_|(^|_)(date|time|hour|rel|relative)(_|$)")
_SEPARATORS = ",;\t| "


class TableHeader(NamedTuple):
    row: int
    separator: str
    cells: list[str]
    names: list[str]
    """The cells as `column_name` spells them. The fields below are among these."""
    times: tuple[str, str]
    label: str
    recording: str | None

    @property
    def is_raven(self) -> bool:
        return self.times[0] == "begin_time_s"

    @property
    def is_das(self) -> bool:
        return self.times[0] == "start_seconds"

    @property
    def is_timed_per_file(self) -> bool:
        """Raven's times run on through a series of files, and another column gives the time in each."""
        return self.is_raven and "file_offset_s" in self.names


def column_name(cell: str) -> str:
    """`Onset (s)` and `ONSET_S` are both onset_s."""
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def find_header(lines: list[str]) -> tuple[int, str] | None:
    """The header's row and separator. A title may stand above it."""
    for row, line in enumerate(lines[:MAX_HEAD_LINES], 1):
        for separator in _SEPARATORS if re.search("onset|start|begin", line, re.IGNORECASE) else "":
            names = set(map(column_name, line.split(separator)))
            if any(names >= set(pair) for pair in TIMES) and names & {*_LABELS, "begin_time_s"}:
                return row, separator
    return None


def column_names(lines: list[str]) -> set[str]:
    """Of the table that these lines start, if they start one."""
    if not (found := find_header(lines)):
        return set()
    row, separator = found
    return set(map(column_name, lines[row - 1].split(separator)))


def read_header(path: Path, row: int, separator: str, cells: list[str]) -> TableHeader:
    where = f"{path}, row {row}"
    names = [column_name(cell) for cell in cells]
    times = next((pair for pair in TIMES if set(names) >= set(pair)), None)
    if times is None:
        raise SongboxError(f"{where}: needs the columns {', '.join(COLUMNS)}; check the quotation marks")
    label = next((name for name in _LABELS if name in names), None)
    if label == "name" and times[0] != "start_seconds" and times[0] != "begin_time_s":
        raise SongboxError(f"{where}: `name` may be the label or the recording; name one column label")
    if label is None or (label == "cluster" and times[0] == "begin_time_s"):
        # Raven's users name their own column. Its measurements have a unit in brackets.
        own = [n for n, cell in zip(names, cells, strict=True) if "(" not in cell and n not in _RAVEN_OWN]
        own = [name for name in own if not _RAVEN_UNITLESS.search(name)]
        if len(own) > 1:
            raise SongboxError(f"{where}: any of {', '.join(own)} may hold the labels; name one Annotation")
        if not own:
            cells, names = [*cells, "Annotation"], [*names, "annotation"]
        label = own[0] if own else "annotation"
    for name in (*times, label):
        require_once(where, names, name)
    recording = next((name for name in RECORDINGS if name in names), None)
    return TableHeader(row, separator, cells, names, times, label, recording)


def require_once(where: str, names: list[str], name: str) -> None:
    if names.count(name) != 1:
        raise SongboxError(f"{where}: needs exactly one column named {name}")
