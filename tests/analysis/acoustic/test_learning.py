"""The learning curve, on birds whose learning is known."""

import numpy as np
import pytest
from planted_song import PHASES, PITCH_HZ, START, bout_times, renditions

from songbox.analysis.acoustic.learning import EVERY_RENDITION, WITHOUT_NOISE, learning
from songbox.analysis.acoustic.targets import split_targets

BOUTS = 120
PHASE_OF = np.repeat(PHASES, BOUTS)
SHIFTS_HZ = np.r_[np.zeros(BOUTS), np.minimum(np.arange(BOUTS), 60), np.full(BOUTS, 25)]


def planted(seed=0, shifts_hz=SHIFTS_HZ, **options):
    return renditions(np.random.default_rng(seed), bout_times(3, BOUTS), PHASE_OF, shifts_hz, **options)


def learnt(columns):
    (target,) = split_targets(columns, None)
    return learning(target)


def shifts(columns):
    return {(each.phase, each.sample): each.hz for each in learnt(columns).shifts}


def test_a_planted_shift_is_recovered_in_each_unit():
    found = learnt(planted())
    assert [each[:2] for each in found.shifts] == [
        ("training", EVERY_RENDITION),
        ("training", WITHOUT_NOISE),
        ("washout", EVERY_RENDITION),
    ]
    for shift, planted_hz in zip(found.shifts, (60, 60, 25), strict=True):
        assert 0 < shift.hz[1] < planted_hz < shift.hz[2]
    assert found.baseline_hz == pytest.approx(PITCH_HZ, abs=5)
    assert found.cents(np.array(found.baseline_hz)) == 1200
    assert found.sds(np.array(72)) == pytest.approx(2, rel=0.1)
    by_day = found.curves[0]
    assert by_day.phases == list(PHASES)
    assert by_day.trigger_share[0] == pytest.approx([np.nan, 0.7, np.nan], abs=0.05, nan_ok=True)
    assert by_day.feedback_share == pytest.approx([0, 0.63, 0], abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0, 0.8])
def test_no_learning_is_found_in_a_bird_that_only_drifts(memory, monkeypatch):
    monkeypatch.setattr("songbox.analysis.acoustic.learning.steps_for", lambda _: [])  # for speed
    birds = [planted(seed, 0, memory=memory) for seed in range(200)]
    spared = [bird["pitch_hz"][np.isin(bird["outcome"], ["escape", "catch"])].mean() for bird in birds]
    assert np.mean(spared) - PITCH_HZ > 25  # This is what the plain mean of the trials without noise says.
    found = list(map(shifts, birds))
    for sample in (EVERY_RENDITION, WITHOUT_NOISE):
        values, lows, highs = np.array([each["training", sample] for each in found]).T
        assert abs(values.mean()) < 1.5
        assert 0.01 <= np.mean((lows > 0) | (highs < 0)) <= 0.1


def test_the_trials_without_noise_owe_nothing_to_the_others():
    columns = planted()
    usual = shifts(columns)["training", WITHOUT_NOISE]
    columns["pitch_hz"][columns["outcome"] == "played"] -= 30
    assert shifts(columns)["training", WITHOUT_NOISE] == pytest.approx(usual)


def test_escapes_without_catch_trials_give_no_estimate():
    found = learnt(planted(catch_share=0))
    assert WITHOUT_NOISE not in [each.sample for each in found.shifts]
    assert "too few catch trials" in found.notes[0]
    assert not found.curves[0].has_enough_catch_trials
    assert np.isnan(found.curves[0].samples[WITHOUT_NOISE].mean.value).tolist() == [False, True, False]


def test_octave_errors_are_left_out_and_counted():
    columns = planted(shifts_hz=0)
    without = columns | {"pitch_hz": columns["pitch_hz"].copy()}
    columns["pitch_hz"][6 * BOUTS :: 5] *= 2
    without["pitch_hz"][6 * BOUTS :: 5] = without["pitch_hz"][:7] = np.nan
    columns["pitch_hz"][:7] = np.nan
    assert shifts(columns)["training", EVERY_RENDITION] == pytest.approx(
        shifts(without)["training", EVERY_RENDITION]
    )
    assert learnt(columns).notes[0].startswith("Of 2,160 renditions, 7 had no pitch, and 288 had one far")


