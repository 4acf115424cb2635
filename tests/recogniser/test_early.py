"""Early labels: right, soon, once, and the same however the audio arrives."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.demo import MODEL_PATH, synth
from songbox.model import load_model
from songbox.model.manifest import EarlyThresholds
from songbox.recogniser import MAX_PREVIOUS_SYLLABLES, Recogniser
from songbox.recogniser.decoder import Decoder
from songbox.recogniser.network import Heads
from songbox.song import SAMPLE_RATE, UNKNOWN, EarlyLabel

MODEL = load_model(MODEL_PATH)
AUDIO, TRUTH = synth.sing(0, 12, seed=77)


def recognise(recogniser, audio, sizes=(10**9,)):
    early, syllables, sizes = [], [], itertools.cycle(sizes)
    while len(audio):
        piece, audio = np.split(audio, [next(sizes)])
        syllables += [syllable for _, syllable in recogniser.hear({0: piece})]
        early += [label for _, label in recogniser.early]
    return early, syllables


@pytest.fixture(scope="module")
def whole():
    return recognise(Recogniser([MODEL], "cpu"), AUDIO)


def test_each_syllable_is_labelled_once_soon_after_its_onset(whole):
    early, _ = whole
    assert [label.label for label in early] == [segment.label for segment in TRUTH]
    onsets = np.array([segment.onset_s for segment in TRUTH]) * SAMPLE_RATE
    assert np.median(np.abs([label.onset_sample for label in early] - onsets)) < 0.002 * SAMPLE_RATE
    assert 0 < np.median([label.decided_sample for label in early] - onsets) < 0.02 * SAMPLE_RATE


def test_an_early_label_knows_the_syllables_before_it_even_those_not_yet_decided(whole):
    early, _ = whole
    assert len(early) > MAX_PREVIOUS_SYLLABLES + 1
    for number, label in enumerate(early):
        assert [s.label for s in label.before] == [s.label for s in TRUTH[:number][-MAX_PREVIOUS_SYLLABLES:]]


def test_the_deciding_sample_is_the_last_one_needed(whole):
    wanted, recogniser = whole[0][3], Recogniser([MODEL], "cpu")
    assert recognise(recogniser, AUDIO[: wanted.decided_sample - 1])[0] == whole[0][:3]
    assert recognise(recogniser, AUDIO[wanted.decided_sample - 1 :][:1])[0] == [wanted]


@pytest.mark.slow
@given(st.lists(st.integers(60, 600) | st.integers(60, 40_000), min_size=1, max_size=8))
def test_any_chunking_gives_the_same_early_labels(whole, sizes):
    early, _ = recognise(Recogniser([MODEL], "cpu"), AUDIO[: whole[0][12].decided_sample], sizes)
    assert early == whole[0][:13]


@pytest.mark.slow
@given(st.integers(0, 100_000))
def test_a_new_recogniser_continues_them(whole, cut):
    old, new = Recogniser([MODEL], "cpu"), Recogniser([MODEL], "cpu")
    first, _ = recognise(old, AUDIO[:cut])
    new.set_states(old.get_states())
    assert first + recognise(new, AUDIO[cut : whole[0][40].decided_sample])[0] == whole[0][:41]


@pytest.mark.parametrize("stricter", [{"label_share": 0.9999}, {"sound_probability": 0.9999}])
def test_boxes_in_one_batch_follow_their_own_models_thresholds(whole, stricter):
    strict = MODEL.with_manifest(format_version=2, early_thresholds=EarlyThresholds(**stricter))
    recogniser = Recogniser([strict, MODEL], "cpu")
    assert len(recogniser._batches) == 1
    recogniser.hear({0: AUDIO, 1: AUDIO})
    later, usual = ({e.onset_sample // 32: e for box, e in recogniser.early if box == own} for own in (0, 1))
    assert [e[1:3] for e in usual.values()] == [e[1:3] for e in whole[0]]
    waits = [label.decided_sample - usual[onset].decided_sample for onset, label in later.items()]
    assert min(waits) >= 0 and np.median(waits) > 0


def test_a_new_stream_knows_nothing_of_the_old(whole):
    recogniser = Recogniser([MODEL], "cpu")
    recognise(recogniser, AUDIO[: whole[0][5].decided_sample - 200])
    recogniser.finish(0)
    assert recognise(recogniser, AUDIO)[0] == whole[0]


def test_without_an_early_head_or_with_early_labels_off_there_are_syllables_alone(whole):
    assert recognise(Recogniser([MODEL], "cpu", early=False), AUDIO) == ([], whole[1])
    plain = MODEL.with_manifest(early_delay_frames=None)
    assert recognise(Recogniser([plain], "cpu"), AUDIO) == ([], whole[1])


@given(st.integers(0, 2**32))
def test_any_network_output_gives_early_labels_in_order_and_never_unknown(seed):
    rng, frames = np.random.default_rng(seed), 200
    logits, early_logits = rng.normal(0, 30, (2, 1, frames, 1 + 3 * MODEL.hmm.classes)).astype(np.float32)
    heads = Heads(logits, early_logits, np.zeros((1, frames, 2), np.float32))
    decided = Decoder([MODEL], frames).decode(heads, np.array([frames]), np.array([True]))
    early = [label for _, label in decided if isinstance(label, EarlyLabel)]
    assert early and UNKNOWN not in {label.label for label in early}
    assert all(label.onset_sample < label.decided_sample for label in early)
    assert all(a.onset_sample <= b.onset_sample for a, b in itertools.pairwise(early))
