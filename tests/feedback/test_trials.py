"""The closed loop's rules, in samples and without a clock."""

import pickle
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from songbox.analysis import analyse
from songbox.analysis.summary import tables
from songbox.config import Target
from songbox.demo import MODEL_PATH, synth
from songbox.feedback.masking import Mask, MaskedSyllable, apply_masks
from songbox.feedback.pending import FinalSyllable
from songbox.feedback.targets import TargetRule, load_target
from songbox.feedback.trials import TargetMatcher, Trial
from songbox.grammar.baseline import fit_baseline
from songbox.grammar.bouts import Song
from songbox.grammar.change import ChangeDetector
from songbox.grammar.counts import tally
from songbox.live.pipeline import Pipeline
from songbox.model import load_model
from songbox.model.series import HarmonicSeries
from songbox.recogniser import Recogniser
from songbox.song import EarlyLabel, Syllable

MODEL = load_model(MODEL_PATH)
NOISE = {"play": "noise", "output_device": "card", "output_channel": 1}


def make_target(pattern="a", name="t", **keys):
    return load_target(Target(name, pattern, **keys), MODEL)


def sing(trials, onsets_ms, pitches_hz=(), start_ms=0, outcome="played"):
    """An `a` at each onset, named after 12 ms. Returns the trials."""
    audio, decided = np.zeros(32 * (onsets_ms[-1] + 100 - start_ms), np.float32), []
    for onset_ms, hz in zip(onsets_ms, pitches_hz, strict=False):
        audio[32 * onset_ms :][:1600] = np.sin(2 * np.pi * hz * np.arange(1600) / 32_000)

    def play(trial):
        if trial.is_due:
            trials.set_outcome(trial, outcome, trial.decided_sample + 128 if outcome == "played" else None)
        decided.append(trial)

    trials.process(audio, [EarlyLabel(32 * ms, 32 * (ms + 12), "a", 1.0, ()) for ms in onsets_ms], play)
    return decided


def outcomes(trials):
    return [trial.outcome for trial in trials]


def test_a_pitch_rule_waits_for_its_window_and_an_escape_starts_no_refractory_time():
    for side, expected in (("above", [None, "silent"]), ("below", ["silent"])):
        rule = {"pitch_window_ms": (10, 30), f"pitch_{side}_hz": 2000, "refractory_ms": 150}
        trials = sing(TargetMatcher([make_target(**rule)]), [500, 600, 900], [1980, 2020])
        assert outcomes(trials) == [*expected, None]  # the last has no pitch at all
        assert trials[0].pitch_hz == pytest.approx(1980, rel=0.002)
        # The smoothed level of so sudden a sound rises 4 ms ahead of it.
        assert (trials[0].exact_onset, trials[0].decided_sample) == (32 * 496, 32 * 526)


