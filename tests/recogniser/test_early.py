"""Early labels: right, soon, once, and the same however the audio arrives."""

import itertools
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.demo import MODEL_PATH, synth
from songbox.model import load_model
from songbox.recogniser import MAX_BEFORE, Recogniser
from songbox.recogniser.decoder import Decoder
from songbox.recogniser.network import Heads
from songbox.song import SAMPLE_RATE, UNKNOWN, EarlyLabel

MODEL = load_model(MODEL_PATH)
AUDIO, TRUTH = synth.sing(0, 12, seed=77)


def listen(recogniser, audio, sizes=(10**9,)):
    early, syllables, sizes = [], [], itertools.cycle(sizes)
    while len(audio):
        piece, audio = np.split(audio, [next(sizes)])
        syllables += [syllable for _, syllable in recogniser.hear({0: piece})]
        early += [named for _, named in recogniser.early]
    return early, syllables


@pytest.fixture(scope="module")
def whole():
    return listen(Recogniser([MODEL], "cpu"), AUDIO)


def test_each_syllable_is_named_once_soon_after_its_onset(whole):
    early, _ = whole
    assert [named.label for named in early] == [segment.label for segment in TRUTH]
    onsets = np.array([segment.onset_s for segment in TRUTH]) * SAMPLE_RATE
    assert np.median(np.abs([named.onset_sample for named in early] - onsets)) < 0.002 * SAMPLE_RATE
    assert 0 < np.median([named.decided_sample for named in early] - onsets) < 0.02 * SAMPLE_RATE


def test_an_early_label_knows_the_syllables_before_it_even_those_not_yet_decided(whole):
    early, _ = whole
    assert len(early) > MAX_BEFORE + 1
    for number, named in enumerate(early):
        assert [s.label for s in named.before] == [s.label for s in TRUTH[:number][-MAX_BEFORE:]]


def test_the_deciding_sample_is_the_last_one_needed(whole):
    wanted, recogniser = whole[0][3], Recogniser([MODEL], "cpu")
    assert listen(recogniser, AUDIO[: wanted.decided_sample - 1])[0] == whole[0][:3]
    assert listen(recogniser, AUDIO[wanted.decided_sample - 1 :][:1])[0] == [wanted]


@given(st.lists(st.integers(60, 600) | st.integers(60, 40_000), min_size=1, max_size=8))
def test_any_chunking_gives_the_same_early_labels(whole, sizes):
    early, _ = listen(Recogniser([MODEL], "cpu"), AUDIO[: whole[0][12].decided_sample], sizes)
    assert early == whole[0][:13]


@given(st.integers(0, 100_000))
def test_a_new_recogniser_takes_them_over(whole, cut):
    old, new = Recogniser([MODEL], "cpu"), Recogniser([MODEL], "cpu")
    first, _ = listen(old, AUDIO[:cut])
    new.set_states(old.get_states())
    assert first + listen(new, AUDIO[cut:])[0] == whole[0]


def test_a_new_stream_knows_nothing_of_the_old(whole):
    recogniser = Recogniser([MODEL], "cpu")
    listen(recogniser, AUDIO[: whole[0][5].decided_sample - 200])
    recogniser.finish(0)
    assert listen(recogniser, AUDIO)[0] == whole[0]


def test_without_an_early_head_or_the_wish_for_it_there_are_syllables_alone(whole):
    assert listen(Recogniser([MODEL], "cpu", early=False), AUDIO) == ([], whole[1])
    plain = replace(MODEL, manifest=msgspec.structs.replace(MODEL.manifest, early_delay_frames=None))
    assert listen(Recogniser([plain], "cpu"), AUDIO) == ([], whole[1])


@given(st.integers(0, 2**32))
def test_any_network_output_gives_early_labels_in_order_and_never_unknown(seed):
    rng, frames = np.random.default_rng(seed), 200
    logits, early_logits = rng.normal(0, 30, (2, 1, frames, 1 + 3 * MODEL.hmm.classes)).astype(np.float32)
    heads = Heads(logits, early_logits, np.zeros((1, frames, 2), np.float32))
    decided = Decoder([MODEL], frames).decode(heads, np.array([frames]), np.array([True]))
    early = [named for _, named in decided if isinstance(named, EarlyLabel)]
    assert early and UNKNOWN not in {named.label for named in early}
    assert all(named.onset_sample < named.decided_sample for named in early)
    assert all(a.onset_sample <= b.onset_sample for a, b in itertools.pairwise(early))
