"""The thesis's eight models, scored on songs that they have not seen."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from songbox.grammar.bouts import Song
from songbox.grammar.contexts import FOLDS, MAX_DEPTH, Corpus, Ints
from songbox.grammar.counts import runs_of
from songbox.grammar.search import TreeSearch
from songbox.song import UNKNOWN

RUN_SMOOTHINGS = list(itertools.product((0.001, 0.01, 0.1), (1.1, 1.4, 2.0)))
"""The thesis's P1 and rho."""


class ModelScore(Struct, frozen=True):
    """`likelihood` is the geometric mean probability of a held-out syllable."""

    variable_order: bool
    start_apart: bool
    repeats_apart: bool
    likelihood: float

    @property
    def name(self) -> str:
        order = "Variable order" if self.variable_order else "First order"
        return order + ", start apart" * self.start_apart + ", repeats apart" * self.repeats_apart


def compare_models(songs: Sequence[Song], seed: int = 0) -> list[ModelScore]:
    """Four-fold cross-validation over songs, with every setting chosen inside the training folds."""
    whole = Corpus([song.labels for song in songs], seed)
    runs = [list(runs_of(song.labels)) for song in songs]
    collapsed = Corpus([[label for _, _, label in own] for own in runs], seed)
    lengths = np.array([length for own in runs for _, length, label in own if label != UNKNOWN])
    run_nats = [_cross_validate_runs(collapsed, lengths, start_apart) for start_apart in (False, True)]
    scores = []
    for variable, start_apart, repeats_apart in itertools.product((False, True), repeat=3):
        search = TreeSearch(collapsed if repeats_apart else whole, start_apart, MAX_DEPTH if variable else 1)
        nats = search.cross_validate() + (run_nats[start_apart] if repeats_apart else 0)
        scores.append(ModelScore(variable, start_apart, repeats_apart, math.exp(nats / len(whole.codes))))
    return scores


def _cross_validate_runs(collapsed: Corpus, lengths: Ints, start_apart: bool) -> float:
    """The log likelihood of the run lengths, each class having its own distribution."""
    classes = len(collapsed.labels)
    opening = collapsed.stream[collapsed.places - 1] == collapsed.start_code
    kind = collapsed.codes + classes * (opening & start_apart)
    # No model scores a song's end, so a run that the end or a `?` cuts is only known to be at least so long.
    cut = np.append(collapsed.stream, collapsed.start_code)[collapsed.places + 1] >= collapsed.start_code
    distinct, length = np.unique(lengths, return_inverse=True)
    counts = np.zeros((FOLDS, 2, 2 * classes, len(distinct)))
    np.add.at(counts, (collapsed.fold, cut.astype(int), kind, length), 1)

    def score(training: list[int], held_out: int, first: float, decay: float) -> float:
        seen = counts[training].sum(axis=(0, 1))
        share = seen / np.maximum(seen.sum(axis=1, keepdims=True), 1)
        extra, tail = np.maximum(first * decay ** (1.0 - distinct), 1e-300), decay / (decay - 1)
        at_least = np.cumsum(share[:, ::-1], axis=1)[:, ::-1] + extra * tail
        total = share.sum(axis=1, keepdims=True) + first * tail
        return float((counts[held_out] * np.log(np.stack([share + extra, at_least]) / total)).sum())

    nats = 0.0
    for held_out in range(FOLDS):
        others = {*range(FOLDS)} - {held_out}
        best = max(RUN_SMOOTHINGS, key=lambda s: sum(score([*others - {fold}], fold, *s) for fold in others))
        nats += score([*others], held_out, *best)
    return nats