def test_nothing_triggers_under_a_presentation_and_no_pattern_looks_back_into_one():
    def triggered_ms(pattern):
        matcher, trials = TargetMatcher([make_target(pattern)]), []
        matcher.presentation_mask = 32 * 605, 32 * 790
        sung = [Syllable(32 * ms, 32 * (ms + 50), "a", 1.0) for ms in range(400, 1000, 100)]
        early = [EarlyLabel(on, on + 384, "a", 1.0, tuple(sung[:at])) for at, (on, *_) in enumerate(sung)]
        matcher.process(np.zeros(32_000, np.float32), early, trials.append)
        return [trial.early.onset_sample // 32 for trial in trials]

    assert list(map(triggered_ms, ["a", "a a", "^ a"])) == [[400, 500, 800, 900], [500, 900], [400]]


def test_a_sweeps_pitch_does_not_depend_on_how_the_audio_falls_into_frames():
    song, target = synth.sing(0, 3, 4)[0], make_target("c", pitch_window_ms=(10, 26))
    runs = [next(in_a_box_with_a_loudspeaker(song[shift:], target, 50_000)) for shift in (0, 32, 77, 96)]
    pitches_hz = np.array([[trial.pitch_hz for trial in trials] for trials in runs])
    assert pitches_hz.shape[1] >= 5 and (np.ptp(pitches_hz, axis=0) < 0.001 * pitches_hz[0]).all()


def test_a_window_is_measured_in_its_classes_harmonic_series():
    def pitch_hz(series, **keys):
        matcher = TargetMatcher([make_target(pitch_window_ms=(10, 30), **keys)])
        matcher.rules = {"t": TargetRule(series=series)}
        return round(sing(matcher, [500], [4400])[0].pitch_hz, -1)  # a lone second harmonic

    series = {"a": HarmonicSeries((2000,) * 16, (900, 900, 900, 2000))}
    assert (pitch_hz(None), pitch_hz(series)) == (4400, 2200)
    assert pitch_hz(series, pitch_range_hz=(1000, 5000)) == 2200
    assert pitch_hz(series, pitch_range_hz=(3000, 9000)) == 4400


def test_catch_trials_take_their_share_and_are_refractory_too():
    target = make_target(**NOISE, catch_share=0.2, refractory_ms=700)
    counts = Counter(
        outcomes(sing(TargetMatcher([target], random.Random(0).random), range(500, 300_500, 500)))
    )
    assert counts.keys() == {"catch", "played"} and counts.total() == 300
    assert counts["catch"] == pytest.approx(60, abs=15)


def test_targets_on_one_syllable_have_the_same_catch_trials():
    ttl = NOISE | {"play": "pulse", "output_channel": 2}
    targets = [make_target(**NOISE, catch_share=0.3), make_target(name="ttl", **ttl, catch_share=0.3)]
    trials = sing(TargetMatcher(targets), range(500, 50_500, 500))
    assert outcomes(trials[::2]) == outcomes(trials[1::2]) and set(outcomes(trials)) == {"catch", "played"}


def test_the_rate_is_capped_in_sounds_and_in_seconds_of_each_minute():
    def played_ms(onsets_ms, **keys):
        trials = sing(TargetMatcher([make_target(**NOISE, **keys)]), onsets_ms)
        assert set(outcomes(trials)) == {"played", "capped"}
        return [trial.early.onset_sample // 32 for trial in trials if trial.outcome == "played"]

    assert played_ms(range(1000, 63_000, 1000), max_per_minute=2) == [1000, 2000, 61_000, 62_000]
    assert len(played_ms(range(1000, 60_000, 1100), duration_ms=1000)) == 15
    assert played_ms([500, 600, 800], duration_ms=200, masks=False) == [500, 800]  # one sound at a time


def test_nothing_is_played_just_after_a_gap():
    trials = TargetMatcher([make_target(**NOISE)])
    trials.restart(32 * 5000)
    assert outcomes(sing(trials, [5100, 5250, 5400], start_ms=5000)) == ["gap", "gap", "played"]


def test_a_sound_cannot_trigger_the_next_but_one_that_was_not_played_masks_nothing():
    ttl = make_target(name="ttl", **NOISE | {"play": "pulse", "output_channel": 2})
    onsets_ms, targets = [500, 560, 620], [make_target(**NOISE), ttl]
    trials = sing(TargetMatcher(targets), onsets_ms)
    assert [(trial.target.name, trial.early.onset_sample // 32, bool(trial.mask)) for trial in trials] == [
        ("t", 500, True),
        ("ttl", 500, False),
        ("t", 620, True),
        ("ttl", 620, False),
    ]
    assert outcomes(sing(TargetMatcher(targets[:1]), onsets_ms, outcome="late")) == ["late"] * 3


@settings(max_examples=200)
@given(
    st.sets(st.integers(0, 300), max_size=16),
    st.lists(st.sampled_from("ab?"), min_size=8),
    st.integers(1, 200),
)
def test_whatever_the_model_makes_of_a_playback_the_target_is_kept_and_nothing_follows_it(edges, labels, ms):
    edges = [32 * edge for edge in sorted(edges)]
    heard = [
        MaskedSyllable(Syllable(*row, 1.0)) for row in zip(edges[::2], edges[1::2], labels, strict=False)
    ]
    mask = Mask(32 * 112, 32 * (112 + ms), EarlyLabel(32 * 100, 32 * 112, "e", 0.9, ()))
    rows = apply_masks(heard, [mask])
    assert all(
        a.syllable.onset_sample < a.syllable.offset_sample <= b.syllable.onset_sample
        for a, b in pairwise(rows)
    )
    (place,) = (place for place, row in enumerate(rows) if row.syllable.label == "e")
    assert rows[place].masked and rows[place + 1].masked and rows[place + 1].syllable.label == "?"
    assert all(row.masked and row.syllable.label == "?" for row in rows if mask.covers(*row.syllable[:2]))
    clear = [
        row for row in heard if row.syllable.offset_sample <= 3200 or row.syllable.onset_sample >= mask.end
    ]
    assert set(clear) <= set(rows)


def in_a_box_with_a_loudspeaker(song, target, block, handovers=()):
    """The real recogniser hears the song and the playbacks. Returns the trials and the syllables."""
    air = song.copy()

    def play(_, trial):
        air[trial.decided_sample + 128 :][: len(target.sound)] += target.sound
        return lambda _: ("played", trial.decided_sample + 128)

    def make_pipeline():
        return Pipeline(Recogniser([MODEL], "cpu", 4), ["box"], {"box": TargetMatcher([target])}, play)

    pipeline, results = make_pipeline(), []
    for start in range(0, len(air), block):
        if start in handovers:
            states, pipeline = pickle.loads(pickle.dumps(pipeline.get_states())), make_pipeline()
            pipeline.set_states(states)
        results += pipeline.process({"box": air[start : start + block].copy()})
    results = [result for _, result in results + pipeline.restart({"box": 0})]
    return ([each for each in results if isinstance(each, kind)] for kind in (Trial, FinalSyllable))


@pytest.mark.parametrize("duration_ms", [30, 350])
def test_loud_playback_invents_no_transition_and_hides_no_target(duration_ms):
    song, truth = synth.sing(0, 12, 3)
    target = make_target("d e", **NOISE, level_dbfs=-3, duration_ms=duration_ms)
    trials, rows = in_a_box_with_a_loudspeaker(np.pad(song, (0, 16_000)), target, 128)
    sung = Counter(a.label + b.label for a, b in pairwise(truth))
    heard = Counter(a.syllable.label + b.syllable.label for a, b in pairwise(rows))
    assert {pair for pair in heard if "?" not in pair} <= sung.keys()
    assert heard["de"] == heard["e?"] == len(trials) >= 5
    if duration_ms == 30:  # the longer one can cover the next d
        assert (heard["de"], heard["df"]) == (sung["de"], sung["df"])
    for a, b in pairwise(rows):
        assert not b.masked or b.syllable.onset_sample - a.syllable.offset_sample < 9600


def test_trials_do_not_depend_on_how_the_audio_is_cut():
    song, target = synth.sing(0, 5, 4)[0], make_target("b c{2} c", pitch_window_ms=(10, 30))
    short, long = (next(in_a_box_with_a_loudspeaker(song, target, block)) for block in (100, 50_000))
    assert len(short) >= 3 and all(trial.pitch_hz for trial in short)
    assert [(t.decided_sample, t.pitch_hz) for t in short] == [(t.decided_sample, t.pitch_hz) for t in long]


@settings(max_examples=8)
@given(st.sets(st.integers(1, 249).map(lambda block: 256 * block), max_size=3))
def test_another_pipeline_can_take_a_box_over_at_any_moment(handovers):
    song, target = synth.sing(0, 2, 4)[0], make_target("b c", **NOISE, pitch_window_ms=(10, 40))
    (trials, syllables), (same_trials, same_syllables) = (
        in_a_box_with_a_loudspeaker(song, target, 256, cuts) for cuts in ((), handovers)
    )
    assert any(each.trial == "feedback" for each in syllables) and same_syllables == syllables
    assert [replace(each, catch_draw=0).__dict__ for each in same_trials] == [
        replace(each, catch_draw=0).__dict__ for each in trials
    ]


def songs(count, start_time, feedback_share, after_feedback=0.5):
    """Motifs of `d e e f` and then x or y. Feedback on the first e covers the rest of that syllable."""
    rng = random.Random(start_time)
    for number in range(count):
        labels, trials, masked = [], [], []
        for _ in range(4):
            is_fed = rng.random() < feedback_share
            trials.append((len(labels) + 1, "feedback" if is_fed else "catch"))
            masked += [len(labels) + 1, len(labels) + 2] * is_fed
            branch = "x" if rng.random() < (after_feedback if is_fed else 0.5) else "y"
            labels += ["d", "e", *"?" * is_fed, "e", "f", branch]
        times = start_time + 60.0 * number + 0.1 * np.arange(len(labels))
        yield Song(labels, times, times + 0.05, trials=trials, masked=masked)


def test_feedback_alone_is_no_change_of_grammar():
    baseline = fit_baseline(list(songs(300, 1_800_000_000, 0)))

    later, detector = list(songs(200, 1_800_100_000, 0.9)), ChangeDetector(baseline)
    assert not [change for song in later for change in detector.add(song)]
    # After a playback, an e may be the first or the second. Left unmarked, it makes up a context.
    assert tally(baseline.tree, later).following.keys() - {"?"} <= baseline.tally.following.keys()
    unmarked = [song._replace(masked=()) for song in later]
    assert tally(baseline.tree, unmarked).following.keys() - baseline.tally.following.keys() == {"?", "e"}


@pytest.mark.slow
def test_the_grammar_is_split_by_the_kind_of_trial():
    analysis = analyse([song._replace(origin_time=None) for song in songs(60, 0, 0.6, after_feedback=0.85)])
    shares = {}
    for kind, after in analysis.trials.items():
        (point,) = (point for point in after.figures.branch_points if point.context == "f")
        assert point.visits == after.trials
        shares[kind] = next(branch.probability for branch in point.branches if branch.label == "x")
    assert shares == {"catch": pytest.approx(0.5, abs=0.1), "feedback": pytest.approx(0.85, abs=0.07)}
    assert [row[1].split()[1] for row in tables(analysis)["trials"].rows if row[0] == "f"] == [
        "catch",
        "feedback",
    ]


@pytest.mark.slow
def test_the_first_pitch_does_not_wait_for_an_import():
    code = """
import pickle, sys
from songbox.feedback.trials import TargetMatcher
target, audio, early = pickle.load(sys.stdin.buffer)
matcher, trials = TargetMatcher([target]), []
before = set(sys.modules)
matcher.process(audio, [early], trials.append)
print(round(trials[0].pitch_hz, -1), *sys.modules.keys() - before)"""
    tone = np.sin(2 * np.pi * 2000 * np.arange(1600) / 32_000).astype(np.float32)
    case = pickle.dumps((make_target(pitch_window_ms=(10, 26)), tone, EarlyLabel(0, 384, "a", 1.0, ())))
    assert subprocess.check_output([sys.executable, "-c", code], input=case).split() == [b"2000.0"]
