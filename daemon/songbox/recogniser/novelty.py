"""Turns a syllable into `?` if it is far from the prototype of the class that the search gave it.

A network names every sound after the nearest class that it knows, however poor the likeness. Its embedding
still shows the difference, as a Mahalanobis distance (Lee et al. 2018).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from songbox.model import Model
from songbox.model.manifest import PARTS
from songbox.recogniser.features import Floats
from songbox.recogniser.viterbi import DECIDED, MAX_SHIFT, Table
from songbox.support.jit import jit

MAX_FRAMES = 200
"""A longer syllable is not checked, which bounds the memory."""
STEEPNESS = 5
"""The odds that a syllable is of an unknown class are its distance to this power."""


class NoveltyState(NamedTuple):
    embeddings: Floats
    context: int


class _Tables(NamedTuple):
    """Each is indexed by slot first."""

    whitening: Floats
    means: Floats
    scales: Floats
    expectations: Floats
    """In each context, how many times likelier than chance each class is. This is at least 1."""
    next_context: Table
    contexts: Table
    """The context after the latest decided syllable."""
    rings: Floats
    """The latest embeddings, by their frame's number."""


class NoveltyDetector:
    """Checks one stream for each model, up to `frames` frames at a time."""

    def __init__(self, models: Sequence[Model], frames: int, next_context: Table) -> None:
        (slots, _, classes), channels = next_context.shape, models[0].graph.embedding_size
        # A syllable may still wait for its decision after it has ended.
        waits = [model.manifest.decoding.max_wait_frames for model in models]
        self._kept = [MAX_FRAMES + wait + 2 * int(MAX_SHIFT) for wait in waits]
        self._tables = tables = _Tables(
            whitening=np.zeros((slots, PARTS * channels, PARTS * channels), np.float32),
            means=np.zeros((slots, classes, PARTS * channels), np.float32),
            scales=np.zeros((slots, classes), np.float32),
            expectations=np.ones(next_context.shape, np.float32),
            next_context=next_context,
            contexts=np.zeros(slots, np.int64),
            rings=np.zeros((slots, max(self._kept) + frames, channels), np.float32),
        )
        for slot, model in enumerate(models):
            if prototypes := model.manifest.prototypes:
                known, expected = len(prototypes.scales), model.hmm.classes * np.array(model.hmm.probability)
                tables.whitening[slot], tables.means[slot, :known] = prototypes.matrices()
                tables.scales[slot, :known] = prototypes.scales
                tables.expectations[slot, : len(expected), : known + 1] = np.maximum(expected, 1)

    def check(self, embeddings: Floats, valid_frames: Table, streams: Table, rows: Table) -> None:
        """Take the embeddings of the frames just searched, and correct the rows that the search decided."""
        _check(*self._tables, embeddings, valid_frames, streams, rows)

    def reset(self, slot: int) -> None:
        self._tables.contexts[slot] = 0

    def get_state(self, slot: int, next_frame: int) -> NoveltyState:
        embeddings = self._tables.rings[slot, self._latest(slot, next_frame)]
        return NoveltyState(embeddings, int(self._tables.contexts[slot]))

    def set_state(self, slot: int, next_frame: int, state: NoveltyState) -> None:
        self._tables.rings[slot, self._latest(slot, next_frame)], self._tables.contexts[slot] = state

    def _latest(self, slot: int, next_frame: int) -> Table:
        rows: Table = np.arange(next_frame - self._kept[slot], next_frame) % self._tables.rings.shape[1]
        return rows


@jit
def _check(
    whitening: Floats,
    means: Floats,
    scales: Floats,
    expectations: Floats,
    next_context: Table,
    contexts: Table,
    rings: Floats,
    embeddings: Floats,
    valid_frames: Table,
    streams: Table,
    rows: Table,
) -> None:
    for slot, frames in enumerate(valid_frames):
        for i in range(frames):
            target = rings[slot, (streams[slot].frame - frames + i) % rings.shape[1]]
            for channel in range(len(target)):
                target[channel] = embeddings[slot, i, channel]
    for row in rows:
        if row.kind != DECIDED:
            continue
        slot, label, context = row.slot, row.label, contexts[row.slot]
        contexts[slot] = next_context[slot, context, label]
        if scales[slot, label] and row.offset - row.onset <= MAX_FRAMES:
            vector = syllable_vector(rings[slot], row.onset, row.offset)
            distance = scales[slot, label] * _squared_distance(vector, whitening[slot], means[slot, label])
            # The grammar may speak for a syllable but never against one, or it would hide new transitions.
            known = 1 / (1 + distance**STEEPNESS / expectations[slot, context, label])
            row.evidence *= known
            if 1 - known > row.evidence:
                row.label, row.evidence = streams[slot].classes - 1, 1 - known


@jit
def syllable_vector(ring: Floats, onset: float, offset: float) -> Floats:
    """Return the mean embedding in each third of a syllable, whose edges are given in frames."""
    # The last frame is left out, because it may not have been heard when the syllable is decided.
    end = max(round(offset) - 1, 1)
    first = min(max(round(onset), 0), end - 1)
    vector = np.zeros((PARTS, ring.shape[1]), np.float32)
    for part in range(PARTS):
        start = first + part * (end - first) // PARTS
        stop = max(first + (part + 1) * (end - first) // PARTS, start + 1)
        total, share = vector[part], np.float32(1 / (stop - start))
        for frame in range(start, stop):
            embedding = ring[frame % len(ring)]
            for channel in range(len(total)):
                total[channel] += share * embedding[channel]
    return vector.reshape(-1)


@jit
def _squared_distance(vector: Floats, whitening: Floats, mean: Floats) -> float:
    difference, total = mean.copy(), 0.0
    for i, value in enumerate(vector):
        weights = whitening[i]
        for j in range(len(difference)):
            difference[j] -= value * weights[j]
    for value in difference:
        total += value * value
    return total
