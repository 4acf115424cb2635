import random

import numpy as np
import pytest
from known_grammars import days_of_song, song

from songbox.analysis import (
    fit_automaton,
)
from songbox.analysis.layout import lay_out


def test_the_automaton_recovers_chunks_that_share_syllables():
    automaton = fit_automaton(days_of_song(1, lambda *_: 0.7, songs_a_day=300))
    names = dict(enumerate(map("".join, automaton.states))) | {None: ""}
    assert sorted(names.values()) == ["", "abxc", "dbxe", "f", "i"]
    chances = {(names[t.source], names[t.target]): t.probability for t in automaton.transitions}
    assert chances == pytest.approx(
        {("", "i"): 1, ("i", "abxc"): 0.7, ("i", "dbxe"): 0.3, ("abxc", "f"): 1, ("dbxe", "f"): 1}
        | {("f", "abxc"): 0.7 * 5 / 6, ("f", "dbxe"): 0.3 * 5 / 6, ("f", ""): 1 / 6},
        abs=0.05,
    )
    assert automaton.coverage == 1


def test_the_automaton_drops_what_is_rare_and_says_what_it_covers():
    automaton = fit_automaton([song("abcdefghij")] * 97 + [song("abcdzfghij")] * 3)
    assert automaton.states == [list("abcdefghij")]
    assert automaton.coverage == pytest.approx(1 - 6 / 1000)


def test_the_automaton_keeps_what_follows_a_long_repeat():
    dice = np.random.default_rng(0)
    automaton = fit_automaton([song("a" * dice.geometric(0.05) + "bcd") for _ in range(200)])
    assert automaton.states == [["a"], list("bcd")]


@pytest.mark.parametrize(
    "sing",
    [
        lambda dice: "i" + "abc" * dice.randint(5, 30),
        lambda dice: "i" + "abc" * dice.randint(5, 30) + "z",
        lambda dice: dice.choice("defghijklmnopqrs") + "abc" * dice.randint(5, 30),
    ],
    ids=["many motifs", "a last note", "many first notes"],
)
def test_a_diagram_leads_from_its_start_to_its_end(sing):
    dice = random.Random(0)
    automaton = fit_automaton([song(sing(dice)) for _ in range(200)])
    reached = {t.target for t in automaton.transitions if t.source is None}
    for _ in automaton.states:
        reached |= {t.target for t in automaton.transitions if t.source in reached}
    assert None in reached and automaton.coverage > 0.95
    assert lay_out(automaton, "abc").nodes[-1].name == "end"
