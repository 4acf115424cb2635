"""Read and write the labels of a recording, in whichever format they are."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.audio import AUDIO_SUFFIXES, duration_s, read_header
from songbox.recordings.folders import find_labelled
from songbox.recordings.formats import FORMATS, Format, format_by_name, format_of, notmat, read_sheet
from songbox.recordings.formats.channels import lowest_channel, rows_on
from songbox.recordings.formats.rows import CONTROL, AudioReference, Part, Sheet, Span, in_order
from songbox.recordings.formats.slips import Slip, settled, warn_of
from songbox.recordings.labelled import Labelled as Labelled
from songbox.song import UNKNOWN, Segment
from songbox.support.atomic import atomic_write

_NOT_TEXT = re.compile(r"[\ud800-\udfff\ufffe\uffff]")


def read_segments(source: Labelled | Path | str, channel: int | None = None) -> list[Segment]:
    """The segments of one recording, in time order. A segment that has no label yet is UNKNOWN.

    `source` is a label file in any format, or a recording that has one. `channel` counts from 1, and chooses
    among the rows of a table that has a channel column. To train or to score, use `read_reference`.
    """
    if not isinstance(source, Labelled):
        path = Path(source)
        if path.suffix.lower() not in AUDIO_SUFFIXES:
            return _read_alone(path, channel)
        [source] = find_labelled([path], channel)
    return [segment for _, segment in _sheet(source).rows]


def _read_alone(path: Path, channel: int | None) -> list[Segment]:
    def rate() -> int:
        raise SongboxError(f"{path}: is timed in samples, so it can be read only with its recording")

    sheet = read_sheet(path, None, rate)
    channels = sheet.channels or {}
    rows, slips = settled(path, rows_on(sheet.rows, channels, channel or lowest_channel(path, channels)))
    warn_of(path, slips)
    return [segment for _, segment in rows]


def read_with_slips(recording: Labelled) -> tuple[list[Segment], list[Slip]]:
    """`read_segments`, and the slips that were settled in them."""
    sheet, slips = recording.read()
    return [segment for _, segment in sheet.rows], slips


def read_reference(recording: Labelled) -> list[Segment]:
    """The segments, with each of `read_unlabelled` as one UNKNOWN. All the time between is silence."""
    sheet, seconds = _sheet(recording), duration_s(recording.audio)
    segments = [segment for _, segment in sheet.rows]
    if sheet.labelled is None:
        return segments
    stretches = _unlabelled(sheet, seconds)
    named_to_s = max((end_s for _, end_s in sheet.labelled), default=0.0)
    kept = [s for s in segments if s.label != UNKNOWN or s.onset_s < named_to_s]
    return sorted([*kept, *(Segment(*stretch, UNKNOWN) for stretch in stretches)])


def read_unlabelled(recording: Labelled) -> list[Span]:
    """The stretches, in seconds, that nobody looked at.

    They lie outside Koumura's sequences, and from where a .not.mat file holds only placeholders.
    """
    return _unlabelled(_sheet(recording), duration_s(recording.audio))


def read_with_confidences(recording: Labelled) -> list[tuple[Segment, float | None]]:
    """Each of `read_segments`, with the number in the table's `confidence` column, if any."""
    sheet = _sheet(recording)
    return [(segment, (sheet.confidences or {}).get(row)) for row, segment in sheet.rows]


def write_segments(recording: Labelled, segments: Iterable[Segment], afresh: bool = False) -> int:
    """Replace the recording's segments in its label file, whole or not at all, and count them.

    See `render_segments`. Callers decide whether a file may be replaced.
    """
    path, segments = recording.labels, list(segments)
    keep = path.exists() and not afresh
    try:
        data = render_segments({recording: segments}, keep)
        # Through a link, which would otherwise become a file of its own.
        with atomic_write(path.resolve() if keep else path) as partial:
            partial.write_bytes(data)
            if keep:
                partial.chmod(path.stat().st_mode)
    except OSError as error:
        raise SongboxError(f"{path}: cannot be written ({error.strerror})") from error
    return len(segments)


def render_segments(songs: Mapping[Labelled, list[Segment]], keep: bool, renaming: bool = False) -> bytes:
    """The label file that these recordings share, as it would be with these segments.

    With `keep` the file keeps its format and all else that it holds: other recordings, columns, tiers and
    variables. Otherwise it takes the format that its name shows. A changed segment loses its confidence,
    unless `renaming`. Segments that overlap or that the format cannot hold are a SongboxError.
    """
    [path] = {recording.labels for recording in songs}
    kind = format_of(path) if keep else format_by_name(path)
    if not kind:
        raise SongboxError(f"{path}: left as it is, because it holds something other than labels")
    parts = []
    for recording, segments in songs.items():
        rate, channels, seconds = read_header(recording.audio)
        rows = list(enumerate(segments, 1))
        first_rows = {segment.label: row for row, segment in reversed(rows)}
        for label, row in first_rows.items():
            _check(f"{path}, row {row}", kind, label)
        ordered, channel = in_order(path, rows, seconds), recording.channel or 1
        parts.append(Part(ordered, recording.entry, recording.audio.name, rate, seconds, channel, channels))
    data = kind.render(AudioReference(path, parts, keep, renaming))
    if keep and kind in (FORMATS["audacity"], FORMATS["textgrid"]) and b"\r\n" in path.read_bytes():
        return data.replace(b"\n", b"\r\n")
    return data


def _check(where: str, kind: Format, label: str) -> None:
    if not label or label != label.strip() or CONTROL.search(label) or _NOT_TEXT.search(label):
        raise SongboxError(f"{where}: {label[:40]!r} is no label; give text, without spaces around it")
    if kind is FORMATS["notmat"]:
        notmat.check_label(where, label)


def _sheet(recording: Labelled) -> Sheet:
    return recording.read()[0]


def _unlabelled(sheet: Sheet, seconds: float) -> list[Span]:
    if sheet.labelled is None:
        return []
    # A note may reach past its sequence.
    named = (segment[:2] for _, segment in sheet.rows if segment.label != UNKNOWN)
    stretches, end_s = [], 0.0
    for start_s, stop_s in sorted([*sheet.labelled, *named, (math.inf, math.inf)]):
        if end_s < min(start_s, seconds):
            stretches.append((end_s, min(start_s, seconds)))
        end_s = max(end_s, stop_s)
    return stretches
