"""The check of each decided syllable against its class's prototype."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.errors import SongboxError
from songbox.model import Manifest, load_model, save_model
from songbox.model.manifest import PARTS, Decoding, Features, Hmm
from songbox.model.prototypes import Prototypes
from songbox.recogniser import viterbi
from songbox.recogniser.novelty import MAX_FRAMES, USUAL_DOUBT, NoveltyDetector, syllable_vector

A, B, UNKNOWN = range(3)
# With one channel, `a` lies at 0 and `b` at 10. Each accepts what is within 1 of it in every third.
PROTOTYPES = Prototypes(
    np.eye(PARTS, dtype="<f4").tobytes(), np.repeat([0, 10], PARTS).astype("<f4").tobytes(), [1 / PARTS] * 2
)
# After `a` the grammar expects `b`, and elsewhere it expects nothing.
HMM = Hmm([UNKNOWN, A, B], [[1, 2, 0]] * 3, [[1 / 3] * 3, [0.01, 0.98, 0.01], [1 / 3] * 3])


def checked(*syllables, frames=10, gap=0):
    """Each syllable is a class and an embedding. Gives the classes and the evidence after the check."""
    manifest = Manifest(
        labels=["a", "b"], features=Features(), delay_frames=0, decoding=Decoding(), prototypes=PROTOTYPES
    )
    model = SimpleNamespace(manifest=manifest, hmm=HMM, graph=SimpleNamespace(embedding_size=1))
    detector = NoveltyDetector([model], frames, np.array([HMM.next_context], np.int32))
    streams, results = np.zeros(1, viterbi.STREAM), []
    streams["classes"] = HMM.classes
    for label, embedding in syllables:
        rows = np.zeros(1, viterbi.ROW)
        rows["label"], rows["evidence"], rows["onset"] = label, 1 - USUAL_DOUBT, streams["frame"] + gap
        rows["offset"] = streams["frame"] = streams["frame"] + gap + frames
        detector.check(np.full((1, frames, 1), embedding, np.float32), np.array([frames]), streams, rows)
        results.append((rows["label"].item(), round(rows["evidence"].item(), 2)))
    return results


def test_a_syllable_loses_confidence_with_distance_and_is_unknown_beyond_the_radius():
    results = checked((B, 10.1), (B, 10.9), (B, 11.1), (B, 0))
    assert results == [(B, 0.85), (B, 0.63), (UNKNOWN, 0.72), (UNKNOWN, 1)]


def test_the_grammar_can_save_a_syllable_but_never_rejects_one():
    assert checked((A, 0), (B, 11.1))[1][0] == B
    assert checked((A, 0), (A, 0.9))[1] == checked((B, 10), (A, 0.9))[1] == (A, 0.63)


def test_a_sound_on_its_own_must_be_nearer_the_prototype():
    assert [label for label, _ in checked((A, 0.5), (B, 10.95), gap=200)] == [A, UNKNOWN]


def test_an_overflow_gives_an_unknown_syllable_with_a_confidence():
    assert checked((A, np.inf)) == [(UNKNOWN, 1)]
    with pytest.raises(ValueError, match="not finite"):
        Prototypes(PROTOTYPES.whitening, PROTOTYPES.means, [1.0, 1e300])


def test_a_very_long_syllable_is_not_checked():
    assert checked((A, 5), frames=MAX_FRAMES + 1) == [(A, 0.85)]


@given(st.floats(-2, 50), st.floats(-3, 40), st.integers(45, 90))
def test_a_vector_holds_only_frames_that_have_been_heard_wherever_they_lie_in_the_ring(onset, length, size):
    heard = np.arange(max(int(onset + length - viterbi.MAX_SHIFT), 0) + 3, dtype=np.float32)[:, None]
    ring = np.full((size, 1), np.nan, np.float32)
    for frame, embedding in enumerate(heard):
        ring[frame % size] = embedding
    vector = syllable_vector(ring, onset, onset + length)
    np.testing.assert_array_equal(vector, syllable_vector(heard, onset, onset + length))
    assert (np.diff(vector) >= 0).all()


def test_prototypes_of_another_size_than_the_network_are_refused(tmp_path, model_paths):
    model = load_model(model_paths[0])
    labels = len(model.manifest.labels)
    wrong = Prototypes(PROTOTYPES.whitening, bytes(4 * PARTS * labels), [1.0] * labels)
    save_model(model.with_manifest(prototypes=wrong, format_version=2), tmp_path / "bird.songbox")
    with pytest.raises(SongboxError, match=r"bird\.songbox.*do not fit the network"):
        load_model(tmp_path / "bird.songbox")
