from collections import Counter
from itertools import pairwise

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from known_grammars import events_of, song

from songbox.grammar.baseline import Baseline
from songbox.grammar.bouts import song_of
from songbox.grammar.counts import Counts, count_songs, tally
from songbox.grammar.figures import figures
from songbox.grammar.search import fit_plain_tree
from songbox.grammar.tree import START, Node, SuffixTree

texts = st.lists(st.text("ab?", min_size=1, max_size=12).map(lambda text: text + "a"), min_size=1, max_size=8)


@given(st.lists(st.sampled_from(["a", "?", "^", "b c", '"', "d\\"]), min_size=1))
def test_no_transition_crosses_an_unknown(labels):
    (counts,) = count_songs(None, [song_of(events_of(labels))], lambda _: 0).values()
    summary = counts.summary()
    assert summary["syllables"] == Counter(label for label in labels if label != "?")
    pairs = {
        (label, to): count
        for label, following in summary["transitions"].items()
        for to, count in following.items()
    }
    assert pairs == Counter(pair for pair in pairwise(labels) if "?" not in pair)


def test_entropies():
    summary = Counts(1, {"a": {"b": 2}, "c a": {"c": 2}, "b": {"a": 4}}).summary()
    assert (summary["syllable_entropy_bits"], summary["transition_entropy_bits"]) == (1.5, 0.5)
    assert Counts().summary()["transition_entropy_bits"] is None


def test_nothing_is_counted_across_an_unknown():
    tree = SuffixTree(nodes=[Node(context, 1, {}) for context in [("a", "b"), (START, "a"), ("a", "a")]])
    assert tally(tree, [song("aabc?bcaa?a")]) == Counts(
        1,
        {"^": {"a": 1}, "^ a": {"a": 1}, "a a": {"b": 1}, "a b": {"c": 1}, "?": {"b": 1, "a": 1}}
        | {"b": {"c": 1}, "c": {"a": 1}, "a": {"a": 1}},
        {"a": {2: 1}, "b": {1: 1}, "c": {1: 1}},
    )


@given(texts)
def test_tallies_add_up_over_songs_and_periods_and_survive_json(labels):
    tree, songs = fit_plain_tree(labels), [song(text, number / 3) for number, text in enumerate(labels)]
    total = Counts()
    for own in songs:
        for part in count_songs(Baseline(0, 0, tree, Counts(), {}), [own], int).values():
            total.add(msgspec.json.decode(msgspec.json.encode(part), type=Counts))
    assert total == tally(tree, songs)
    assert figures(total).syllables == len("".join(labels).replace("?", ""))


def test_a_song_over_the_turn_of_a_period_counts_in_both():
    periods = count_songs(None, [song("aaab", 0.85)], int)
    assert periods[0] == Counts(1, {"^": {"a": 1}, "a": {"a": 1}}, {"a": {3: 1}})
    assert periods[1] == Counts(0, {"a": {"a": 1, "b": 1}}, {"b": {1: 1}})
