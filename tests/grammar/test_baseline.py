import pickle
import random

import pytest
from known_grammars import days_of_song, song, wandering

from songbox.errors import SongboxError
from songbox.grammar.baseline import Baseline, fit_baseline
from songbox.grammar.counts import tally
from songbox.grammar.tree import SuffixTree


@pytest.mark.slow
def test_the_baseline_measures_how_hours_and_days_differ():
    usual = fit_baseline(days_of_song(30, wandering(0.1, 0.06))).usual["f"]["a"]
    assert (usual.hour_sd, usual.day_sd) == pytest.approx((0.1, 0.06), abs=0.02)
    assert usual.bout_dispersion == pytest.approx(1, abs=0.1)
    dice = random.Random(0)
    moody = days_of_song(4, lambda *_: dice.choice([0.2, 0.8]))
    assert max(u.bout_dispersion for own in fit_baseline(moody).usual.values() for u in own.values()) > 1.2


def test_a_baseline_needs_song():
    with pytest.raises(SongboxError, match="at least 20 songs"):
        fit_baseline(days_of_song(1, songs_a_day=19))


@pytest.mark.parametrize(("labels", "released_id"), [("aab", "c7081decbb8279ee"), ("a?", "851044a451758307")])
def test_a_baseline_keeps_its_id_across_releases_and_processes(labels, released_id):
    baseline = Baseline(0.0, 1.0, SuffixTree(), tally(SuffixTree(), [song(labels)]), {})
    assert pickle.loads(pickle.dumps(baseline)).id == baseline.id == released_id