@pytest.mark.parametrize("errors", [{50: 1.15, 300: 0.8}, dict.fromkeys(range(0, 18 * BOUTS, 6), 4 / 3)])
def test_smaller_errors_are_left_out_but_a_sudden_shift_of_15_percent_is_not(errors):
    columns = planted(shifts_hz=300 * (PHASE_OF == "training"))
    without = columns | {"pitch_hz": columns["pitch_hz"].copy()}
    columns["pitch_hz"][list(errors)] *= list(errors.values())
    without["pitch_hz"][list(errors)] = np.nan
    found = learnt(columns)
    assert f"and {len(errors)} had one far" in found.notes[0]
    assert found.baseline_sd_hz == pytest.approx(np.nanstd(without["pitch_hz"][: 6 * BOUTS], ddof=1))
    assert found.shifts[0].hz[1] < 300 < found.shifts[0].hz[2]


def test_three_bouts_that_agree_by_chance_give_no_narrow_interval():
    columns = renditions(np.random.default_rng(0), START + 9 * np.arange(6), np.repeat(PHASES[:2], 3))
    columns["pitch_hz"][:] = PITCH_HZ + np.tile([-40, 40], 18) + np.repeat([0, 1, 2, 9, 10, 11], 6)
    found = learnt(columns)
    assert found.shifts[0].hz[1] < -10
    assert (found.curves[0].samples[EVERY_RENDITION].mean.error > 9).all()


def test_a_rendition_without_a_pitch_is_no_part_of_the_share_of_triggers():
    columns = planted()
    columns["pitch_hz"][::2], columns["outcome"][6 * BOUTS : 12 * BOUTS : 2] = np.nan, "escape"
    assert learnt(columns).curves[0].trigger_share[0, 1] == pytest.approx(0.7, abs=0.07)


@pytest.mark.parametrize(("spacing_s", "step"), [(6, "minute"), (60, "ten minutes"), (400, "hour")])
def test_a_short_experiment_has_short_periods(spacing_s, step):
    times, phases = START + spacing_s * np.arange(90), np.repeat(PHASES[:2], 45)
    found = learnt(renditions(np.random.default_rng(0), times, phases, 80 * (phases == "training")))
    assert [curve.step.name for curve in found.curves] == [step]
    assert 0 < found.shifts[0].hz[1] < 80 < found.shifts[0].hz[2]


@pytest.mark.parametrize(
    ("untrained", "names"), [("silent", PHASES), ("catch", PHASES), ("escape", PHASES[1:2])]
)
def test_phases_that_were_not_stored_follow_from_the_feedback(untrained, names):
    columns = planted()
    columns["phase"][:] = ""
    columns["outcome"][columns["outcome"] == "withheld"] = untrained
    found = learnt(columns)
    assert tuple(phase.name for phase in found.renditions.phases) == names
    assert any("There is no baseline" in note for note in found.notes) == (len(names) == 1)
    assert found.baseline_hz == pytest.approx(PITCH_HZ, abs=5)


def test_feedback_that_was_not_stored_gives_a_curve_but_no_shift():
    columns = planted()
    columns["phase"][:], columns["outcome"][columns["outcome"] != "escape"] = "", "silent"
    found = learnt(columns)
    assert (len(found.curves[0].periods), found.shifts) == (3, [])
    assert "all taken as the baseline" in found.notes[0]


def test_song_before_the_dated_baseline_is_not_part_of_it():
    columns = planted()
    columns["phase"][:300] = ""
    columns["pitch_hz"][:300] += 200
    assert learnt(columns).baseline_hz == pytest.approx(PITCH_HZ, abs=8)


def test_another_pitch_window_is_another_curve():
    columns = planted()
    columns["pitch_window_ms"][:60], columns["pitch_window_ms"][-600:] = "", "[30.0,46.0]"
    found = [(each.window_ms, len(each.times)) for each in split_targets(columns, None)]
    assert found == [("[12.0,28.0]", 1560), ("[30.0,46.0]", 600)]
