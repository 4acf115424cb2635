import pytest

from songbox.analysis import (
    ChangeDetector,
    fit_baseline,
    read_songs,
)
from songbox.grammar.periods import local_day


@pytest.mark.slow
def test_an_unaltered_real_bird_raises_at_most_one_alarm(shared):
    songs = read_songs(shared / "song" / "days" / "gy6or6.csv")
    days = sorted({local_day(own.start_time) for own in songs})
    detector = ChangeDetector(fit_baseline([own for own in songs if local_day(own.start_time) in days[:2]]))
    assert sum(len(detector.add(own)) for own in songs if local_day(own.start_time) in days[2:]) <= 1
