import math
import random
from collections import Counter

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_grammars import finch, song

from songbox.errors import SongboxError
from songbox.grammar.contexts import ContextTable, Corpus
from songbox.grammar.figures import figures
from songbox.grammar.hmm import tree_to_hmm
from songbox.grammar.search import TreeSearch, fit_plain_tree, fit_tree
from songbox.grammar.songs import split_songs
from songbox.grammar.tally import Tally, tally, tally_periods
from songbox.grammar.tree import START, Node, SuffixTree, context_name
from songbox.song import Segment

texts = st.lists(st.text("ab?", min_size=1, max_size=12).map(lambda text: text + "a"), min_size=1, max_size=8)


def finches(count, seed=0):
    dice = random.Random(seed)
    return [finch(dice, 0.3) for _ in range(count)]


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


def test_nothing_is_counted_across_an_unknown():
    tree = SuffixTree(nodes=[Node(context, 1, {}) for context in [("a", "b"), (START, "a"), ("a", "a")]])
    assert tally(tree, [song("aabc?bcaa?a")]) == Tally(
        1,
        {"^": {"a": 1}, "^ a": {"a": 1}, "a a": {"b": 1}, "a b": {"c": 1}, "?": {"b": 1, "a": 1}}
        | {"b": {"c": 1}, "c": {"a": 1}, "a": {"a": 1}},
        {"a": {2: 1}, "b": {1: 1}, "c": {1: 1}},
    )


@given(st.lists(st.lists(st.text(' ^*"a\\', min_size=1, max_size=3) | st.just(START), max_size=3).map(tuple)))
def test_no_two_contexts_share_a_name(contexts):
    assert len(set(map(context_name, contexts))) == len(set(contexts))


@given(texts)
def test_tallies_add_up_over_songs_and_periods_and_survive_json(sung):
    tree, songs = fit_plain_tree(sung), [song(text, number / 3) for number, text in enumerate(sung)]
    total = Tally()
    for own in songs:
        for part in tally_periods(tree, [own], int).values():
            total.add(msgspec.json.decode(msgspec.json.encode(part), type=Tally))
    assert total == tally(tree, songs)
    assert figures(total).syllables == len("".join(sung).replace("?", ""))


def test_a_song_over_the_turn_of_a_period_counts_in_both():
    periods = tally_periods(SuffixTree(), [song("aaab", 0.85)], int)
    assert periods[0] == Tally(1, {"^": {"a": 1}, "a": {"a": 1}}, {"a": {3: 1}})
    assert periods[1] == Tally(0, {"a": {"a": 1, "b": 1}}, {"b": {1: 1}})


def test_figures_of_a_window():
    result = figures(Tally(3, {"a": {"b": 10, "c": 30}, "b": {"a": 40}}, {"a": {1: 1, 4: 2}}), 1800)
    assert (result.bouts_per_hour, result.syllables_per_hour, result.repeats[0].mean_length) == (6, 160, 3)
    (point,) = result.branch_points
    assert (point.entropy_bits, result.entropy_bits) == pytest.approx((0.8113, 0.4056), abs=1e-4)
    assert msgspec.structs.astuple(point.branches[1])[1:] == pytest.approx(
        (10, 0.25, 0.1419, 0.4019), abs=1e-4
    )
    assert figures(Tally()).entropy_bits is None


@pytest.mark.parametrize(("chance", "songs"), [(0.5, 10), (0.3, 6), (0.15, 30)])
def test_intervals_have_their_stated_coverage(chance, songs):
    dice, covered = random.Random(0), []
    for _ in range(600):
        window = figures(tally(SuffixTree(), [song(finch(dice, chance)) for _ in range(songs)]))
        branches = (b for p in window.branch_points if p.context == "f" for b in p.branches if b.label == "a")
        covered += [branch.low <= chance <= branch.high for branch in branches]
    assert len(covered) > 590 and 0.92 < np.mean(covered) < 0.98


def test_a_song_is_eight_known_syllables_ended_by_300_ms():
    def songs(gaps, labels):
        onsets = np.cumsum([0, *np.add(gaps, 0.05)]).round(3)
        segments = [Segment(onset, onset + 0.05, label) for onset, label in zip(onsets, labels, strict=True)]
        return ["".join(own.labels) for own in split_songs(segments)]

    assert songs([0.299] * 7 + [0.3] + [0.1] * 7, "a" * 8 + "b" * 8) == ["a" * 8, "b" * 8]
    assert songs([0.1] * 7, "aaaa?aaa") == []
    assert songs([0.1] * 8, "aaaa?aaaa") == ["aaaa?aaaa"]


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
