import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from songbox.acoustics.measures import Measures
from songbox.acoustics.measuring import (
    MARGIN,
    MAX_SYLLABLE_SAMPLES,
    AudioHistory,
    cut_syllables,
    measure_syllable,
)

AUDIO = np.arange(1, 20_001, dtype=np.float32)
SAMPLES = st.integers(0, len(AUDIO) - 1)


@given(st.lists(SAMPLES, max_size=40), st.lists(st.tuples(SAMPLES, st.integers(0, 3000)), max_size=8))
def test_syllables_are_cut_alike_from_any_blocks(cuts, starts_and_lengths):
    spans, padded = (
        sorted((at, at + length) for at, length in starts_and_lengths),
        np.pad(AUDIO, (MARGIN, 9000)),
    )
    for (onset, offset), audio in zip(
        spans, cut_syllables(np.split(AUDIO, sorted(cuts)), spans), strict=True
    ):
        np.testing.assert_equal(audio, padded[onset : offset + 2 * MARGIN])


def test_audio_that_is_not_held_gives_no_spectral_measures():
    history = AudioHistory(1000)
    for piece in np.split(AUDIO, 20):
        history.add(piece)
    assert history.with_margins(1000, 2000) is not None
    history.forget_before(9000)
    assert history.with_margins(9000, 9500) is not None
    for span in [(8500, 9500), (21_000, 21_500), (9000, 9001 + MAX_SYLLABLE_SAMPLES)]:
        assert history.with_margins(*span) is None
    assert measure_syllable(None, (3200, 4800), 2400, None) == Measures(50, 25)
