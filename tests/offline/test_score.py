import runpy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lab_files import silence

from songbox.cli.score import print_score
from songbox.offline.score import ClassScore, score
from songbox.song import Segment


def song(labels):
    """A syllable of 0.5 s at each whole second; `_` leaves one out."""
    return [Segment(i, i + 0.5, label) for i, label in enumerate(labels) if label != "_"]


def test_each_kind_of_mistake_is_counted():
    result = score([(song("aab_cc?"), song("ab_dc?c"), 10.5)])
    assert (result.syllables, result.edits, result.syllable_error) == (5, 2, 0.4)
    assert result.matching_error == 0.2
    assert {(pair.reference, pair.predicted): pair.count for pair in result.confusions} == {
        ("a", "a"): 1,
        ("a", "b"): 1,
        ("b", None): 1,
        (None, "d"): 1,
        ("c", "c"): 1,
        ("c", "?"): 1,
    }
    assert result.classes == [
        ClassScore("a", 2, recall=0.5, precision=1.0),
        ClassScore("b", 1, recall=0.0, precision=0.0),
        ClassScore("c", 2, recall=0.5, precision=1.0),
        ClassScore("d", 0, recall=None, precision=0.0),
    ]


def test_a_split_syllable_is_credited_once():
    result = score([([Segment(1, 2, "a")], [Segment(1.01, 1.7, "a"), Segment(1.7, 2, "a")], 10)])
    assert (result.edits, result.onset_ms, result.offset_ms) == (1, 10, 300)
    assert result.matching_error == 0.031
    assert result.classes == [ClassScore("a", 1, recall=1.0, precision=0.5)]


def test_long_labels_do_not_run_together():
    assert score([(song(["ab", "c"]), song(["a", "bc"]), 2)]).edits == 2


@pytest.mark.slow
def test_a_days_worth_of_syllables_in_one_recording():
    labels = np.random.default_rng(0).choice(list("abcdefg"), 50_000).tolist()
    predicted = ["_" if i % 100 == 0 else label for i, label in enumerate(labels)]
    result = score([(song(labels), song(predicted), 50_000)])
    assert (result.edits, result.matching_error) == (500, 0.005)


def test_a_recording_without_song_has_no_syllable_error(capsys):
    result = score([([], song("a"), 5)])
    assert (result.edits, result.syllable_error, result.matching_error) == (1, None, 0.1)
    print_score(result)
    assert "Syllable error  n/a" in capsys.readouterr().out


def test_the_report_shows_labels_as_text(capsys):
    print_score(score([(song(["[/b]", "[red]"]), song(["[/b]", ":bird:"]), 2)]))
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "[/b] 1 100.00% 100.00% 0 0" in rows
    assert "[red] 1 0.00% n/a 0 0 :bird: (1)" in rows


@st.composite
def segments(draw, min_gap):
    """On a coarse grid, so that ties and shared edges are common."""
    end, rows = 0, []
    steps = st.tuples(st.integers(min_gap, 3), st.integers(1, 6), st.sampled_from(["a", "a", "bb", "?"]))
    for gap, length, label in draw(st.lists(steps, max_size=10)):
        onset = max(0, end + gap)
        end = onset + length
        rows.append(Segment(onset / 100, end / 100, label))
    return rows


@pytest.fixture(scope="module")
def reference_score(shared):
    return runpy.run_path(str(shared / "tools/score.py"))["score"]


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.tuples(segments(min_gap=0), segments(min_gap=-3)), min_size=1, max_size=2))
def test_agrees_with_the_reference_scorer(reference_score, tmp_path_factory, recordings):
    base = tmp_path_factory.getbasetemp() / f"score of {len(recordings)}"
    folders = [base / "reference", base / "predicted"]
    for name, sides in enumerate(recordings):
        if not (audio := folders[0] / f"{name}.flac").exists():
            silence(audio, 1, 8000)
        folders[1].mkdir(exist_ok=True)
        for folder, rows in zip(folders, sides, strict=True):
            lines = ["onset_s,offset_s,label", *(",".join(map(str, row)) for row in rows)]
            (folder / f"{name}.csv").write_text("\n".join(lines))
    expected = reference_score(*folders)
    result = score((reference, predicted, 1.0) for reference, predicted in recordings)
    # The sums run in another order, which can tip the last digit.
    assert {key: getattr(result, key) for key in expected} == pytest.approx(expected, abs=1.1e-5)
