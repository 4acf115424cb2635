"""Read and write the labels of a recording, in whichever format they are."""

import math
import re
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.audio import AUDIO_SUFFIXES, duration_s, read_header
from songbox.recordings.folders import find_labelled, find_recordings
from songbox.recordings.formats import FORMATS, format_by_name, format_of, merged, read_annotations
from songbox.recordings.formats.rows import CONTROL, Annotation, FileEdit, RecordingEdit, Span, check_times
from songbox.recordings.formats.slips import Slip
from songbox.recordings.labelled import LabelledRecording, checked
from songbox.song import UNKNOWN, Segment
from songbox.support.atomic import atomic_write

_NOT_TEXT = re.compile(r"[\ud800-\udfff\ufffe\uffff]")


def read_segments(source: LabelledRecording | Path | str, channel: int | None = None) -> list[Segment]:
    """Read the segments of one recording, in time order. A segment that has no label yet is UNKNOWN.

    `source` is a label file in any format, or a recording that has one. `channel` counts from 1, and chooses
    among the rows of a table that has a channel column. To train or to score, use `read_reference`.
    """
    if isinstance(source, LabelledRecording):
        return source.read().segments
    path = Path(source)
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return find_labelled([path], channel)[0].read().segments
    annotations = read_annotations(path)
    if len(names := annotations.keys() - {""}) > 1:
        raise SongboxError(f"{path}: labels {len(names)} recordings; give one of the recordings instead")
    annotation = merged(annotations)
    if annotation.in_samples:  # Only the recording can tell the sample rate.
        try:
            [recording] = (
                r for r in find_recordings([path.parent], channel).labelled if r.labels.samefile(path)
            )
        except (SongboxError, ValueError) as error:
            raise SongboxError(f"{path}: is timed in samples, so give its recording instead") from error
        return recording.read().segments
    return checked(path, annotation, channel, None).segments


def read_with_slips(recording: LabelledRecording) -> tuple[list[Segment], list[Slip]]:
    """Read the segments, and the slips that were corrected in them."""
    annotation = recording.read()
    return annotation.segments, list(annotation.slips)


def read_reference(recording: LabelledRecording) -> list[Segment]:
    """Read the segments, with each unlabelled stretch as one UNKNOWN. All the time between is silence."""
    annotation = recording.read()
    if annotation.labelled is None:
        return annotation.segments
    last_s = max((end_s for _, end_s in annotation.labelled), default=0.0)
    kept = [s for s in annotation.segments if s.label != UNKNOWN or s.onset_s < last_s]
    stretches = _unlabelled(annotation, duration_s(recording.audio))
    return sorted([*kept, *(Segment(*stretch, UNKNOWN) for stretch in stretches)])


def read_unlabelled(recording: LabelledRecording) -> list[Span]:
    """Read the stretches that nobody labelled: outside Koumura's sequences, or at a .not.mat's end."""
    return _unlabelled(recording.read(), duration_s(recording.audio))


def read_with_confidences(recording: LabelledRecording) -> list[tuple[Segment, float | None]]:
    """Read each segment with the number in the table's `confidence` column, if it has one."""
    annotation = recording.read()
    return [(segment, annotation.confidences.get(row)) for row, segment in annotation.rows]


def write_segments(
    recording: LabelledRecording, segments: Iterable[Segment], replace_all: bool = False
) -> int:
    """Replace the recording's segments in its label file, whole or not at all, and count them.

    With `replace_all`, nothing of an existing file is kept. The caller decides whether it may be replaced.
    """
    path, segments = recording.labels, list(segments)
    keep = path.exists() and not replace_all
    try:
        data = render_segments({recording: segments}, keep)
        # A link is followed, because it would otherwise be replaced by a file.
        with atomic_write(path.resolve() if keep else path) as partial:
            partial.write_bytes(data)
            if keep:
                partial.chmod(path.stat().st_mode)
    except OSError as error:
        raise SongboxError(f"{path}: cannot be written ({error.strerror})") from error
    return len(segments)


def render_segments(
    songs: Mapping[LabelledRecording, list[Segment]], keep: bool, renaming: bool = False
) -> bytes:
    """Return the bytes that the label file of these recordings would hold with these segments.

    With `keep` the file keeps its format and all else that it holds: other recordings, columns, tiers and
    variables. Otherwise it takes the format that its name shows. A changed segment loses its confidence,
    unless `renaming`. Segments that overlap or that the format cannot hold are a SongboxError.
    """
    [path] = {recording.labels for recording in songs}
    kind = format_of(path) if keep else format_by_name(path)
    if not kind:
        raise SongboxError(f"{path}: left as it is, because it holds something other than labels")
    recordings = []
    for recording, segments in songs.items():
        rows, audio = list(enumerate(segments, 1)), read_header(recording.audio)
        for label, row in {segment.label: row for row, segment in reversed(rows)}.items():
            if not label or label != label.strip() or CONTROL.search(label) or _NOT_TEXT.search(label):
                raise SongboxError(
                    f"{path}, row {row}: {label[:40]!r} is no label; give text, without spaces around it"
                )
        check_times(path, sorted(rows, key=itemgetter(1)), audio.duration_s)
        entry, channel = recording.entry, recording.channel or 1
        recordings.append(RecordingEdit(sorted(segments), entry, channel, recording.audio.name, audio))
    data = kind.render(FileEdit(path, recordings, keep, renaming))
    if keep and kind in (FORMATS["audacity"], FORMATS["textgrid"]) and b"\r\n" in path.read_bytes():
        return data.replace(b"\n", b"\r\n")
    return data


def _unlabelled(annotation: Annotation, seconds: float) -> list[Span]:
    if annotation.labelled is None:
        return []
    # A note may reach past its sequence.
    known = (segment[:2] for segment in annotation.segments if segment.label != UNKNOWN)
    stretches, end_s = [], 0.0
    for start_s, stop_s in sorted([*annotation.labelled, *known, (math.inf, math.inf)]):
        if end_s < min(start_s, seconds):
            stretches.append((end_s, min(start_s, seconds)))
        end_s = max(end_s, stop_s)
    return stretches
