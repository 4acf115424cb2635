"""Cuts recordings of any length into clips of a few seconds, and splits off the validation clips."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from songbox.errors import SongboxError
from songbox.offline.dataset import obstacle
from songbox.recordings.audio import duration_s, highest_hz, read_blocks
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_reference
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio, Segment

CLIP_S = 3.0
MARGIN_S = 0.3
KEPT_QUIET_CLIPS = 200
HELD_OUT_SHARE = 0.15
MAX_HELD_OUT_S = 60.0
EDGE_S = 1e-3
FOREIGN = " ?"
"""A syllable of none of the classes, which is learnt as unknown. No label file can hold this label."""


@dataclass(frozen=True, eq=False)
class Clip:
    """A part of a recording. Its segments' times count from the clip's start."""

    audio: Audio
    segments: list[Segment]
    model_labelled: bool = False
    """Such a clip is never held out, because its labels prove nothing."""

    @property
    def seconds(self) -> float:
        return len(self.audio) / SAMPLE_RATE

    @property
    def sequence(self) -> list[str]:
        return [UNKNOWN if segment.label == FOREIGN else segment.label for segment in self.segments]


@dataclass(frozen=True)
class ClipSet:
    labels: list[str]
    sequences: list[list[str]]
    """Each recording's labels, in order."""
    song: list[Clip]
    quiet: list[Clip]
    """The loudest clips without song, because calls and wing flaps teach more than silence does."""
    highest_hz: int
    """The top of the band that every recording holds."""
    model_labelled: Counter[str] = field(default_factory=Counter)
    """The syllables in `sequences` that came from unlabelled song."""

    @property
    def examples(self) -> Counter[str]:
        """Model-labelled syllables are only the typical ones, so they do not show how a class varies."""
        return Counter(label for sequence in self.sequences for label in sequence) - self.model_labelled


def load_clips(recordings: Sequence[LabelledRecording]) -> ClipSet:
    # Every label file is checked before any audio is read, so that a fault shows at once.
    rows = [read_reference(recording) for recording in recordings]
    sequences = [[segment.label for segment in segments] for segments in rows]
    known = [segment for segments in rows for segment in segments if segment.label != UNKNOWN]
    labels = sorted({segment.label for segment in known})
    where = recordings[0].labels.parent
    if cause := obstacle(len(labels), sum(s.offset_s - s.onset_s for s in known)):
        raise SongboxError(f"{where}: {cause}")

    song: list[Clip] = []
    quiet: list[tuple[float, int, Clip]] = []
    clips = (clip for item in zip(recordings, rows, strict=True) for clip in _cut(*item))
    for number, clip in enumerate(clips):
        if set(clip.sequence) - {UNKNOWN}:
            song.append(_trimmed(clip))
        elif not clip.segments:
            heapq.heappush(quiet, (float(np.diff(clip.audio).var()), number, clip))
            if len(quiet) > KEPT_QUIET_CLIPS:
                heapq.heappop(quiet)
    if not any(clip.audio.any() for clip in song):
        raise SongboxError(
            f"{where}: the labelled audio is digital silence in channel {recordings[0].channel or 1}; "
            "choose the song's with --channel"
        )
    quiet.sort(key=lambda kept: kept[1])
    shared_hz = min(highest_hz(recording.audio) for recording in recordings)
    return ClipSet(labels, sequences, song, [clip for *_, clip in quiet], shared_hz)


