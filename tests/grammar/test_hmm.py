import random

import pytest
from known_grammars import finches

from songbox.grammar.hmm import tree_to_hmm
from songbox.grammar.search import fit_tree


def test_the_decoders_automaton_predicts_as_the_tree_does():
    tree = fit_tree(finches(200), start_apart=False)
    classes = [*reversed(tree.labels), "unsung", "?"]
    hmm, context, past = tree_to_hmm(tree, classes, 0.1), 0, ()
    for label in finches(1, seed=1)[0] + "ab?xc" + "".join(random.Random(0).choices("abdx", k=200)):
        expected = [0.9 * tree.probability(past, x) + 0.1 / len(classes) for x in classes]
        assert hmm.probability[context] == pytest.approx(expected, abs=1e-3)
        assert sum(hmm.probability[context]) == pytest.approx(1)
        context = hmm.next_context[context][classes.index(label)]
        past = () if label == "?" else (*past, label)
    assert len(tree_to_hmm(tree, classes, 0.1, max_contexts=12).newest_class) <= 12 < len(hmm.newest_class)
