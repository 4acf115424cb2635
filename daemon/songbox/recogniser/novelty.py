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
# The odds that a syllable is of an unknown class are its distance to this power, times the network's doubt
# of its class over the usual doubt, divided by how much the syllable was expected.
STEEPNESS = 5
MIN_DOUBT, USUAL_DOUBT = 0.015, 0.15
# A sound long after the last syllable is more often a call than song, so its doubt counts twice.
ISOLATION_FRAMES, ISOLATED_EXPECTATION = 100, 0.25

LATEST = np.dtype([("context", "i8"), ("offset", "f8")])
"""The grammar's context after the latest decided syllable, and the offset of the latest one in song."""


class NoveltyState(NamedTuple):
    embeddings: Floats
    latest: np.void


class _Tables(NamedTuple):
    """Each is indexed by slot first."""

    whitening: Floats
    means: Floats
    scales: Floats
    expectations: Floats
    """In each context, how many times likelier than chance each class is. This is at least 1."""
    next_context: Table
    latests: Table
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
            latests=np.zeros(slots, LATEST),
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
        self._tables.latests[slot] = 0, -np.inf

    def get_state(self, slot: int, next_frame: int) -> NoveltyState:
        embeddings = self._tables.rings[slot, self._kept_rows(slot, next_frame)]
        return NoveltyState(embeddings, self._tables.latests[slot].copy())

    def set_state(self, slot: int, next_frame: int, state: NoveltyState) -> None:
        self._tables.rings[slot, self._kept_rows(slot, next_frame)], self._tables.latests[slot] = state

    def _kept_rows(self, slot: int, next_frame: int) -> Table:
        rows: Table = np.arange(next_frame - self._kept[slot], next_frame) % self._tables.rings.shape[1]
        return rows


@jit
def _check(
    whitening: Floats,
    means: Floats,
    scales: Floats,
    expectations: Floats,
    next_context: Table,
    latests: Table,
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
        slot, label, latest = row.slot, row.label, latests[row.slot]
        doubt = max(1 - row.evidence, MIN_DOUBT) / USUAL_DOUBT
        # The grammar may speak for a syllable but never against one, or it would hide new transitions.
        is_isolated = row.onset - latest.offset > ISOLATION_FRAMES
        expectation = (
            ISOLATED_EXPECTATION / doubt if is_isolated else expectations[slot, latest.context, label]
        )
        latest.context, unknown = next_context[slot, latest.context, label], streams[slot].classes - 1
        if scales[slot, label] and row.offset - row.onset <= MAX_FRAMES:
            vector = syllable_vector(rings[slot], row.onset, row.offset)
            distance = scales[slot, label] * _squared_distance(vector, whitening[slot], means[slot, label])
            odds = distance**STEEPNESS * doubt / expectation
            known = 1 / (1 + odds) if odds < np.inf else 0.0  # An overflow may give NaN.
            row.label, row.evidence = (label, row.evidence * known) if known >= 0.5 else (unknown, 1 - known)
        # An unknown syllable within song, such as one under a playback, does not isolate the next.
        if row.label != unknown or not is_isolated:
            latest.offset = row.offset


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