def hold_out(song: list[Clip], rng: np.random.Generator) -> list[Clip]:
    """Choose the validation clips. They never hold more than a third of any class's examples."""
    spare = Counter(label for clip in song for label in clip.sequence)
    spare = Counter({label: count if label == UNKNOWN else count // 3 for label, count in spare.items()})
    left_s = min(HELD_OUT_SHARE * sum(clip.seconds for clip in song), MAX_HELD_OUT_S)
    held = []
    for index in rng.permutation(len(song)):
        counts = Counter(song[index].sequence)
        # A clip of nothing but `?` would fill the validation with what cannot be scored.
        if left_s > 0 and counts <= spare and counts.keys() != {UNKNOWN} and not song[index].model_labelled:
            held.append(index)
            spare -= counts
            left_s -= song[index].seconds
    return [song[index] for index in sorted(held)]


def _cut(recording: LabelledRecording, segments: list[Segment]) -> Iterator[Clip]:
    """Yield clips that end between syllables. Only the current clip is in memory."""
    blocks = read_blocks(recording.audio, channel=recording.channel)
    pending, start = np.zeros(0, np.float32), 0
    for end_s, inside in _clip_ends(list(_split_unknown(segments)), duration_s(recording.audio)):
        wanted = round(end_s * SAMPLE_RATE) - start
        while len(pending) < wanted and (block := next(blocks, None)) is not None:
            pending = np.concatenate([pending, block])
        audio, pending = pending[:wanted].copy(), pending[wanted:]
        if len(audio) > 1:
            yield _clip(audio, inside, start)
        start += wanted


def _clip(audio: Audio, segments: list[Segment], start: int) -> Clip:
    """Make a clip of audio that begins at the sample `start`, on the segments' clock."""
    start_s, seconds = start / SAMPLE_RATE, len(audio) / SAMPLE_RATE
    moved = (Segment(max(on - start_s, 0), min(off - start_s, seconds), label) for on, off, label in segments)
    return Clip(audio, [s for s in moved if s.offset_s > s.onset_s])


def _split_unknown(segments: list[Segment]) -> Iterator[Segment]:
    """An unlabelled stretch can last hours, so split it to let clips end inside it."""
    for segment in segments:
        count = int((segment.offset_s - segment.onset_s) / MARGIN_S) if segment.label == UNKNOWN else 1
        edges = np.linspace(segment.onset_s, segment.offset_s, max(count, 1) + 1).tolist()
        yield from (Segment(*piece, segment.label) for piece in itertools.pairwise(edges))


def _trimmed(clip: Clip) -> Clip:
    """Drop most of an unlabelled stretch at either end, as it would teach nothing."""
    first, last = clip.segments[0], clip.segments[-1]
    known = [segment for segment in clip.segments if segment.label != UNKNOWN]
    start, end = 0, len(clip.audio)
    if first.label == UNKNOWN and first.onset_s < EDGE_S:
        start = max(0, round((known[0].onset_s - MARGIN_S) * SAMPLE_RATE))
    if last.label == UNKNOWN and last.offset_s > clip.seconds - EDGE_S:
        end = min(end, round((known[-1].offset_s + MARGIN_S) * SAMPLE_RATE))
    return _clip(clip.audio[start:end], clip.segments, start)


def _clip_ends(segments: list[Segment], seconds: float) -> Iterator[tuple[float, list[Segment]]]:
    """Yield the time at which each clip ends, and its segments."""
    start_s, inside = 0.0, list[Segment]()
    for segment in [*segments, None]:
        next_s = segment.onset_s if segment else seconds
        gap_from_s = inside[-1].offset_s if inside else start_s
        if next_s - gap_from_s > 4 * MARGIN_S or not (segment or inside):
            quiet_from_s = gap_from_s + MARGIN_S if inside else start_s
            if inside:
                yield quiet_from_s, inside
            start_s, inside = next_s - MARGIN_S if segment else seconds, []
            count = int(np.ceil((start_s - quiet_from_s) / CLIP_S))
            yield from ((end_s, []) for end_s in np.linspace(quiet_from_s, start_s, count + 1)[1:])
        elif not segment:
            yield seconds, inside
        elif inside and next_s - start_s > CLIP_S:
            start_s = (gap_from_s + next_s) / 2
            yield start_s, inside
            inside = []
        if segment:
            inside.append(segment)
