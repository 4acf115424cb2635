import math
import random

import pytest
from known_grammars import song

from songbox.analysis import (
    compare_models,
    read_songs,
)
from songbox.grammar.contexts import Corpus
from songbox.grammar.search import TreeSearch


@pytest.mark.slow
def test_each_kind_of_model_gains_where_its_structure_is_real():
    dice = random.Random(0)
    songs = [song("".join("a" * dice.choice([3, 5]) + "b" for _ in range(4)) + "aaa") for _ in range(200)]
    scores = {model.name: model.likelihood for model in compare_models(songs)}
    best = 0.5 ** (4 / 23)
    assert len(scores) == 8 and max(scores.values()) < best + 0.003
    assert scores["First order"] < scores["First order, start apart"] < 0.7
    assert scores["First order, start apart, repeats apart"] == pytest.approx(best, abs=0.006)
    assert scores["Variable order, start apart"] == pytest.approx(best, abs=0.006)


@pytest.mark.parametrize(
    ("bird", "first_order", "ngram"), [("gy6or6", 0.78, 0.935), ("gr41rd51", 0.71, 0.755)]
)
@pytest.mark.slow
def test_the_tree_matches_interpolated_ngrams_on_real_birds(shared, bird, first_order, ngram):
    corpus = Corpus([own.labels for own in read_songs(shared / "song" / "days" / f"{bird}.csv")])
    searches = TreeSearch(corpus, max_depth=1), TreeSearch(corpus)
    first, variable = (math.exp(search.cross_validate() / len(corpus.codes)) for search in searches)
    assert first == pytest.approx(first_order, abs=0.01) and variable >= ngram
