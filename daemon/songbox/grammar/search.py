"""Grows a suffix tree, with its settings chosen by cross-validation."""

import itertools
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from songbox.errors import SongboxError
from songbox.grammar.contexts import FOLDS, MAX_DEPTH, ContextTable, Corpus, Flags, Floats
from songbox.grammar.tree import Node, SuffixTree

MAX_CLASSES = 200
MIN_FREQUENCY = 2e-4  # This bounds the number of contexts where there are many classes.
MAX_RAREST = 1e-3  # With few classes, the thesis's range would hold only very common contexts.
RATIOS = (1.2, 1.5, 2.0)
DEPTHS = (1, 2, 4, 8, 12, MAX_DEPTH)
# The thesis's rule also keeps contexts that differ by chance. The first of each of these is the thesis's.
EVIDENCE_NATS = (0.0, 3.0, 6.0, 12.0)
PARENT_COUNTS = (0.0, 2.0, 10.0)
TIE_NATS = 4.0  # Of the trees whose scores lie this close, the smallest is chosen.


class Growth(Struct, frozen=True):
    """Which contexts are kept. The first four are the thesis's Pmin, Cmin, r and L."""

    min_frequency: float
    min_probability: float
    min_ratio: float
    max_depth: int
    min_evidence_nats: float


class Smoothing(Struct, frozen=True):
    """A context borrows `parent_count` visits from its parent; then `gamma` is added to each probability."""

    parent_count: float
    gamma: float


