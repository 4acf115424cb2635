"""Read a label file by itself, and write songbox's own: CSV with onset_s, offset_s, label and confidence.

`segments.py` reads and writes the labels of a recording, in any format.
"""

import csv
from collections.abc import Iterable
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.formats import read_sheet
from songbox.recordings.formats.channels import lowest_channel, rows_on
from songbox.recordings.formats.columns import COLUMNS
from songbox.recordings.formats.rows import TIME_DECIMALS, format_time
from songbox.recordings.formats.slips import settled, warn_of
from songbox.recordings.formats.table import text_cell
from songbox.song import SAMPLE_RATE, Segment, Syllable
from songbox.support.atomic import atomic_write

__all__ = ["read_labels", "text_cell", "to_segment", "write_labels"]


def read_labels(path: Path, duration_s: float | None = None) -> list[Segment]:
    """The segments in one recording's label file, of any format, in time order.

    With `duration_s`, they must also lie within the recording.
    """

    def rate() -> int:
        raise SongboxError(f"{path}: is timed in samples, so it can be read only with its recording")

    sheet = read_sheet(path, None, rate)
    channels = sheet.channels or {}
    rows, slips = settled(path, rows_on(sheet.rows, channels, lowest_channel(path, channels)), duration_s)
    warn_of(path, slips)
    return [segment for _, segment in rows]


def write_labels(path: Path, syllables: Iterable[Syllable]) -> int:
    """Write syllables as they come, and count them. `path` is replaced by a whole file or not at all."""
    count = 0
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*COLUMNS, "confidence"])
        for syllable in syllables:
            onset_s, offset_s, label = to_segment(syllable)
            times = map(format_time, (onset_s, offset_s))
            writer.writerow([*times, text_cell(label), f"{syllable.confidence:.4f}"])
            count += 1
    return count


def to_segment(syllable: Syllable) -> Segment:
    """The syllable as a label file holds it."""
    return Segment(
        round(syllable.onset_sample / SAMPLE_RATE, TIME_DECIMALS),
        round(syllable.offset_sample / SAMPLE_RATE, TIME_DECIMALS),
        syllable.label,
    )
