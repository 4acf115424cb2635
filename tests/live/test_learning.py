"""Whole learning experiments. benchmarks/learning.py runs longer ones, with slower birds."""

import numpy as np
import pytest
from learning_experiment import Bird, planted, report_row, run_experiment

BIRDS = {
    "rising": Bird("pitch", 0.3, "up"),
    "steady": Bird("pitch", 0, "up"),
    "avoiding": Bird("branch", 0.15),
    "stubborn": Bird("branch", 0),
}


@pytest.mark.slow
def test_the_report_recovers_what_birds_learn_from_the_daemons_noise(tmp_path, shared, real_models):
    song = shared / "song/gy6or6/test"
    (training, washout), birds = run_experiment(tmp_path, real_models["gy6or6"], song, BIRDS, 24, 55, 4)
    for name, (motifs, _, _) in birds.items():
        noise_times = motifs[motifs[:, 2] > 0, 0]
        assert len(noise_times) >= 10, name
        assert training - 1 < noise_times.min() < noise_times.max() < washout + 1, name

    learnt = {}
    for name in ("rising", "steady"):
        reported = report_row(birds[name].tables["phases"], phase="training", sample="before_noise")
        learnt[name] = planted(birds[name].motifs, reported, washout)
        # The estimate's standard error is about 10 cents.
        assert float(reported["shift_cents"]) == pytest.approx(learnt[name], abs=40), name
    assert learnt["rising"] > 80
    thresholds = [each["threshold_hz"] for each in birds["rising"].thresholds]
    assert thresholds == sorted(thresholds)
    assert 1200 * np.log2(thresholds[-1] / thresholds[0]) > learnt["rising"] / 3

    ends = {
        name: float(
            report_row(birds[name].tables["branch_kinds"], next="e", kind="feedback")["end_probability"]
        )
        for name in ("avoiding", "stubborn")
    }
    assert birds["avoiding"].motifs[-1, 1] < 0.2
    assert ends["avoiding"] < 0.4 < ends["stubborn"]
