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
_RAVEN_UNITLESS = re.compile(
    r"((begin|end)_)?(date|hour|time|clock_time|date_time)|sample_length|pfc_.*"
    r"|((peak|center|min|max)_time|time_\d+)_rel(ative)?"
)
_RAVEN_UNIT = re.compile(r"\((m?s|k?Hz|dB|k?U|FS|bits|samples|frames)\b", re.IGNORECASE)
_FIRST_CHANNELS = {"channel_from_0": 0, "channel_from_1": 1}
MAX_HEADER_LENGTH = 1 << 16
SEPARATORS = ",;\t| "


class TableHeader(NamedTuple):
    row: int
    separator: str
    cells: list[str]
    names: list[str]
    """The cells as `column_name` spells them. The fields below are among these."""
    times: tuple[str, str]
    label: str
    recording: str | None
    first_channel: int | None
    """The number of the first channel, if the header shows it."""

    @property
    def is_raven(self) -> bool:
        return self.times[0] == "begin_time_s"

    @property
    def lacks_file_offset(self) -> bool:
        """Raven's times run on through a series of files, and `File Offset` gives the time in each file."""
        is_named = self.is_raven and self.recording in ("begin_path", "begin_file")
        return is_named and "file_offset_s" not in self.names

    def place(self, name: str | None) -> int | None:
        return self.names.index(name) if name in self.names else None


def column_name(cell: str) -> str:
    """`Onset (s)` and `ONSET_S` are both onset_s."""
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))


def find_header(lines: list[str]) -> tuple[int, str, set[str]] | None:
    """Find the header's row, separator and column names. A title may stand above the header."""
    for row, line in enumerate((line[:MAX_HEADER_LENGTH] for line in lines), 1):
        for separator in SEPARATORS if re.search("onset|start|begin", line, re.IGNORECASE) else "":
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
    usual = {"start_seconds": 0, "begin_time_s": 1}.get(times[0])  # DAS and Raven
    first_channel = next((_FIRST_CHANNELS[name] for name in names if name in _FIRST_CHANNELS), usual)
    names = ["channel" if name in _FIRST_CHANNELS else name for name in names]
    label = next((name for name in _LABELS if name in names), None)
    if label == "name" and times[0] not in ("start_seconds", "begin_time_s"):
        raise SongboxError(f"{where}: `name` may be the label or the recording; name one column label")
    if label is None or (label == "cluster" and times[0] == "begin_time_s"):
        # Raven's users name their own column. Most of its measurements have a unit in brackets.
        others = [
            (name, cell)
            for name, cell in zip(names, cells, strict=True)
            if not (name in _RAVEN_COLUMNS or _RAVEN_UNITLESS.fullmatch(name) or _RAVEN_UNIT.search(cell))
        ]
        added = [name for name, cell in others if "(" not in cell] or [name for name, _ in others]
        if len(added) > 1:
            raise SongboxError(f"{where}: any of {', '.join(added)} may hold the labels; name one Annotation")
        if not added:
            cells, names = [*cells, "Annotation"], [*names, "annotation"]
        label = added[0] if added else "annotation"
    for name in (*times, label):
        require_once(where, names, name)
    recording = next((name for name in RECORDINGS if name in names), None)
    return TableHeader(row, separator, cells, names, times, label, recording, first_channel)


def require_once(where: str, names: list[str], name: str) -> None:
    if names.count(name) != 1:
        raise SongboxError(f"{where}: needs exactly one column named {name}")
