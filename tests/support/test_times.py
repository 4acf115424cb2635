import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from systems import time_zone

from songbox.errors import SongboxError
from songbox.support.times import DailySpan, parse_time


@pytest.fixture
def berlin():
    with time_zone("CET-1CEST,M3.5.0,M10.5.0/3"):
        yield


def utc(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-07-01", utc(2026, 6, 30, 22)),
        ("20260701", utc(2026, 6, 30, 22)),
        ("2026/1/5 7:05", utc(2026, 1, 5, 6, 5)),
        (" 2026-07-01T14:30:15.5 ", utc(2026, 7, 1, 12, 30, 15) + 0.5),
        ("2026-07-01 2:30 PM", utc(2026, 7, 1, 12, 30)),
        ("2026-07-01 12am", utc(2026, 6, 30, 22)),
        ("2026-07-01 24:00", utc(2026, 7, 1, 22)),
        ("2026-07-01T14:30Z", utc(2026, 7, 1, 14, 30)),
        ("2026-10-25 02:30+01:00", utc(2026, 10, 25, 1, 30)),
        ("1800000000.25", 1_800_000_000.25),
    ],
)
def test_times_as_people_type_them(berlin, text, expected):
    assert parse_time(text) == expected


def test_a_date_as_an_end_includes_its_whole_day(berlin):
    assert parse_time("2026-10-25", end_of_day=True) - parse_time("2026-10-25") == 25 * 3600
    assert parse_time("yesterday", end_of_day=True) == parse_time("Today") <= time.time()


@pytest.mark.parametrize(
    "text",
    ["2026-10-25 02:30", "2026-03-29 02:30", "01/02/2026", "2026-02-30", "14:30", "2026", "1800000000000"],
)
def test_a_doubtful_time_is_refused(berlin, text):
    with pytest.raises(SongboxError):
        parse_time(text)


@given(st.text() | st.from_regex(r"\d{4}-\d\d?-\d\d?( \d\d?:\d\d(pm|z|[-+]\d{4})?)?", fullmatch=True))
def test_any_text_is_a_time_or_is_explained(text):
    try:
        assert isinstance(parse_time(text), float)
    except SongboxError as error:
        assert repr(text) in str(error)


def test_the_lights_go_by_the_local_clock(berlin):
    day, night = DailySpan.parse("07:00-21:00"), DailySpan.parse("9pm to 7am")
    assert day == DailySpan.parse("7:00 \u2013 21:00") == DailySpan.parse("7-21")
    for moment, is_day in [(utc(2026, 3, 28, 5, 30), False), (utc(2026, 3, 29, 5, 30), True)]:
        assert (day.contains(moment), night.contains(moment)) == (is_day, not is_day)
    for text in ("7-9", "7-9pm", "7:00-9:00", "07:00", "07:00-25:00"):
        with pytest.raises(SongboxError):
            DailySpan.parse(text)
