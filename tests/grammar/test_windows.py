import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_grammars import events_of
from systems import time_zone

from songbox.grammar.bouts import song_of
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import hour_start, minute_start
from songbox.grammar.windows import HourlyCounts, RecentCounts, count_listening

NOON = hour_start(1_800_000_000)


def add(window, bout):
    for minute, counts in count_songs(None, [song_of(bout)], minute_start).items():
        window.add(minute, counts)


def test_a_bout_across_the_hour_is_shared_out():
    hours = HourlyCounts({})
    add(hours, events_of("aaabbbbb", NOON - 0.25))
    assert [complete for _, _, complete in hours.report(NOON - 0.1)] == [False, False]
    before = Counts(1, {"^": {"a": 1}, "a": {"a": 2}}, {"a": {3: 1}})
    after = Counts(0, {"a": {"b": 1}, "b": {"b": 4}}, {"b": {5: 1}})
    assert list(hours.report(NOON + 1)) == [(NOON - 3600, before, True), (NOON, after, False)]
    assert list(hours.report(NOON + 3601)) == [(NOON, after, True), (NOON + 3600, Counts(), False)]


def test_recent_counts_forget_after_sixty_minutes():
    recent = RecentCounts({})
    add(recent, events_of("a" * 8, NOON + 10))
    add(recent, events_of("b" * 8, NOON + 70))
    start, counts = recent.total(NOON + 3599)
    assert (start, counts.summary()["syllables"]) == (NOON, {"a": 8, "b": 8})
    start, counts = recent.total(NOON + 3611)
    assert (start, counts.summary()["syllables"]) == (NOON + 60, {"b": 8})


@given(st.floats(0, 200), st.floats(0, 200))
def test_time_heard_is_shared_among_its_minutes(start_s, length_s):
    heard_s = [
        counts.heard_s for counts in count_listening(NOON + start_s, NOON + start_s + length_s).values()
    ]
    assert sum(heard_s) == pytest.approx(length_s, abs=1e-5)
    assert all(0 <= seconds <= 60 for seconds in heard_s)


def test_hours_are_those_of_the_local_clock():
    with time_zone("IST-5:30"):
        assert hour_start(1_800_000_000.5) == 1_800_000_000 - 1800
