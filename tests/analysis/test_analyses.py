import csv
import math
import random

import numpy as np
import pytest
from known_grammars import days_of_song, song

from songbox.analysis import (
    ChangeDetector,
    Song,
    compare_models,
    fit_automaton,
    fit_baseline,
    fit_history,
    history_traces,
    read_songs,
    time_of_day,
    write_traces,
)
from songbox.analysis.thirds import song_thirds
from songbox.grammar.baseline import local_day
from songbox.grammar.tree import SuffixTree


def after_f(songs):
    return next(own for own in time_of_day(songs, SuffixTree()).branch_points if own.context == "f")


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


def test_a_planted_daily_rhythm_is_found_and_shuffling_removes_it():
    songs = days_of_song(5, lambda _, hour: 0.5 + 0.15 * math.cos(math.pi * (hour - 7) / 14))
    found = after_f(songs)
    assert found.rhythm.significant and found.best.parts > 1 and not found.best.by_day
    morning, evening = ({b.label: b for b in found.hours[hour].branches}["a"] for hour in (7, 20))
    assert morning.low > evening.high
    for seed in range(10):
        times = random.Random(seed).sample([own.origin_time for own in songs], len(songs))
        shuffled = after_f([own._replace(origin_time=at) for own, at in zip(songs, times, strict=True)])
        assert shuffled.best.name == "none" and not shuffled.rhythm.significant


def test_days_that_differ_are_no_rhythm_even_if_sampled_at_different_hours():
    songs = days_of_song(4, lambda day, _: 0.3 if day % 2 else 0.7, songs_a_day=200)
    uneven = [own for number, own in enumerate(songs) if (number % 200 < 100) == (number // 200 % 2 == 0)]
    found = after_f(uneven)
    assert found.by_day.significant and found.by_time.significant and not found.rhythm.significant


def test_light_hours_may_span_midnight():
    songs = [own._replace(origin_time=own.origin_time + 12 * 3600) for own in days_of_song(2)]
    result = time_of_day(songs, SuffixTree())
    assert (result.first_hour, result.light_hours, len(result.branch_points[0].days)) == (19, 14, 2)


def test_each_kind_of_model_gains_where_its_structure_is_real():
    dice = random.Random(0)
    songs = [song("".join("a" * dice.choice([3, 5]) + "b" for _ in range(4)) + "aaa") for _ in range(200)]
    scores = {model.name: model.likelihood for model in compare_models(songs)}
    best = 0.5 ** (4 / 23)
    assert len(scores) == 8 and max(scores.values()) < best + 0.003
    assert scores["First order"] < scores["First order, start apart"] < 0.7
    assert scores["First order, start apart, repeats apart"] == pytest.approx(best, abs=0.006)
    assert scores["Variable order, start apart"] == pytest.approx(best, abs=0.006)


def test_the_history_network_learns_what_can_be_known_and_no_more():
    assert fit_history(days_of_song(1)).likelihood == pytest.approx(0.5 ** (6 / 31), abs=0.015)
    dice = random.Random(0)
    assert 0.22 < fit_history([song(dice.choices("abcd", k=20)) for _ in range(60)]).likelihood < 0.253


def test_traces_decay_and_start_again_after_an_unknown(tmp_path):
    songs = [Song("aab?ba", [0, 0.1, 0.3, 0.4, 0.5, 0.6], [0.05, 0.15, 0.35, 0.45, 0.55, 0.7]), song("b")]
    e = math.exp
    expected = [[0, 0], [e(-1), 0], [e(-3) + e(-2), 0], [0, 0], [0, e(-1)], [0, 0]]
    assert history_traces(songs, "ab", 0.1) == pytest.approx(np.array(expected))
    write_traces(tmp_path / "traces.csv", songs, 0.1)
    rows = list(csv.DictReader((tmp_path / "traces.csv").read_text().splitlines()))
    assert [float(row["trace_a"]) for row in rows] == pytest.approx([a for a, _ in expected], rel=1e-5)
    times = np.linspace(0.1, 0.3, 100_001)
    assert float(rows[1]["mean_a"]) == pytest.approx(np.mean(np.exp(-10 * times) * (1 + e(1))), rel=1e-4)


def test_thirds_diverge_where_their_syllables_differ():
    first, middle, _ = song_thirds([song("aaab" + "aabb" + "abbb")] * 500)
    assert first.frequencies == {"a": 0.75, "b": 0.25}
    assert (first.divergence_bits, middle.divergence_bits) == pytest.approx((0.2075, 0), abs=1e-3)


@pytest.mark.parametrize(
    ("bird", "first_order", "ngram"), [("gy6or6", 0.78, 0.935), ("gr41rd51", 0.71, 0.755)]
)
def test_the_tree_matches_interpolated_ngrams_on_real_birds(shared, bird, first_order, ngram):
    models = compare_models(read_songs(shared / "song" / "days" / f"{bird}.csv"))
    scores = {model.name: model.likelihood for model in models}
    assert scores["First order, start apart"] == pytest.approx(first_order, abs=0.01)
    assert scores["Variable order, start apart"] >= ngram


def test_an_unaltered_real_bird_raises_at_most_one_alarm(shared):
    songs = read_songs(shared / "song" / "days" / "gy6or6.csv")
    days = sorted({local_day(own.start_time) for own in songs})
    detector = ChangeDetector(fit_baseline([own for own in songs if local_day(own.start_time) in days[:2]]))
    assert sum(len(detector.add(own)) for own in songs if local_day(own.start_time) in days[2:]) <= 1
