import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_grammars import finches

from songbox.errors import SongboxError
from songbox.grammar.contexts import ContextTable, Corpus
from songbox.grammar.search import TreeSearch, fit_tree
from songbox.grammar.tree import START, context_name

texts = st.lists(st.text("ab?", min_size=1, max_size=12).map(lambda text: text + "a"), min_size=1, max_size=8)


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_recovers_the_contexts_and_no_others(seed):
    tree = fit_tree(finches(300, seed))
    assert {"".join(node.context) for node in tree.nodes if len(node.context) > 1} == {"bx", "abx", "dbx"}
    assert tree.probability(tuple("fabx"), "c") > 0.999
    assert tree.probability(tuple("cf"), "a") == pytest.approx(0.3, abs=0.04)
    for node in tree.nodes:
        assert sum(tree.probability(node.context, label) for label in tree.labels) == pytest.approx(1)


def test_the_start_of_a_song_is_a_context():
    songs = ["aab" + "".join(random.Random(seed).choices(["ab", "aac"], k=6)) for seed in range(100)]
    assert fit_tree(songs).probability((START, "a", "a"), "b") > 0.99
    assert not any(START in node.context for node in fit_tree(songs, start_apart=False).nodes)


@pytest.mark.slow
def test_cross_validation_scores_each_fold_under_a_tree_that_never_saw_it():
    dice = random.Random(0)
    noise = [dice.choices("abcd", k=30) for _ in range(100)]
    assert 0.24 < math.exp(TreeSearch(Corpus(noise)).cross_validate() / 3000) < 0.2505
    truth = 6 * (0.3 * math.log(0.3) + 0.7 * math.log(0.7))
    assert TreeSearch(Corpus(finches(400))).cross_validate() / 400 == pytest.approx(truth, rel=0.03)


@given(texts)
def test_the_table_counts_what_a_plain_search_finds(songs):
    expected = Counter()
    for text in songs:
        past = (START, *text)
        for end in range(1, len(past)):
            for first in range(max(0, end - 3), end + 1):
                if "?" not in past[first : end + 1]:
                    expected[past[first:end], past[end]] += 1
    table = ContextTable(Corpus(songs), 1, max_depth=3)
    pairs = zip(table.pair_node, table.pair_code, table.counts.sum(axis=0), strict=True)
    assert {(table.contexts[node], table.corpus.labels[code]): n for node, code, n in pairs} == expected


def test_too_many_classes_are_refused():
    with pytest.raises(SongboxError, match="201 different labels"):
        fit_tree([[str(number) for number in range(201)]])


@given(st.lists(st.lists(st.text(' ^*"a\\', min_size=1, max_size=3) | st.just(START), max_size=3).map(tuple)))
def test_no_two_contexts_share_a_name(contexts):
    assert len(set(map(context_name, contexts))) == len(set(contexts))
