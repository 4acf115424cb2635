"""Labels a syllable before it ends, from the network's low-delay head and without the grammar."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from songbox.model import Model
from songbox.model.manifest import PARTS
from songbox.recogniser.features import Floats
from songbox.recogniser.viterbi import Table
from songbox.support.jit import inline, jit

# Times are in frames from the stream's start.
STREAM = np.dtype(
    [
        ("classes", "i8"),
        ("delay", "i8"),
        ("sound_probability", "f8"),
        ("label_share", "f8"),
        ("frames", "i8"),
        ("may_start", "?"),  # The last syllable has ended, so another may start.
        ("needs_label", "?"),  # A syllable is under way and has no label yet.
        ("onset", "f8"),
        ("first_part", "f8"),  # The previous frame's probability of a first part.
    ]
)
ROW = np.dtype([("label", "i8"), ("onset", "f8"), ("decided", "i8"), ("probability", "f8")])


class EarlyLabeller:
    """Labels one stream for each model, up to `frames` frames at a time."""

    def __init__(self, models: Sequence[Model], frames: int) -> None:
        self._streams = np.zeros(len(models), STREAM)
        for stream, manifest in zip(self._streams, (model.manifest for model in models), strict=True):
            stream["classes"], stream["delay"] = len(manifest.classes), manifest.early_delay_frames or 0
            stream["sound_probability"] = manifest.early_thresholds.sound_probability
            stream["label_share"] = manifest.early_thresholds.label_share
        self._streams["may_start"] = True
        self._initial = self._streams.copy()
        self._rows = np.zeros(len(models) * frames, ROW)
        self.label_frames = np.zeros((len(models), frames), bool)
        """This marks the frames of the latest step at which a syllable got its label."""

    def label(self, logits: Floats, valid_frames: Table) -> list[tuple[int, float, int, float]]:
        """Return a ROW for each of the `label_frames`, by slot and then by frame."""
        count = _label(self._streams, logits, valid_frames, self.label_frames, self._rows)
        return list(self._rows[:count].tolist())

    def reset(self, slot: int) -> None:
        self._streams[slot] = self._initial[slot]

    def skip(self, slot: int, frames: int) -> None:
        frames += self._streams[slot]["frames"]
        self.reset(slot)
        self._streams[slot]["frames"] = frames

    def get_state(self, slot: int) -> np.void:
        state: np.void = self._streams[slot].copy()
        return state

    def set_state(self, slot: int, state: np.void) -> None:
        self._streams[slot] = state


@jit
def _label(streams: Table, logits: Floats, valid_frames: Table, label_frames: Table, rows: Table) -> int:
    count, parts = 0, np.empty(PARTS)
    label_frames[:] = False
    for slot in range(len(streams)):
        stream = streams[slot]
        for i in range(valid_frames[slot]):
            silence, label, probability = _softmax(logits[slot, i], stream.classes, parts)
            _track_onset(stream, silence, parts)
            is_known, sound = label < stream.classes - 1, 1 - silence
            is_certain = sound >= stream.sound_probability and probability >= stream.label_share * sound
            if stream.needs_label and is_known and is_certain:
                stream.needs_label, label_frames[slot, i], row = False, True, rows[count]
                row.label, row.probability = label, probability
                row.onset, row.decided = stream.onset, stream.frames
                count += 1
    return count


@inline
def _track_onset(stream: Any, silence: float, parts: Table) -> None:
    """A syllable starts with a first part that follows silence or a last part."""
    if silence + parts[PARTS - 1] > 0.5:
        stream.may_start = True
    if silence > 0.5:
        stream.needs_label = False
    if stream.may_start and parts[0] > 0.5:
        stream.may_start, stream.needs_label = False, True
        # The probabilities in this frame and the one before place the onset within the frame.
        stream.onset = stream.frames - stream.delay + (1 - parts[0]) - stream.first_part
    stream.first_part = parts[0]
    stream.frames += 1


@inline
def _softmax(logits: Floats, classes: int, parts: Table) -> tuple[float, int, float]:
    """Return the probability of silence, the likeliest class and its probability. Fill in each part's."""
    peak = logits[0]
    for output in range(1, 1 + PARTS * classes):
        peak = max(peak, logits[output])
    silence = total = np.exp(logits[0] - peak)
    likeliest, best_odds = 0, 0.0
    parts[:] = 0
    for label in range(classes):
        class_odds = 0.0
        for part in range(PARTS):
            odds = np.exp(logits[1 + PARTS * label + part] - peak)
            parts[part] += odds
            class_odds += odds
        total += class_odds
        if class_odds > best_odds:
            likeliest, best_odds = label, class_odds
    parts /= total
    return silence / total, likeliest, best_odds / total