class TreeSearch:
    """Scores every setting at once: a tree's likelihood is the sum of its nodes' gains over their parents."""

    def __init__(
        self,
        corpus: Corpus,
        start_apart: bool = True,
        max_depth: int = MAX_DEPTH,
        evidence_nats: Sequence[float] = EVIDENCE_NATS,
    ) -> None:
        classes = self._classes = len(corpus.labels)
        if not 1 <= classes <= MAX_CLASSES:
            raise SongboxError(
                f"the song has {classes} different labels, and a grammar needs 1 to {MAX_CLASSES}; "
                "a label names a class of syllable, not one rendition"
            )
        rarest = min(max(classes**-3.0, MIN_FREQUENCY), MAX_RAREST)
        # Inner folds train on half the song, so the table holds every context that they could keep.
        self.table = ContextTable(corpus, max(2, rarest * len(corpus.codes) / FOLDS), start_apart, max_depth)
        self._axes = (
            np.geomspace(rarest, 1 / classes, 4).tolist(),
            np.geomspace(classes**-2.0, 2 / classes, 3).tolist(),
            RATIOS,
            [depth for depth in DEPTHS if depth <= max_depth],
            evidence_nats,
        )
        self._growths = list(itertools.starmap(Growth, itertools.product(*self._axes)))
        gammas = np.geomspace(1e-6, 1 / classes, 7).tolist()
        self._smoothings = list(itertools.starmap(Smoothing, itertools.product(PARENT_COUNTS, gammas)))

    def cross_validate(self) -> float:
        """The log likelihood of all the song, each fold under a tree that was chosen and grown without it."""
        total = 0.0
        for held_out in range(FOLDS):
            others = [fold for fold in range(FOLDS) if fold != held_out]
            growth, smoothing = self._choose(others)
            counts = self.table.counts[others].sum(axis=0)
            gains = self._gains(counts, self.table.counts[held_out])
            total += gains[smoothing, self._kept(counts)[:, growth]].sum()
        return total

    def fit(self, add_clearer: bool = False) -> tuple[SuffixTree, Growth, Smoothing]:
        """`add_clearer` adds the contexts that only put a clearer name to the same visits."""
        table, labels = self.table, self.table.corpus.labels
        growth, index = self._choose(list(range(FOLDS)))
        smoothing, counts = self._smoothings[index], table.counts.sum(axis=0)
        visits, scale = table.by_node(counts), 1 + self._classes * smoothing.gamma
        kept = self._kept(counts)[:, growth]
        if add_clearer:
            # Beside `i i i`, the context `i i` may be left with just the songs that open so: `^ i i`.
            left = np.bincount(table.longest(kept), minlength=len(kept))[table.parent]
            kept |= (left > 0) & (left < visits[table.parent]) & (visits >= 0.9 * left)
        chances: dict[int, Floats] = {}
        nodes = []
        for node in np.flatnonzero(kept).tolist():
            pairs = slice(*np.searchsorted(table.pair_node, [node, node + 1]))
            seen = np.bincount(table.pair_code[pairs], counts[pairs], self._classes).astype(float)
            if node:
                seen += smoothing.parent_count * chances[table.parent[node]]
            chances[node] = seen / seen.sum()
            smooth = ((chances[node] + smoothing.gamma) / scale).tolist()
            listed = {labels[code]: smooth[code] for code in np.flatnonzero(seen)}
            nodes.append(Node(table.contexts[node], int(visits[node]), listed))
        return SuffixTree(labels, nodes, smoothing.gamma / scale), self._growths[growth], smoothing

    def _choose(self, folds: list[int]) -> tuple[int, int]:
        """The numbers of the growth and smoothing that best predict each of these folds from the others."""
        scores = np.zeros((len(self._smoothings), len(self._growths)))
        sizes = np.zeros(len(self._growths))
        for fold in folds:
            held_out = self.table.counts[fold]
            counts = self.table.counts[folds].sum(axis=0) - held_out
            kept = self._kept(counts)
            used = kept.any(axis=1)
            scores += self._gains(counts, held_out)[:, used] @ kept[used]
            sizes += kept.sum(axis=0)
        growth = int(np.argmin(np.where(scores.max(axis=0) >= scores.max() - TIE_NATS, sizes, np.inf)))
        return growth, int(scores[:, growth].argmax())

    def _kept(self, counts: Floats) -> Flags:
        """Says whether each node is kept under each growth."""
        table = self.table
        frequencies, probabilities, ratios, depths, evidence = self._axes
        visits, share = table.by_node(counts), table.shares(counts)
        before = share[table.pair_parent]
        differs = [
            table.by_node((share >= least) & ((share >= ratio * before) | (before >= ratio * share))) > 0
            for least, ratio in itertools.product(probabilities, ratios)
        ]
        kept = np.ones((len(visits), 1), bool)
        for test in (
            visits[:, None] >= np.maximum(2, visits[0] * np.array(frequencies)),
            np.transpose(differs),
            table.depth[:, None] <= np.array(depths),
            table.evidence(counts)[:, None] >= np.array(evidence),
        ):
            kept = (kept[:, :, None] & test[:, None, :]).reshape(len(visits), -1)
        return table.with_suffixes(kept)

    def _gains(self, counts: Floats, held_out: Floats) -> Floats:
        """What each node adds to its parent's log likelihood of the held-out song, by smoothing and node."""
        table = self.table
        visits = table.by_node(counts)[table.pair_node]
        edges = np.searchsorted(table.pair_node, [level.stop for level in table.levels])
        chances = {}
        for parent_count in PARENT_COUNTS:
            borrowed = max(parent_count, 1e-9)  # A context that training never saw predicts as its parent.
            chance = chances[parent_count] = table.shares(counts)
            for level in itertools.starmap(slice, itertools.pairwise(edges)):
                above = chance[table.pair_parent[level]]
                chance[level] = (counts[level] + borrowed * above) / (visits[level] + borrowed)
        gains = []
        for smoothing in self._smoothings:
            gamma = smoothing.gamma
            logs = np.log((chances[smoothing.parent_count] + gamma) / (1 + self._classes * gamma))
            gains.append(table.by_node(held_out * (logs - logs[table.pair_parent] * (table.pair_node > 0))))
        return np.array(gains)


def fit_tree(songs: Sequence[Sequence[str]], start_apart: bool = True, seed: int = 0) -> SuffixTree:
    """The tree that best predicts songs, each given as its labels."""
    return TreeSearch(Corpus(songs, seed), start_apart).fit()[0]


def fit_plain_tree(songs: Sequence[Sequence[str]], seed: int = 0) -> SuffixTree:
    """A tree of only the contexts with strong evidence, so that each branch point has visits to measure."""
    corpus = Corpus(songs, seed)
    evidence_nats = max(EVIDENCE_NATS[-1], len(corpus.codes) / 1000)
    return TreeSearch(corpus, evidence_nats=[evidence_nats]).fit(add_clearer=True)[0]
