import csv
import math
import random

import numpy as np
import pytest
from known_grammars import days_of_song, song

from songbox.analysis import (
    Song,
    fit_history,
    history_traces,
    write_traces,
)


@pytest.mark.slow
def test_the_history_network_learns_what_can_be_known_and_no_more():
    assert fit_history(days_of_song(1)).likelihood == pytest.approx(0.5 ** (6 / 31), abs=0.015)
    dice = random.Random(0)
    assert 0.22 < fit_history([song(dice.choices("abcd", k=20)) for _ in range(60)]).likelihood < 0.253


def test_traces_decay_and_start_again_after_an_unknown(tmp_path):
    songs = [Song("aab?ba", [0, 0.1, 0.3, 0.4, 0.5, 0.6], [0.05, 0.15, 0.35, 0.45, 0.55, 0.7]), song("b")]
    e = math.exp
    expected = [[0, 0], [e(-1), 0], [e(-3) + e(-2), 0], [0, 0], [0, e(-1)], [0, 0]]
    assert history_traces(songs, "ab", 0.1) == pytest.approx(np.array(expected))
    write_traces(tmp_path / "traces.csv", songs, 0.1)
    rows = list(csv.DictReader((tmp_path / "traces.csv").read_text().splitlines()))
    assert [float(row["trace_a"]) for row in rows] == pytest.approx([a for a, _ in expected], rel=1e-5)
    times = np.linspace(0.1, 0.3, 100_001)
    assert float(rows[1]["mean_a"]) == pytest.approx(np.mean(np.exp(-10 * times) * (1 + e(1))), rel=1e-4)
