import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from rig import room

from songbox.acoustics.sounds import SoundFinder
from songbox.demo import synth

SONG, SEGMENTS = synth.sing(0, 3, seed=1)


def sounds(pieces, start=0):
    finder, found = SoundFinder(start), []
    for piece in pieces:
        settled = finder.settled_sample
        found += (new := finder.add(piece))
        assert all(onset >= settled for onset, _ in new)
    return np.array(found + finder.add(SONG[:0], is_last=True)).reshape(-1, 2) - start


def test_each_syllable_is_one_sound_at_any_gain_and_a_quiet_room_has_none():
    truth = np.array([segment[:2] for segment in SEGMENTS])
    for gain in (1, 0.1):
        np.testing.assert_allclose(sounds([gain * SONG]) / 32_000, truth, atol=0.004)
    assert not len(sounds([room(3)])) and not len(sounds([np.zeros(64_000, np.float32)]))


def test_sounds_are_found_where_the_recorder_silenced_the_gaps():
    time_s = np.arange(64_000) / 32_000
    audio = np.float32(0.5 * np.sin(2 * np.pi * 3000 * time_s) * (time_s % 0.2 > 0.1))
    truth = [(onset_s, onset_s + 0.1) for onset_s in np.arange(0.1, 2, 0.2)]
    np.testing.assert_allclose(sounds([audio]) / 32_000, truth, atol=0.0035)


@given(st.lists(st.integers(0, len(SONG)), max_size=30), st.integers(0, 10**10))
def test_the_sounds_do_not_depend_on_how_the_audio_arrives(cuts, start):
    np.testing.assert_equal(sounds(np.split(SONG, sorted(cuts)), start), sounds([SONG]))


def test_an_echo_in_a_quiet_room_neither_joins_two_sounds_nor_hides_a_soft_one():
    time_s = np.arange(64_000) / 32_000
    audio = np.random.default_rng(0).normal(0, 3e-5, len(time_s))
    truth = [(1.0, 1.1), (1.12, 1.2), (1.4, 1.5)]
    for (onset_s, offset_s), level in zip([*truth, (1.1, 1.25)], [0.5, 0.5, 0.003, 0.003], strict=True):
        audio += level * np.sin(2 * np.pi * 3000 * time_s) * ((onset_s <= time_s) & (time_s < offset_s))
    np.testing.assert_allclose(sounds([np.float32(audio)]) / 32_000, truth, atol=0.0035)
