"""Write the recogniser's syllables as CSV, with the columns onset_s, offset_s, label and confidence."""

import csv
from collections.abc import Iterable
from pathlib import Path

from songbox.recordings.formats.columns import COLUMNS
from songbox.recordings.formats.rows import TIME_DECIMALS, format_time
from songbox.song import SAMPLE_RATE, Segment, Syllable
from songbox.support.atomic import atomic_write
from songbox.support.spreadsheets import text_cell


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
