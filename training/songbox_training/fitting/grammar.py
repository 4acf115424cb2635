"""The decoder's grammar: second order, or a suffix tree."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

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
    """A pair that was never sung predicts just as its newest syllable does, so it shares that context."""
    codes = {label: code for code, label in enumerate(classes)}
    unknown = len(classes) - 1
    counts: dict[tuple[int, ...], np.ndarray[tuple[int], np.dtype[np.float64]]]
    counts = defaultdict(lambda: np.zeros(len(classes)))
    for sequence in sequences:
        context: tuple[int, ...] = ()
        for sung in (codes[label] for label in sequence):
            if sung == unknown:
                context = ()
                continue
            for oldest in range(len(context) + 1):
                counts[context[oldest:]][sung] += 1
            context = (*context[-1:], sung)

    pairs = sorted((c for c in counts if len(c) == 2), key=lambda pair: -counts[pair].sum())
    # A stream starts as it goes on after an unknown syllable: with nothing known.
    contexts: list[tuple[int, ...]] = [(unknown,), *((sung,) for sung in range(unknown))]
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
        [number.get((context[-1], sung), number[sung,]) for sung in range(len(classes))]
        for context in contexts
    ]
    return Hmm([context[-1] for context in contexts], next_context, probability)
