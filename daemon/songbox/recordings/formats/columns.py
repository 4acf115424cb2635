"""Find a table's header, whichever program named its columns."""

import re
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError

COLUMNS = ("onset_s", "offset_s", "label")
# Of each list, a table is read by the first names that it has. A unit is per second, or None for samples.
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
RECORDINGS = (
    *("recording", "notated_path", "audio_path", "audio_file", "files", "file", "filename", "file_name"),
    *("begin_path", "begin_file"),  # Raven
)
_RAVEN_COLUMNS = (
    *("selection", "view", "channel", "confidence", "end_file", "end_path", *RECORDINGS),
    *("notes", "note", "comment", "comments", "remarks", ""),
    *("score", "rank", "detector", "occupancy", "tags"),
)
# Raven's measurements that have no unit, such as `Begin Date`, `Peak Time Relative` and `PFC Num Inf Pts`.
_RAVEN_UNITLESS = re.compile(r"^(begin|beg|end|pfc)_|(^|_)(date|time|hour|rel|relative)(_|$)")
_MAX_HEADER_LENGTH = 1 << 16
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

    def place(self, name: str | None) -> int | None:
        return self.names.index(name) if name in self.names else None


def column_name(cell: str) -> str:
    """`Onset (s)` and `ONSET_S` are both onset_s."""
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def find_header(lines: list[str]) -> tuple[int, str, set[str]] | None:
    """Find the header's row, separator and column names. A title may stand above the header."""
    for row, line in enumerate((line[:_MAX_HEADER_LENGTH] for line in lines), 1):
        for separator in _SEPARATORS if re.search("onset|start|begin", line, re.IGNORECASE) else "":
            names = set(map(column_name, line.split(separator)))
            if any(names >= set(pair) for pair in TIMES) and names & {*_LABELS, "begin_time_s"}:
                return row, separator, names
    return None


def parse_header(path: Path, row: int, separator: str, cells: list[str]) -> TableHeader:
    where = f"{path}, row {row}"
    names = [column_name(cell) for cell in cells]
    times = next((pair for pair in TIMES if set(names) >= set(pair)), None)
    if times is None:
        raise SongboxError(f"{where}: needs the columns {', '.join(COLUMNS)}; check the quotation marks")
    label = next((name for name in _LABELS if name in names), None)
    if label == "name" and times[0] not in ("start_seconds", "begin_time_s"):
        raise SongboxError(f"{where}: `name` may be the label or the recording; name one column label")
    if label is None or (label == "cluster" and times[0] == "begin_time_s"):
        # Raven's users name their own column. Its measurements have a unit in brackets.
        added = [
            n for n, cell in zip(names, cells, strict=True) if "(" not in cell and n not in _RAVEN_COLUMNS
        ]
        added = [name for name in added if not _RAVEN_UNITLESS.search(name)]
        if len(added) > 1:
            raise SongboxError(f"{where}: any of {', '.join(added)} may hold the labels; name one Annotation")
        if not added:
            cells, names = [*cells, "Annotation"], [*names, "annotation"]
        label = added[0] if added else "annotation"
    for name in (*times, label):
        require_once(where, names, name)
    recording = next((name for name in RECORDINGS if name in names), None)
    return TableHeader(row, separator, cells, names, times, label, recording)


def require_once(where: str, names: list[str], name: str) -> None:
    if names.count(name) != 1:
        raise SongboxError(f"{where}: needs exactly one column named {name}")
