"""Names a syllable while it is being sung, from the network's low-delay head and with no grammar."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from songbox.model import Model
from songbox.model.manifest import PARTS
from songbox.recogniser.features import Floats
from songbox.recogniser.viterbi import Table

SURE = 0.96
"""The share of the probability that a label needs, silence aside."""
SOUNDING = 0.97
"""Silence has to be this unlikely, as a knock on the cage starts much as a syllable does."""

# Times are in frames from the stream's start.
WATCH = np.dtype(
    [
        ("classes", "i8"),
        ("delay", "i8"),
        ("frames", "i8"),  # Heard so far.
        ("between", "?"),  # The last syllable has been heard to end, so another may start.
        ("unnamed", "?"),  # A syllable is under way and has no label yet.
        ("onset", "f8"),
        ("starting", "f8"),  # The previous frame's probability of a first part.
    ]
)
NAMED = np.dtype([("sung", "i8"), ("onset", "f8"), ("decided", "i8"), ("probability", "f8")])


class EarlyLabeller:
    """Watches one stream for each model, up to `frames` frames at a time."""

    def __init__(self, models: Sequence[Model], frames: int) -> None:
        self._watches = np.zeros(len(models), WATCH)
        self._watches["classes"] = [len(model.manifest.classes) for model in models]
        self._watches["delay"] = [model.manifest.early_delay_frames or 0 for model in models]
        self._watches["between"] = True
        self._fresh = self._watches.copy()
        self._named = np.zeros(len(models) * frames, NAMED)
        self.moments = np.zeros((len(models), frames), bool)
        """The frames of the latest step at which a syllable was named."""

    def watch(self, logits: Floats, valid_frames: Table) -> list[tuple[int, float, int, float]]:
        """A row of NAMED for each of the `moments`, by slot and then by frame."""
        count = _watch(self._watches, logits, valid_frames, SURE, self.moments, self._named)
        return list(self._named[:count].tolist())

    def reset(self, slot: int) -> None:
        self._watches[slot] = self._fresh[slot]

    def get_state(self, slot: int) -> np.void:
        state: np.void = self._watches[slot].copy()
        return state

    def set_state(self, slot: int, state: np.void) -> None:
        self._watches[slot] = state


@njit(cache=True, nogil=True)
def _watch(watches: Table, logits: Floats, valid: Table, sure: float, moments: Table, named: Table) -> int:
    count, parts = 0, np.empty(PARTS)
    moments[:] = False
    for slot in range(len(watches)):
        watch = watches[slot]
        for i in range(valid[slot]):
            silence, sung, probability = _softmax(logits[slot, i], watch.classes, parts)
            _follow(watch, silence, parts)
            is_known, sounding = sung < watch.classes - 1, 1 - silence
            if watch.unnamed and is_known and sounding >= SOUNDING and probability >= sure * sounding:
                watch.unnamed, moments[slot, i], row = False, True, named[count]
                row.sung, row.onset, row.decided, row.probability = (
                    sung,
                    watch.onset,
                    watch.frames,
                    probability,
                )
                count += 1
    return count


@njit(cache=True, inline="always")
def _follow(watch: Any, silence: float, parts: Table) -> None:
    """A syllable starts with a first part that follows silence or a last part."""
    if silence + parts[PARTS - 1] > 0.5:
        watch.between = True
    if silence > 0.5:
        watch.unnamed = False
    if watch.between and parts[0] > 0.5:
        watch.between, watch.unnamed = False, True
        # The network's doubt on either side places the onset within the frame.
        watch.onset = watch.frames - watch.delay + (1 - parts[0]) - watch.starting
    watch.starting = parts[0]
    watch.frames += 1


@njit(cache=True, inline="always")
def _softmax(logits: Floats, classes: int, parts: Table) -> tuple[float, int, float]:
    """The probability of silence, the likeliest class and its probability. Fills in that of each part."""
    peak = logits[0]
    for output in range(1, 1 + PARTS * classes):
        peak = max(peak, logits[output])
    silence = total = np.exp(logits[0] - peak)
    likeliest, most = 0, 0.0
    parts[:] = 0
    for sung in range(classes):
        own = 0.0
        for part in range(PARTS):
            odds = np.exp(logits[1 + PARTS * sung + part] - peak)
            parts[part] += odds
            own += odds
        total += own
        if own > most:
            likeliest, most = sung, own
    parts /= total
    return silence / total, likeliest, most / total
