import math
import random

import pytest
from known_grammars import days_of_song

from songbox.analysis import (
    time_of_day,
)
from songbox.grammar.tree import SuffixTree


def after_f(songs):
    return next(own for own in time_of_day(songs, SuffixTree()).branch_points if own.context == "f")


@pytest.mark.slow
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
