"""Songs as arrays, and the counts of every frequent context in them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from songbox.grammar.tree import START, Context
from songbox.song import UNKNOWN

FOLDS = 4
MAX_DEPTH = 20

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def song_folds(songs: int, seed: int = 0) -> Ints:
    """Each song's fold. Every model is scored on the same folds."""
    return np.random.default_rng(seed).permutation(songs) % FOLDS


class Corpus:
    """Many songs' labels in one array, with a start code before each. `places` index the known labels."""

    def __init__(self, songs: Sequence[Sequence[str]], seed: int = 0) -> None:
        self.labels = sorted({label for song in songs for label in song} - {UNKNOWN})
        self.start_code = len(self.labels)
        code_of = {label: code for code, label in enumerate([*self.labels, START, UNKNOWN])}
        self.stream: Ints = np.fromiter((code_of[x] for song in songs for x in (START, *song)), np.int64)
        self.places: Ints = np.flatnonzero(self.stream < self.start_code)
        self.codes: Ints = self.stream[self.places]
        self.song: Ints = np.cumsum(self.stream == self.start_code)[self.places] - 1
        self.fold: Ints = song_folds(len(songs), seed)[self.song]


class ContextTable:
    """Every context of one label, and each longer one seen `min_visits` times, with what follows it.

    Node 0 is the empty context. A node's parent lacks its oldest label; nodes are sorted by depth, then
    parent. A pair is a node and a next label that was seen there, so memory does not grow with the classes.
    """

    def __init__(
        self, corpus: Corpus, min_visits: float, start_apart: bool = True, max_depth: int = MAX_DEPTH
    ) -> None:
        self.corpus = corpus
        classes = len(corpus.labels)
        self.deepest: Ints = np.zeros(len(corpus.places), np.int64)
        self.levels = [slice(0, 1)]
        parents, oldest = [np.zeros(1, np.int64)], [np.zeros(1, np.int64)]
        pairs = [self._count_pairs(np.arange(len(corpus.places)), self.levels[0])]
        alive = np.arange(len(corpus.places))
        for depth in range(1, max_depth + 1):
            above = self.levels[-1]
            older = corpus.stream[corpus.places[alive] - depth]
            usable = older < classes + start_apart
            alive, older = alive[usable], older[usable]
            keys = (self.deepest[alive] - above.start) * (classes + 1) + older
            frequent = np.bincount(keys) >= (1 if depth == 1 else min_visits)
            if not frequent.any():
                break
            kept = frequent[keys]
            alive, older = alive[kept], older[kept]
            self.deepest[alive] = above.stop + (np.cumsum(frequent) - 1)[keys[kept]]
            parent, label = np.divmod(np.flatnonzero(frequent), classes + 1)
            parents.append(parent + above.start)
            oldest.append(label)
            self.levels.append(slice(above.stop, above.stop + len(parent)))
            pairs.append(self._count_pairs(alive, self.levels[-1]))
            alive = alive[older != corpus.start_code]

        self.parent: Ints = np.concatenate(parents)
        self._oldest: Ints = np.concatenate(oldest)
        self.depth: Ints = np.repeat(np.arange(len(parents)), [len(level) for level in parents])
        keys = np.concatenate([keys for keys, _ in pairs])
        self.pair_node, self.pair_code = np.divmod(keys, classes)
        self.pair_parent = np.searchsorted(keys, self.parent[self.pair_node] * classes + self.pair_code)
        self.counts: Floats = np.concatenate([counts for _, counts in pairs]).T.astype(float)
        """Its axes are the fold and the pair."""

    def _count_pairs(self, syllables: Ints, level: slice) -> tuple[Ints, Ints]:
        classes = len(self.corpus.labels)
        keys = (self.deepest[syllables] - level.start) * classes + self.corpus.codes[syllables]
        size = (level.stop - level.start) * classes * FOLDS
        counts = np.bincount(keys * FOLDS + self.corpus.fold[syllables], minlength=size).reshape(-1, FOLDS)
        seen = np.flatnonzero(counts.any(axis=1))
        return seen + level.start * classes, counts[seen]

    @cached_property
    def contexts(self) -> list[Context]:
        names = [*self.corpus.labels, START]
        contexts: list[Context] = [()]
        for parent, oldest in zip(self.parent[1:].tolist(), self._oldest[1:].tolist(), strict=True):
            contexts.append((names[oldest], *contexts[parent]))
        return contexts

    def by_node(self, values: Floats | Flags) -> Floats:
        """Sums a value over each node's pairs."""
        return np.bincount(self.pair_node, values, len(self.parent)).astype(float)

    def shares(self, counts: Floats) -> Floats:
        return counts / np.maximum(self.by_node(counts), 1)[self.pair_node]

    def evidence(self, counts: Floats) -> Floats:
        """Visits times the divergence of each node from its parent, in nats."""
        logs = np.log(np.maximum(self.shares(counts), 1e-300))
        return self.by_node(counts * (logs - logs[self.pair_parent]))

    def with_suffixes(self, kept: Flags) -> Flags:
        """Adds the suffixes of the kept nodes, and all contexts of up to one label. Axis 0 is the node."""
        kept = kept.copy()
        for level in self.levels[:1:-1]:
            parents, firsts = np.unique(self.parent[level], return_index=True)
            kept[parents] |= np.logical_or.reduceat(kept[level], firsts)
        kept[self.depth <= 1] = True
        return kept

    def longest(self, kept: Flags) -> Ints:
        """Each syllable's longest kept context."""
        nearest = np.arange(len(self.parent))
        for level in self.levels[1:]:
            nearest[level] = np.where(kept[level], nearest[level], nearest[self.parent[level]])
        return nearest[self.deepest]
