"""Read labelled recordings as training will, and find what would spoil a model."""

import hashlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from songbox.model.manifest import MAX_CLASSES
from songbox.offline.bad_inputs import BadInputHandler
from songbox.recordings.audio import read_blocks, read_header
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.matching import list_first
from songbox.recordings.segments import read_reference, read_segments
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment

log = logging.getLogger(__name__)

MAX_SYLLABLES_S = 3600
MIN_CONTRAST_DB = 3.0
MAX_CLIPPED_SHARE = 0.05
FRAME_SAMPLES = 128
MIN_FRAMES = 50
FULL_SCALE = 0.999
SILENCE, SYLLABLE, UNLABELLED = range(3)


class CheckedRecording(NamedTuple):
    recording: LabelledRecording
    segments: list[Segment]
    unlabelled_s: float


def obstacle(classes: int, syllables_s: float) -> str | None:
    """Why no model can be trained on this many classes, with this much time in their syllables."""
    if not classes:
        return "the label files hold no labelled syllable to learn from"
    if classes > MAX_CLASSES:
        return f"{classes} different labels; the limit is {MAX_CLASSES}"
    if syllables_s > MAX_SYLLABLES_S:
        return "over an hour of labelled syllables; a few minutes of song are enough"
    return None


def check_recordings(
    recordings: Sequence[LabelledRecording], bad_inputs: BadInputHandler
) -> list[CheckedRecording]:
    """Return the recordings that can be read, and warn of what may make a model worse."""
    checked, by_sound = [], dict[bytes, LabelledRecording]()
    for recording in bad_inputs.with_progress(recordings):
        with bad_inputs.catch():
            reference, segments = read_reference(recording), read_segments(recording)
            digest = _check_sound(recording, reference)
            if segments and (original := by_sound.setdefault(digest, recording)) is not recording:
                log.warning("%s: is a copy of %s; keep one", recording.audio, original.audio)
            unlabelled_s = sum(s.offset_s - s.onset_s for s in reference if s.label == UNKNOWN)
            checked.append(CheckedRecording(recording, segments, unlabelled_s))
    if blank := [each.recording.labels for each in checked if not each.segments and not each.unlabelled_s]:
        log.warning("no segments, so all of the recording will be learnt as silence: %s", list_first(blank))
    for label in sorted({segment.label for each in checked for segment in each.segments}):
        if label.casefold() in ("sil", "silence", "silent"):
            log.warning("%r will be learnt as a syllable; if it marks silence, remove its segments", label)
        elif label == "-":  # Converters carry evsonganaly's placeholder into other formats.
            log.warning("%r will be learnt as a syllable; if it stands for no label, rename it to ?", label)
    return checked


def _check_sound(recording: LabelledRecording, reference: list[Segment]) -> bytes:
    """Warn if the sound does not fit the labels, and return its hash."""
    edges = SAMPLE_RATE * np.array([0.0, *(time_s for s in reference for time_s in s[:2])])
    after_edge = np.full(len(edges), SILENCE)
    after_edge[1::2] = [UNLABELLED if s.label == UNKNOWN else SYLLABLE for s in reference]
    frames, decibels, clipped = np.zeros((3, 3))
    digest, start, has_sound = hashlib.blake2b(), 0, False
    for block in read_blocks(recording.audio, channel=recording.channel):
        digest.update(block.tobytes())
        has_sound = has_sound or bool(block.any())
        framed = block[: len(block) // FRAME_SAMPLES * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
        kind = after_edge[edges.searchsorted(start + (np.arange(len(framed)) + 0.5) * FRAME_SAMPLES) - 1]
        # The first difference leaves out hum and rumble.
        power = np.square(np.diff(framed), dtype=float).mean(axis=1)
        frames += np.bincount(kind, minlength=3)
        decibels += np.bincount(kind, 10 * np.log10(power + 1e-12), minlength=3)
        clipped += np.bincount(kind, np.abs(framed).max(axis=1) >= FULL_SCALE, minlength=3)
        start += len(block)

    audio, channel, channels = recording.audio, recording.channel or 1, read_header(recording.audio).channels
    hint = f"; is the song in another of its {channels}? Give --channel" if channels > 1 else ""
    if frames[SYLLABLE] and not has_sound:
        log.warning(f"{audio}: has labels, but channel {channel} is digital silence{hint}")
    elif min(frames[:2]) >= MIN_FRAMES and np.diff(decibels[:2] / frames[:2])[0] < MIN_CONTRAST_DB:
        log.warning(
            f"{audio}: in channel {channel} the syllables are no louder than the gaps, as if "
            f"{recording.labels.name} were shifted or another recording's{hint}"
        )
    if (share := clipped[SYLLABLE] / max(frames[SYLLABLE], 1)) > MAX_CLIPPED_SHARE:
        log.warning(f"{audio}: {share:.0%} of the song is clipped; lower the recording gain")
    return digest.digest()
