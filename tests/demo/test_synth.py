from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from songbox.demo import synth
from songbox.song import SAMPLE_RATE


def test_a_seed_repeats_its_song():
    first, again, other = (synth.sing(0, 3, seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("bird", [0, 1, 2])
def test_the_labels_mark_the_sound(bird):
    audio, segments = synth.sing(bird, 20, seed=0)
    sounding = np.zeros(len(audio), bool)
    for onset_s, offset_s, _ in segments:
        span = slice(round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE))
        assert audio[span].std() > 5 * synth.BACKGROUND_RMS
        sounding[span] = True
    assert audio[~sounding].std() == pytest.approx(synth.BACKGROUND_RMS, rel=0.02)
    assert np.abs(audio).max() < 1
    assert {segment.label for segment in segments} == set(synth.labels(bird))
    names = synth.labels(bird)
    assert {b.label for a, b in pairwise(segments) if a.label == names[3]} == set(names[4:6])


def test_the_branch_point_has_its_stated_probability():
    rng = np.random.default_rng(0)
    classes = [index for _ in range(2000) for index in synth.bout_classes(7, rng)]
    after = Counter(second for first, second in pairwise(classes) if first == 3)
    assert after.keys() == {4, 5}
    assert after[4] / after.total() == pytest.approx(synth.BRANCH_PROBABILITY, abs=0.02)
