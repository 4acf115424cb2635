"""A target's dates and hours, as people type them."""

from datetime import datetime

import pytest

from songbox.config import load_config
from songbox.config.schedule import Schedule
from songbox.errors import SongboxError


def schedule(folder, lines):
    box = '[[box]]\nname = "b"\nbird = "b"\nmodel = "m"\nfile = "f"\n'
    (path := folder / "songbox.toml").write_text(f'{box}[[box.target]]\nname = "t"\npattern = "a"\n{lines}')
    return Schedule.of(load_config(path).box[0].target[0])


def march(day, hour=0, minute=0):
    return datetime(2026, 3, day, hour, minute).timestamp()


@pytest.mark.parametrize(
    ("texts", "time"),
    [
        (
            ["2026-03-20", '"2026/3/20"', '"20.03.2026"', '"3/20/2026"', '"20 March 2026"', '"20260320"'],
            march(20),
        ),
        (["2026-03-20 14:30:00", '"2026-03-20 2:30 pm"', '"March 20, 2026 14:30"'], march(20, 14, 30)),
        (["2026-03-20T14:30:00+01:00", '"2026-03-20 13:30 UTC"'], 1_774_013_400),
    ],
)
def test_a_date_may_be_spelt_in_many_ways(tmp_path, texts, time):
    for text in texts:
        assert schedule(tmp_path, f"training_from = {text}").starts == {"training": time}, text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('training_from = "03/04/2026"', "`training_from`: .* the day or the month may come first"),
        ('training_from = "today"', "not a clear date"),
        ('training_from = "March 2026"', "not a clear date"),
        ('training_from = "20 March"', "not a clear date"),
        ('washout_from = "2026-02-30"', "`washout_from`: .* not a clear date"),
        ("training_from = 2026-03-20\nwashout_from = 2026-03-20", "`washout_from` is not after"),
        ('hours = "7-9"', "`hours`: .* not a clear span"),
        ('shift = "up"', "`pitch_window_ms` is missing"),
        ('shift = "up"\npitch_window_ms = [10, 26]\npitch_above_hz = 2000', "with `pitch_below_hz`"),
        ("trigger_share = 0.5", "`shift` is missing"),
        ("trigger_share = 70", "such as 0.7"),
    ],
)
def test_a_mistake_is_named(tmp_path, lines, message):
    with pytest.raises(SongboxError, match=message):
        schedule(tmp_path, lines)


def test_feedback_is_given_only_in_training_and_within_the_hours(tmp_path):
    dates = ["baseline_from = 2026-03-02", "training_from = 2026-03-04", "washout_from = 2026-03-06"]
    expected = {
        (0, 1, 2): [None, "baseline", "training", "washout"],
        (0,): [None, "baseline", "baseline", "baseline"],
        (1,): ["baseline", "baseline", "training", "training"],
        (2,): ["training", "training", "training", "washout"],
        (): [None] * 4,
    }
    for chosen, phases in expected.items():
        own = schedule(tmp_path, "\n".join([*(dates[n] for n in chosen), 'hours = "8am-6pm"']))
        assert [own.phase_at(march(day)) for day in (1, 2, 4, 6)] == phases
        assert [own.is_on(march(day, 8)) for day in (1, 2, 4, 6)] == [
            phase == "training" or not chosen for phase in phases
        ]
        assert not own.is_on(march(4, 18))
    assert schedule(tmp_path, "\n".join([*dates, 'hours = "8am-6pm"'])).describe(march(5)) == (
        "in training since 2026-03-04 00:00, feedback only from 08:00 to 18:00, so not now; "
        "washout begins 2026-03-06 00:00"
    )
    assert schedule(tmp_path, "").describe(march(5)) == ""
