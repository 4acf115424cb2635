"""The online Viterbi, against a plain one over the whole second-order HMM."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from songbox.model import Manifest, Model
from songbox.model.manifest import PARTS, Decoding, Features
from songbox.recogniser.decoder import Decoder, entry_scores
from songbox.recogniser.network import Heads
from songbox_training.fitting.grammar import fit_hmm

HOP = Features().hop_samples
OFF = {"beam": 1e9, "max_wait_frames": 1000}
seeds = st.integers(0, 2**32)


def random_model(rng, **decoding):
    labels = list("abcd"[: rng.integers(1, 5)])
    decoding = Decoding(grammar_weight=rng.uniform(0, 3), syllable_cost=rng.uniform(-2, 4), **decoding)
    manifest = Manifest(
        labels=labels, features=Features(), delay_frames=0, early_delay_frames=0, decoding=decoding
    )
    sequences = [rng.choice(manifest.classes, rng.integers(30)).tolist() for _ in range(2)]
    return Model(manifest, fit_hmm(sequences, manifest.classes), b"")


def random_logits(rng, model, frames):
    return rng.normal(0, 3, (frames, 1 + PARTS * model.hmm.classes)).astype(np.float32)


def decode(model, logits, sizes=(7,), shifts=None):
    """Each syllable, with the frames given and the decoder's `complete_until` just before it was decided."""
    decoder, found, at = Decoder([model], max(sizes)), [], 0
    shifts = np.zeros((len(logits), 2), np.float32) if shifts is None else shifts
    for size in itertools.cycle(sizes):
        piece, complete = slice(at, at + size), decoder.complete_until()[0]
        ending = np.array([at + size >= len(logits)])
        heads = Heads(logits[None, piece], None, shifts[None, piece])
        decided = decoder.decode(heads, np.array([len(logits[piece])]), ending)
        found += [(syllable, at, complete) for _, syllable in decided]
        at += size
        if ending[0]:
            return found


def plain_viterbi(model, logits):
    """The textbook algorithm: a transition matrix, a table of back-pointers, one trace-back at the end."""
    hmm, entry = model.hmm, entry_scores(model)
    states = list(itertools.product(range(len(hmm.newest_class)), range(PARTS + 1)))
    moves = np.full((len(states), len(states)), -np.inf)
    for source, (context, part) in enumerate(states):
        moves[source, source] = 0
        if part < PARTS:
            moves[source, source + 1] = 0
        if part >= PARTS - 1:
            for label, following in enumerate(hmm.next_context[context]):
                moves[source, states.index((following, 0))] = entry[context, label]

    scores = log_softmax(logits.astype(np.float64), axis=1)
    scores[:, -PARTS:] += model.manifest.decoding.unknown_bias
    found = scores[:, [0 if p == PARTS else 1 + PARTS * hmm.newest_class[c] + p for c, p in states]]

    best, pointers = np.where(np.arange(len(states)) == PARTS, 0, -np.inf), []
    for frame in found:
        candidates = best[:, None] + moves
        pointers.append(candidates.argmax(0))
        best = candidates.max(0) + frame
    path = [best.argmax()]
    for back in reversed(pointers):
        path.append(back[path[-1]])

    syllables = []
    for frame, (before, now) in enumerate(itertools.pairwise(reversed(path))):
        context, part = states[now]
        if part == 0 and before != now:
            syllables.append([frame * HOP, None, model.manifest.classes[hmm.newest_class[context]]])
        if part < PARTS:
            syllables[-1][1] = (frame + 1) * HOP
    return [tuple(syllable) for syllable in syllables]


@pytest.mark.slow
@settings(max_examples=100)
@given(seeds, st.integers(1, 300))
def test_without_beam_and_bound_it_is_the_full_viterbi(seed, frames):
    rng = np.random.default_rng(seed)
    model = random_model(rng, **OFF)
    logits = random_logits(rng, model, frames)
    assert [syllable[:3] for syllable, *_ in decode(model, logits)] == plain_viterbi(model, logits)


@given(seeds, st.lists(st.integers(0, 40), min_size=1, max_size=5).filter(any))
def test_the_number_of_frames_per_call_changes_nothing(seed, sizes):
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    logits = random_logits(rng, model, 400)
    assert [row[0] for row in decode(model, logits, sizes)] == [row[0] for row in decode(model, logits)]


@given(seeds, st.integers(1, 12))
def test_no_syllable_waits_longer_than_the_bound(seed, wait):
    rng = np.random.default_rng(seed)
    model = random_model(rng, beam=1e9, max_wait_frames=wait)
    found = decode(model, random_logits(rng, model, 400), sizes=(1,))
    assert found
    assert all(frame - syllable.offset_sample // HOP <= wait for syllable, frame, _ in found)


@given(seeds)
def test_syllables_are_ordered_and_start_after_complete_until_whatever_the_shifts(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    shifts = rng.normal(0, 3, (400, 2)).astype(np.float32)
    found = decode(model, random_logits(rng, model, 400), (1, 3), shifts)
    assert all(
        complete <= s.onset_sample < s.offset_sample and 0 <= s.confidence <= 1 for s, _, complete in found
    )
    assert all(a.offset_sample <= b.onset_sample for (a, *_), (b, *_) in itertools.pairwise(found))


@pytest.mark.parametrize("repeats", [1, 2, 50])
def test_repeats_without_a_gap_are_told_from_one_long_syllable(repeats):
    model = random_model(np.random.default_rng(0))
    states = [0] * 5 + np.tile(np.repeat([1, 2, 3], 150 // repeats), repeats).tolist() + [0] * 5
    logits = 20 * np.eye(1 + PARTS * model.hmm.classes, dtype=np.float32)[states]
    assert [syllable.label for syllable, *_ in decode(model, logits)] == ["a"] * repeats


def test_the_grammar_is_second_order_and_forbids_nothing():
    hmm = fit_hmm([list("axb" * 20), list("cxd" * 20)], list("abcdx?"))

    def after(labels):
        context = 0
        for label in labels:
            context = hmm.next_context[context]["abcdx?".index(label)]
        return dict(zip("abcdx?", hmm.probability[context], strict=True))

    assert after("ax")["b"] > 0.8 > 0.1 > after("ax")["d"]
    assert after("cx")["d"] > 0.8 > 0.1 > after("cx")["b"]
    assert after("bx")["b"] == after("bx")["d"] > 0.3
    assert np.min(hmm.probability) > 0.01
    assert np.allclose(np.sum(hmm.probability, axis=1), 1, atol=1e-4)
