"""What a bird really sings is no outlier."""

import numpy as np
import pytest

from songbox.analysis.acoustic.outliers import is_outlier

PLACES = np.arange(2010)


@pytest.mark.parametrize("is_pitch", [False, True])
@pytest.mark.parametrize(
    "sung",
    [
        lambda noise: 100 + 1.5 * noise + 15 * (PLACES > 1990),
        lambda noise: 100 + 1.5 * noise + 15 * (abs(PLACES - 1000) < 20),
        lambda noise: 100 + noise * np.where(PLACES > 1700, 6, 1),
        lambda noise: 100 + noise + 12 * (PLACES % 8 == 0),
        lambda noise: np.round(100 + noise / 4),
    ],
    ids=["a shift at the end", "a short shift", "more variable", "two variants", "rounded"],
)
def test_song_is_kept(sung, is_pitch):
    assert not is_outlier(sung(np.random.default_rng(0).normal(size=len(PLACES))), is_pitch).any()


@pytest.mark.parametrize("count", [10, 26, 500])
def test_errors_are_found_at_either_end(count):
    for place in (0, count - 1):
        values = np.random.default_rng(0).normal(-3, 0.1, count)
        values[place] = -1
        assert np.flatnonzero(is_outlier(np.r_[np.nan, values])).tolist() == [place + 1]
