"""What a label file would hold after some changes. Nothing here touches the file itself.

`write_segments` goes through a whole file for each recording in it, and one edit may touch thousands of
recordings in one file. So it is given only an excerpt of such a file, and relabelling does without it.
"""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from songbox.errors import SongboxError
from songbox.recordings.formats import FORMATS, format_of
from songbox.recordings.formats.rows import in_order
from songbox.recordings.segments import Labelled, check_label, read_segments, write_segments
from songbox.review.koumura import Annotation
from songbox.review.marks import NOISE, Change, Mark, Marks
from songbox.review.sound import Recording
from songbox.review.tables import Table, is_table
from songbox.song import Segment

Rows = TypeVar("Rows")


class _Sheet(Protocol[Rows]):
    """A file in a format that may label many recordings."""

    def __bytes__(self) -> bytes: ...
    def segments(self, entry: str | None) -> list[Rows]: ...
    def relabel(self, rows: Rows, label: str, /, keep_confidence: bool) -> None: ...
    def remove(self, rows: Rows, /) -> None: ...
    def excerpt(self, recording: Labelled, path: Path) -> None: ...
    def absorb(self, recording: Labelled, path: Path) -> None: ...


class _Part(NamedTuple):
    """One recording's share of the changes."""

    recording: Recording
    on_file: list[Mark]
    """Its marks that the file has now, in time order."""
    changes: dict[int, Change]


def render(path: Path, recordings: Sequence[Recording], marks: Marks, changes: Sequence[Change]) -> bytes:
    """`marks` are as the file has them, without the changes."""
    for label in {change.mark.label for change in changes} - {NOISE}:
        check_label(path, label)
    grouped: defaultdict[int, dict[int, Change]] = defaultdict(dict)
    for change in changes:
        grouped[change.mark.recording][change.mark.id] = change
    parts = [
        _Part(recordings[index], [mark for mark in marks.of_recording(index) if mark.label != NOISE], own)
        for index, own in grouped.items()
    ]
    kind = format_of(path)
    sheet: _Sheet[Any] | None = None
    if is_table(path):
        sheet = Table(path)
    elif kind is FORMATS["koumura"]:
        sheet = Annotation(path)
    if sheet and all(change.after and not change.takes_room for change in changes):
        for part in parts:
            _relabel(part, sheet)
        return bytes(sheet)

    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        if sheet:
            for part in parts:
                sheet.excerpt(part.recording.source, draft)
                _write(part, draft)
                sheet.absorb(part.recording.source, draft)
            return bytes(sheet)
        draft.write_bytes(old := path.read_bytes())
        for part in parts:
            _write(part, draft)
        new = draft.read_bytes()
    from_windows = kind is not FORMATS["notmat"] and b"\r\n" in old and b"\r" not in new
    return new.replace(b"\n", b"\r\n") if from_windows else new


def _relabel(part: _Part, sheet: _Sheet[Rows]) -> None:
    for mark, rows in zip(part.on_file, sheet.segments(part.recording.source.entry), strict=True):
        if (change := part.changes.get(mark.id)) and change.mark.label == NOISE:
            sheet.remove(rows)
        elif change:
            sheet.relabel(rows, change.mark.label, keep_confidence=change.mark.confidence is not None)


def _write(part: _Part, draft: Path) -> None:
    source = replace(part.recording.source, labels=draft)
    # The file may have rounded a time that we gave it, and it knows its rows again by their exact times.
    segments = dict(zip((mark.id for mark in part.on_file), read_segments(source), strict=True))
    for id, (before, after) in part.changes.items():
        was = segments.pop(id, None)
        if after and after.label != NOISE:
            onset_s = was.onset_s if was and before and before.onset_s == after.onset_s else after.onset_s
            offset_s = (
                was.offset_s if was and before and before.offset_s == after.offset_s else after.offset_s
            )
            segments[id] = Segment(onset_s, offset_s, after.label)
    try:
        ordered = in_order(draft, enumerate(segments.values()))
    except SongboxError as error:
        raise SongboxError(f"Two syllables of {part.recording.name} would overlap.") from error
    try:
        write_segments(source, ordered)
    except SongboxError as error:
        raise SongboxError(str(error).replace(str(draft), str(part.recording.source.labels))) from error
