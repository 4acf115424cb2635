"""Skipping silence changes no label."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from songbox.demo import MODEL_PATH, synth
from songbox.feedback.pending import FinalSyllable
from songbox.model import load_model
from songbox.offline.label import process_blocks
from songbox.offline.silence import WAIT_AFTER_STEADY_SYLLABLE, SilenceSkipper, SteadinessDetector
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.song import SAMPLE_RATE, Syllable

SONG, _ = synth.sing(0, 3, seed=5)
ROOM = np.random.default_rng(0).normal(0, 0.003, 25 * SAMPLE_RATE).astype(np.float32)


@pytest.fixture(scope="module")
def recogniser():
    return Recogniser([load_model(MODEL_PATH)], "cpu", OFFLINE_STEP_MS)


def labels_of_whole(recogniser, audio):
    syllables = [syllable for _, syllable in recogniser.hear({0: audio})]
    early = [label[:4] for _, label in recogniser.early]
    return syllables + recogniser.finish(0), early


def labels_with_skipping(recogniser, blocks):
    results = list(process_blocks(recogniser, blocks))
    syllables = [each.syllable for each in results if isinstance(each, FinalSyllable)]
    return syllables, [each.early[:4] for each in results if not isinstance(each, FinalSyllable)]


def samples_heard(recogniser, audio, results_at=lambda position: []):
    heard = []

    def hear(piece):
        heard.append(len(piece))
        recogniser.hear({0: piece})
        return results_at(sum(heard))

    list(SilenceSkipper(recogniser, hear).process([audio]))
    recogniser.finish(0)
    return sum(heard)


@pytest.mark.slow
@settings(max_examples=12)
@given(
    sounds=st.lists(st.tuples(st.integers(0, len(ROOM) - 1), st.integers(-40, 0)), min_size=1, max_size=3),
    cuts=st.lists(st.integers(0, len(ROOM)), max_size=4),
    is_digital=st.booleans(),
)
def test_loud_and_soft_song_at_any_place_keeps_its_labels(recogniser, sounds, cuts, is_digital):
    audio = ROOM * (not is_digital)
    for start, gain_db in sounds:
        piece = audio[start : start + len(SONG)]
        piece += 10 ** (gain_db / 20) * SONG[: len(piece)]
    assert labels_with_skipping(recogniser, np.split(audio, sorted(cuts))) == labels_of_whole(
        recogniser, audio
    )


def test_the_room_is_skipped_and_song_after_it_is_found(recogniser):
    audio = np.concatenate([ROOM, ROOM[: len(SONG)] + SONG])
    syllables, early = labels_with_skipping(recogniser, [audio])
    assert len(syllables) > 10 and len(early) > 10
    assert (syllables, early) == labels_of_whole(recogniser, audio)
    assert samples_heard(recogniser, audio) < len(SONG) + 3 * SAMPLE_RATE


@pytest.mark.parametrize(("low_hz", "high_hz", "rise"), [(4000, 4500, 6), (9000, 14_000, 2.2)])
def test_a_faint_narrow_or_wide_sound_is_not_steady(recogniser, low_hz, high_hz, rise):
    audio, start, length = ROOM[: 8 * SAMPLE_RATE].copy(), 100_000, 1600
    spectrum, hertz = np.fft.rfft(audio[start : start + length]), np.fft.rfftfreq(length, 1 / SAMPLE_RATE)
    spectrum[(low_hz <= hertz) & (hertz < high_hz)] *= rise**0.5
    audio[start : start + length] = np.fft.irfft(spectrum)
    (_, first_end), (second_start, _) = SteadinessDetector(recogniser.features[0]).steady_spans(audio)
    assert first_end <= start < second_start


def test_nothing_is_skipped_for_a_while_after_a_syllable_that_the_spectrum_does_not_show(recogniser):
    unseen = [FinalSyllable(Syllable(6000, 7000, "a", 1.0), False, None, None, None)]
    assert len(ROOM) < WAIT_AFTER_STEADY_SYLLABLE
    heard = samples_heard(recogniser, ROOM, lambda position: unseen * (7000 < position < SAMPLE_RATE))
    assert heard == len(ROOM)
