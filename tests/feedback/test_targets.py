"""What a target is made of: its pattern and its sound."""

import json
import re
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from songbox.config import Target
from songbox.demo import MODEL_PATH
from songbox.errors import SongboxError
from songbox.feedback.pattern import MAX_LENGTH, bout_so_far, parse_pattern
from songbox.feedback.targets import load_target
from songbox.grammar.tree import START
from songbox.model import load_model
from songbox.recogniser.decoder import MAX_PREVIOUS_SYLLABLES
from songbox.song import Syllable

LABELS = ["a", "b", "ab", "a+", "my call", "鳥"]
ATOMS = {"a": "a", "ab": "c", "a|b": "[ab]", "!a": "[bc?]", "!a|ab": "[b?]", ".": "[abc?]", "?": r"\?"}
COUNTS = ["", "*", "+", "{2}", "{0,1}", "{2,}", "{1,3}"]


@settings(max_examples=300)
@given(
    st.booleans(),
    st.lists(st.tuples(st.sampled_from(list(ATOMS)), st.sampled_from(COUNTS)), max_size=3),
    st.booleans(),
    st.lists(st.sampled_from(["a", "b", "ab", "?"]), max_size=6),
)
def test_a_pattern_matches_as_its_regular_expression_does(anchored, steps, has_start, past):
    pattern = parse_pattern(" ".join(["^"] * anchored + [*map("".join, steps), "b"]), ["a", "b", "ab"])
    expression = "S" * anchored + "".join(ATOMS[atom] + count for atom, count in steps) + "$"
    text = "S" * has_start + "".join(label.replace("ab", "c") for label in past)
    past = [START] * has_start + past
    assert pattern.matches(past, "b") == bool(re.search(expression, text))
    assert not pattern.matches(past, "a")


@given(st.lists(st.text(min_size=1).filter("?".__ne__), min_size=2, max_size=2, unique=True))
def test_any_label_can_be_quoted(labels):
    first, second = labels
    pattern = parse_pattern(f"{json.dumps(first, ensure_ascii=False)}{{2}} {json.dumps(second)}", labels)
    assert pattern.matches([first, first], second)
    assert not pattern.matches([second, first], second)


@settings(max_examples=300)
@given(st.text('ab "|!*+{},0123^.?\\鳥') | st.text())
def test_any_text_is_a_pattern_or_is_explained(text):
    try:
        assert parse_pattern(text, LABELS).labels <= set(LABELS)
    except SongboxError as error:
        assert re.search("; |, ", str(error))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ba", "put a space between labels"),
        ("a z", "no label 'z'; its labels are 'a', 'a+'"),
        ("a+ b", 'for the label, write "a+"'),
        ("a b*", "must end in the target"),
        ("a ?", "must end in the target"),
        ("a ^ b", "can only come first"),
        ("a{3,2} b", "the lower first"),
        ("a{32} b", "over 32 syllables"),
        ("(a|b) b", "no label '(a'"),
        ('"my call b', "cannot read"),
    ],
)
def test_a_doubtful_pattern_is_refused(text, message):
    with pytest.raises(SongboxError, match=re.escape(message)):
        parse_pattern(text, LABELS)


def test_a_pattern_does_not_reach_across_the_end_of_a_bout():
    sung = [Syllable(onset, onset + 2000, label, 1.0) for onset, label in [(3000, "a"), (20_000, "b")]]
    assert bout_so_far(sung, 23_000, since=0) == [START, "b"]
    assert bout_so_far(sung, 22_000 + 9600, since=0) == [START]
    assert bout_so_far(sung[:1], 6000, since=0) == ["a"]  # the stream may have begun within the bout
    assert MAX_LENGTH == MAX_PREVIOUS_SYLLABLES


def test_no_sound_is_above_its_level_and_no_file_is_turned_up(tmp_path):
    def peak(play, **keys):
        return np.abs(load_target(Target("t", "a", play=str(play), **keys), model).sound).max()

    model = load_model(MODEL_PATH)
    for name, level in (("loud", 4.0), ("faint", 0.01)):
        soundfile.write(tmp_path / f"{name}.wav", level * np.sin(np.arange(3200)), 32_000, "FLOAT")
    for play in ("noise", "pulse", tmp_path / "loud.wav"):
        assert 0.099 < peak(play) < 0.1001 and 0.0099 < peak(play, level_dbfs=-40) < 0.01001
    assert peak(tmp_path / "faint.wav") == pytest.approx(0.01, rel=0.001)


def test_a_target_that_cannot_work_is_refused(tmp_path):
    model = load_model(MODEL_PATH)
    soundfile.write(tmp_path / "long.wav", np.full(96_000, 0.1), 32_000)
    soundfile.write(tmp_path / "silent.wav", np.zeros(100), 32_000)
    for name, message in [("long", "cut it to 2 s"), ("silent", "is silent"), ("absent", "no such file")]:
        with pytest.raises(SongboxError, match=f"`play`: .*{message}"):
            load_target(Target("t", "a", play=str(tmp_path / f"{name}.wav")), model)
    thesis = replace(model, manifest=msgspec.structs.replace(model.manifest, early_delay_frames=None))
    with pytest.raises(SongboxError, match="gives no early labels"):
        load_target(Target("t", "a"), thesis)
