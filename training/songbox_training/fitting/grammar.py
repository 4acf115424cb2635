"""Fits the decoder's grammar, as a second-order model or as a suffix tree."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from songbox.grammar.hmm import tree_to_hmm
from songbox.grammar.search import fit_tree
from songbox.model.manifest import MAX_CONTEXTS, Hmm

# This share of every prediction is uniform, so that a transition that training never saw stays cheap.
UNIFORM_SHARE = 0.1
PRIOR_COUNT = 2.0
MAX_TREE_CONTEXTS = 300


def fit_tree_hmm(sequences: Sequence[Sequence[str]], classes: Sequence[str]) -> Hmm:
    return tree_to_hmm(fit_tree(sequences, start_apart=False), classes, UNIFORM_SHARE, MAX_TREE_CONTEXTS)


def fit_hmm(sequences: Sequence[Sequence[str]], classes: Sequence[str]) -> Hmm:
    """A pair that never occurred shares the context of its newest syllable, as the two predict alike."""
    codes = {label: code for code, label in enumerate(classes)}
    unknown = len(classes) - 1
    counts = defaultdict[tuple[int, ...], NDArray[np.float64]](lambda: np.zeros(len(classes)))
    for sequence in sequences:
        context: tuple[int, ...] = ()
        for code in (codes[label] for label in sequence):
            if code == unknown:
                context = ()
                continue
            for oldest in range(len(context) + 1):
                counts[context[oldest:]][code] += 1
            context = (*context[-1:], code)

    pairs = sorted((c for c in counts if len(c) == 2), key=lambda pair: -counts[pair].sum())
    # A stream starts in the context that follows an unknown syllable, where nothing is known.
    contexts: list[tuple[int, ...]] = [(unknown,), *((code,) for code in range(unknown))]
    contexts += sorted(pairs[: MAX_CONTEXTS - len(contexts)])  # A model file has no room for the rarest.
    number = {context: index for index, context in enumerate(contexts)}
    probability = []
    for context in contexts:
        chances = np.full(len(classes), 1 / len(classes))
        for oldest in range(len(context), -1, -1):
            seen = counts[context[oldest:]]
            chances = (seen + PRIOR_COUNT * chances) / (seen.sum() + PRIOR_COUNT)
        probability.append(((1 - UNIFORM_SHARE) * chances + UNIFORM_SHARE / len(classes)).round(6).tolist())
    next_context = [
        [number.get((context[-1], code), number[code,]) for code in range(len(classes))]
        for context in contexts
    ]
    return Hmm([context[-1] for context in contexts], next_context, probability)
