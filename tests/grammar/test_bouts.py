import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from known_grammars import events_of

from songbox.grammar.bouts import MAX_SYLLABLES, BoutFinder, is_bout_gap, split_songs
from songbox.song import Segment


@given(
    st.lists(st.tuples(st.sampled_from("aab?"), st.sampled_from([20] * 12 + [299, 300])), min_size=30),
    st.booleans(),
)
def test_bouts_are_runs_of_eight_between_silences(rows, tick_between):
    labels, gaps_ms = zip(*rows, strict=True)
    finder, found = BoutFinder(), []
    for syllable in events_of(labels, gaps_ms=gaps_ms):
        if tick_between:
            found.append(finder.silent_until(syllable.onset_sample))
        found.append(finder.add(syllable))
    found.append(finder.end())
    runs = "".join(label + " " * (gap_ms == 300) for label, gap_ms in rows).split()
    assert ["".join(each.label for each in bout) for bout in found if bout] == [
        run for run in runs if len(run.replace("?", "")) >= 8
    ]


def test_an_endless_run_is_cut():
    finder = BoutFinder()
    assert [len(bout) for bout in map(finder.add, events_of("a" * (MAX_SYLLABLES + 1))) if bout] == [
        MAX_SYLLABLES
    ]


def test_a_song_is_eight_known_syllables_ended_by_300_ms():
    def songs(gaps, labels):
        onsets = np.cumsum([0, *np.add(gaps, 0.05)]).round(3)
        segments = [Segment(onset, onset + 0.05, label) for onset, label in zip(onsets, labels, strict=True)]
        return ["".join(own.labels) for own in split_songs(segments)]

    assert songs([0.299] * 7 + [0.3] + [0.1] * 7, "a" * 8 + "b" * 8) == ["a" * 8, "b" * 8]
    assert songs([0.1] * 7, "aaaa?aaa") == []
    assert songs([0.1] * 8, "aaaa?aaaa") == ["aaaa?aaaa"]


def test_the_gap_between_bouts_applies_to_arrays_too():
    assert is_bout_gap(np.array([100, 100]), np.array([9699, 9700])).tolist() == [False, True]
