"""Each bout is drawn once, whatever is sung or played in it."""

import random
from collections import Counter

import numpy as np
import pytest

from songbox.config import Target
from songbox.demo import MODEL_PATH, synth
from songbox.feedback.pending import FinalSyllable
from songbox.feedback.targets import load_target
from songbox.feedback.trials import TargetMatcher
from songbox.grammar.bouts import split_bouts
from songbox.live.pipeline import Pipeline
from songbox.model import load_model
from songbox.recogniser import Recogniser


@pytest.mark.slow
def test_a_bout_is_of_one_kind_even_if_the_bird_is_silent_under_a_long_playback():
    model, (song, truth) = load_model(MODEL_PATH), synth.sing(0, 3, 4)
    first, last = round(32_000 * truth[0].onset_s), round(32_000 * truth[-1].offset_s)
    target = Target("t", "b c", play="noise", duration_ms=500, catch_bout_share=0.5)
    matcher = TargetMatcher([loaded := load_target(target, model)], random.Random(1).random)
    # Pauses of about 300 ms may or may not end a bout.
    air = np.concatenate([np.pad(song[first:last], (0, 32 * ms)) for ms in [*range(270, 400, 10), 1000] * 2])
    air = np.pad(air, 16_000) + np.random.default_rng(0).normal(0, 1e-4, len(air) + 32_000).astype(np.float32)

    def play(_, trial):
        air[trial.decided_sample :][: len(loaded.sound)] = 0
        return lambda _: ("played", trial.decided_sample)

    pipeline = Pipeline(Recogniser([model], "cpu", 8), ["box"], {"box": matcher}, play)
    results = [
        each for at in range(0, len(air), 256) for each in pipeline.process({"box": air[at : at + 256]})
    ]
    rows = {each.syllable: each for _, each in results if isinstance(each, FinalSyllable)}
    kinds = Counter()
    for bout in split_bouts(rows):
        (kind,) = {rows[each].bout_trial for each in bout}
        assert {rows[each].trial for each in bout} <= {None, kind}
        kinds[kind] += any(rows[each].trial for each in bout)
    assert min(kinds["catch"], kinds["feedback"]) >= 3
