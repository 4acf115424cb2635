"""Read a recording and its labels through, as training will, and note what looks wrong."""

import hashlib
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.audio import AudioHeader, read_blocks, read_header
from songbox.recordings.formats.slips import Slip
from songbox.recordings.segments import Labelled, read_reference, read_with_slips
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

MIN_CONTRAST_DB = 3.0
MAX_CLIPPED_SHARE = 0.05
_FRAME_SAMPLES = 128
_MIN_FRAMES = 50
_FULL_SCALE = 0.999


class Examined(NamedTuple):
    recording: Labelled
    header: AudioHeader
    segments: list[Segment]
    unlabelled_s: float
    digest: bytes
    """Of the sound, to tell copies."""
    doubts: list[str]
    slips: list[Slip]


def examine_all(recordings: Iterable[Labelled]) -> Generator[Examined | SongboxError, None, None]:
    for recording in recordings:
        try:
            yield examine(recording)
        except SongboxError as error:
            yield error


def examine(recording: Labelled) -> Examined:
    header, reference = read_header(recording.audio), read_reference(recording)
    edges = SAMPLE_RATE * np.array([0.0, *(time_s for s in reference for time_s in s[:2])])
    # What lies after each edge: silence (0), a syllable (1) or something unlabelled (2).
    kinds = np.array([0, *(kind for s in reference for kind in (2 if s.label == UNKNOWN else 1, 0))])
    frames, decibels, clipped = np.zeros(3), np.zeros(3), np.zeros(3)
    digest, start, sounds = hashlib.blake2b(), 0, False
    for block in read_blocks(recording.audio, channel=recording.channel):
        digest.update(block.tobytes())
        sounds = sounds or bool(block.any())
        framed = block[: len(block) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
        kind = kinds[edges.searchsorted(start + (np.arange(len(framed)) + 0.5) * _FRAME_SAMPLES) - 1]
        # Of the first difference, so that hum and rumble do not count.
        power = np.square(np.diff(framed), dtype=float).mean(axis=1)
        frames += np.bincount(kind, minlength=3)
        decibels += np.bincount(kind, 10 * np.log10(power + 1e-12), minlength=3)
        clipped += np.bincount(kind, np.abs(framed).max(axis=1) >= _FULL_SCALE, minlength=3)
        start += len(block)

    channel = f"channel {recording.channel or 1}"
    hint = f"; is the song in another of its {header.channels}? Give --channel" if header.channels > 1 else ""
    doubts = []
    if frames[1] and not sounds:
        doubts.append(f"has labels, but {channel} is digital silence{hint}")
    elif min(frames[:2]) >= _MIN_FRAMES and np.diff(decibels[:2] / frames[:2])[0] < MIN_CONTRAST_DB:
        doubts.append(
            f"in {channel} the syllables are no louder than the gaps, as if {recording.labels.name} "
            f"were shifted or another recording's{hint}"
        )
    if clipped[1] > MAX_CLIPPED_SHARE * frames[1]:
        doubts.append(f"{clipped[1] / frames[1]:.0%} of the song is clipped; lower the recording gain")
    unlabelled_s = sum(s.offset_s - s.onset_s for s in reference if s.label == UNKNOWN)
    doubts = [f"{recording.audio}: {doubt}" for doubt in doubts]
    segments, slips = read_with_slips(recording)
    return Examined(recording, header, segments, unlabelled_s, digest.digest(), doubts, slips)


def unreadable(recordings: Iterable[Path], channel: int | None) -> Generator[SongboxError, None, None]:
    """The faults of recordings that have no labels."""
    for audio in recordings:
        try:
            for _ in read_blocks(audio, channel=channel):
                pass
        except SongboxError as error:
            yield error
