"""Read what a playback masked in saved song. The daemon notes it in a chunk after the WAV file's audio."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from songbox.errors import SongboxError
from songbox.recordings.notices import file_errors
from songbox.recordings.reviewed import original_copies
from songbox.song import SAMPLE_RATE, UNKNOWN

HEADER_BYTES = 44
CHUNK_ID = b"sbox"
MAX_CHUNK_BYTES = 1 << 20
MAX_MASK_GAP_SAMPLES = SAMPLE_RATE // 10  # a longer pause under a playback is a masked row of its own
_DETECTOR_FRAME = 256  # in the recordings that have no chunk

SampleSpan = tuple[int, int]


class SavedMask(NamedTuple):
    """A target and the playback after it, or a presentation, in samples. The label is the target's."""

    onset: int
    offset: int
    target_offset: int | None = None
    """From here on the playback may be heard. Song without the chunk does not say."""
    label: str = UNKNOWN
    confidence: float = 0.0
    is_presentation: bool = False

    def within(self, start: int, stop: int) -> "SavedMask":
        """The part in a recording of these samples. A target belongs to the recording that has its onset."""
        onset, offset = self.onset - start, min(self.offset, stop) - start
        if onset < 0:
            return SavedMask(0, offset, 0, is_presentation=self.is_presentation)
        target_offset = self.target_offset and min(self.target_offset - start, offset)
        return self._replace(onset=onset, offset=offset, target_offset=target_offset)


class StreamPosition(msgspec.Struct, frozen=True):
    """Where a recording's first sample lies in its box's stream, in the terms of the events."""

    run: str
    sample: int
    time: float


class Metadata(msgspec.Struct):
    """The chunk's content, as JSON."""

    name: str
    """The start of the name that the daemon gave the file, up to the box."""
    masks: list[SavedMask]
    """These are in order, and count from the start of the file."""
    model: str = ""
    """The hash of the model that labelled the targets."""
    labels_crc32: int | None = None
    """The checksum of the label file as the daemon wrote it."""
    start: StreamPosition | None = None
    save: str = "song"
    """The box's `save` when the recording began."""
    extra_channels: tuple[int, ...] = ()
    """The inputs that the file's channels after the first were recorded from."""

    def as_chunk(self) -> bytes:
        content = msgspec.json.encode(self)
        content += b" " * (len(content) % 2)  # RIFF's chunks are of even length
        return struct.pack("<4sI", CHUNK_ID, len(content)) + content


def read_masks(audio_path: Path) -> tuple[list[SavedMask], str]:
    """The masks, and the model that labelled their targets. Other audio than saved song has none."""
    metadata = read_metadata(audio_path)
    return (metadata.masks, metadata.model) if metadata else (_masks_from_labels(audio_path), "")


def read_metadata(path: Path) -> Metadata | None:
    try:
        with file_errors(path), path.open("rb") as file:
            header = file.read(HEADER_BYTES)
            if header[:4] + header[36:40] != b"RIFFdata":
                return None
            file.seek(int.from_bytes(header[40:], "little"), os.SEEK_CUR)
            if file.read(4) != CHUNK_ID:
                return None
            content = file.read(min(int.from_bytes(file.read(4), "little"), MAX_CHUNK_BYTES))
        return msgspec.json.decode(content, type=Metadata)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise SongboxError(f"{path}: is damaged at its end, where its masks are noted ({error})") from error


def _masks_from_labels(audio_path: Path) -> list[SavedMask]:
    """Song that was saved without the chunk has its masks as rows of `?` with confidence 0.

    Sound that the model passed over has such rows too. Its edges, where it does not touch a syllable,
    all lie a whole number of the detector's frames apart. Those of a mask do not.
    """
    # The real-time process imports this module, and the readers would slow its start.
    from songbox.recordings.formats import in_seconds, merged, read_annotations

    path = audio_path.with_suffix(".csv")
    if "_model-labelled-" not in path.name:
        return []
    unedited = original_copies(path)
    if not unedited and not path.is_file():
        return []
    annotation = in_seconds(path, merged(read_annotations(unedited[0] if unedited else path)), SAMPLE_RATE)
    candidates, edges = [], {0}
    for row, (onset_s, offset_s, label) in annotation.rows:
        span = round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE)
        if label == UNKNOWN and annotation.confidences.get(row) == 0:
            candidates.append(span)
        else:
            edges.update(span)
    return [
        SavedMask(run[0][0], run[-1][1])
        for run in _group(sorted(candidates), edges)
        if len({edge % _DETECTOR_FRAME for span in run for edge in span if edge not in edges}) > 1
    ]


def _group(spans: Iterable[SampleSpan], edges: set[int]) -> list[list[SampleSpan]]:
    """The spans, grouped where they lie close together with no syllable's edge between them."""
    runs: list[list[SampleSpan]] = []
    for start, end in spans:
        last = runs[-1][-1][1] if runs else -MAX_MASK_GAP_SAMPLES
        if start - last >= MAX_MASK_GAP_SAMPLES or not edges.isdisjoint(range(last, start)):
            runs.append([])
        runs[-1].append((start, end))
    return runs
