import time
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.events import SyllableEvent
from songbox.grammar.bouts import MAX_SYLLABLES, BoutFinder
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import hour_start, minute_start
from songbox.grammar.songs import song_of
from songbox.grammar.windows import Hours, Recent, count_heard

NOON = hour_start(1_800_000_000)


def sung(labels, start_s=0.0, gaps_ms=None):
    """Syllables of 50 ms, by default 50 ms apart."""
    syllables, onset = [], 0
    for label, gap_ms in zip(labels, gaps_ms or [50] * len(labels), strict=True):
        times = [start_s + sample / 32_000 for sample in (onset, onset + 1600)]
        syllables.append(
            SyllableEvent(1, "box", "bird", "run", 1, 1, label, 1.0, onset, onset + 1600, *times, "m")
        )
        onset += 1600 + 32 * gap_ms
    return syllables


@given(
    st.lists(st.tuples(st.sampled_from("aab?"), st.sampled_from([20] * 12 + [299, 300])), min_size=30),
    st.booleans(),
)
def test_bouts_are_runs_of_eight_between_silences(song, tick_between):
    labels, gaps_ms = zip(*song, strict=True)
    finder, found = BoutFinder(), []
    for syllable in sung(labels, gaps_ms=gaps_ms):
        if tick_between:
            found.append(finder.silent_until(syllable.onset_sample))
        found.append(finder.add(syllable))
    found.append(finder.end())
    runs = "".join(label + " " * (gap_ms == 300) for label, gap_ms in song).split()
    assert ["".join(each.label for each in bout) for bout in found if bout] == [
        run for run in runs if len(run.replace("?", "")) >= 8
    ]


def test_an_endless_run_is_cut():
    finder = BoutFinder()
    assert [len(bout) for bout in map(finder.add, sung("a" * (MAX_SYLLABLES + 1))) if bout] == [MAX_SYLLABLES]


@given(st.lists(st.sampled_from(["a", "?", "^", "b c", '"', "d\\"]), min_size=1))
def test_no_transition_crosses_an_unknown(labels):
    (counts,) = count_songs(None, [song_of(sung(labels))], lambda _: 0).values()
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


def add(window, bout):
    for minute, counts in count_songs(None, [song_of(bout)], minute_start).items():
        window.add(minute, counts)


def test_a_bout_across_the_hour_is_shared_out():
    hours = Hours({})
    add(hours, sung("aaabbbbb", NOON - 0.25))
    assert [complete for _, _, complete in hours.report(NOON - 0.1)] == [False, False]
    before = Counts(1, {"^": {"a": 1}, "a": {"a": 2}}, {"a": {3: 1}})
    after = Counts(0, {"a": {"b": 1}, "b": {"b": 4}}, {"b": {5: 1}})
    assert list(hours.report(NOON + 1)) == [(NOON - 3600, before, True), (NOON, after, False)]
    assert list(hours.report(NOON + 3601)) == [(NOON, after, True), (NOON + 3600, Counts(), False)]


def test_recent_counts_forget_after_sixty_minutes():
    recent = Recent({})
    add(recent, sung("a" * 8, NOON + 10))
    add(recent, sung("b" * 8, NOON + 70))
    start, counts = recent.total(NOON + 3599)
    assert (start, counts.summary()["syllables"]) == (NOON, {"a": 8, "b": 8})
    start, counts = recent.total(NOON + 3611)
    assert (start, counts.summary()["syllables"]) == (NOON + 60, {"b": 8})


@given(st.floats(0, 200), st.floats(0, 200))
def test_time_heard_is_shared_among_its_minutes(start_s, length_s):
    heard = [counts.heard_s for counts in count_heard(NOON + start_s, NOON + start_s + length_s).values()]
    assert sum(heard) == pytest.approx(length_s, abs=1e-5)
    assert all(0 <= seconds <= 60 for seconds in heard)


def test_hours_are_those_of_the_local_clock():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "IST-5:30")
        time.tzset()
        start = hour_start(1_800_000_000.5)
    time.tzset()
    assert start == 1_800_000_000 - 1800
