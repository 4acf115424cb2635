"""Dates and times as people type and read them. A time without an offset from UTC is local."""

import math
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple, Self

from songbox.errors import SongboxError

Time = str | date | float | None

_CLOCK = r"(\d{1,2})(?:[:.h](\d\d))?(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?"
_YEAR_FIRST = r"\d{4}(?:[-/.]\d\d?[-/.]\d\d?|\d{4})"
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})\b")
_MAX_DATE_LENGTH = 100  # dateutil would take minutes over a very long text


class AmbiguousDateError(ValueError):
    """The day or the month may come first, as in 03/04/2012."""


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Whether dates with the year last start with the day. It is None if the texts do not show one order."""
    matches = list(filter(None, map(_YEAR_LAST.search, texts)))
    day_first, month_first = (any(int(match[place]) > 12 for match in matches) for place in (1, 2))
    return None if day_first == month_first else day_first


def parse_datetime(text: str, day_first: bool | None = None) -> datetime:
    """Parse a date with a time of day in any usual spelling, or raise ValueError."""
    from dateutil import parser  # Most programs that import this module parse no date.

    year_last = _YEAR_LAST.search(text)
    if year_last and day_first is None and int(year_last[1]) != int(year_last[2]):
        raise AmbiguousDateError(text)
    if len(text) > _MAX_DATE_LENGTH:
        raise ValueError("the date is too long")
    text = re.sub(r"(UTC|GMT) ?(?=[-+])", "", text)  # dateutil would read UTC+1 as an hour behind UTC.
    with warnings.catch_warnings(), suppress(ArithmeticError, parser.UnknownTimezoneWarning):
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        # dateutil fills in what is missing from a default, so two defaults show whether anything is.
        moments: set[datetime] = {
            parser.parse(text, default=datetime(2000 + n, n, n, n), dayfirst=bool(year_last and day_first))
            for n in (1, 3)
        }
        if len(moments) == 1:
            return moments.pop()
    raise ValueError("this is no whole date and time")


def parse_time(text: str, end_of_day: bool = False) -> float:
    """Parse a time to Unix seconds. A date alone is the day's start, or with `end_of_day` its end."""
    words = text.strip().lower()
    if re.fullmatch(r"\d{9,10}(\.\d*)?", words):
        return float(words)
    words = words.replace("today", str(date.today())).replace("yesterday", str(date.today() - timedelta(1)))
    if parts := re.fullmatch(rf"({_YEAR_FIRST})(?:(?:t|,?\s+){_CLOCK}\s*(z|utc|[-+]\d\d:?\d\d)?)?", words):
        try:
            midnight = parse_datetime(f"{parts[1]} 00:00 {parts[6] or ''}".upper())
            if not parts[2]:
                return (midnight + timedelta(days=end_of_day)).timestamp()
            moment = midnight + timedelta(seconds=_seconds_into_day(*parts.group(2, 3, 4, 5)))
            if moment.timestamp() != moment.replace(fold=1).timestamp():
                raise SongboxError(
                    f"{text!r} came twice or not at all, as the clocks changed; add the offset from UTC, "
                    f"as in {moment.astimezone().isoformat(' ', 'minutes')}"
                )
            return moment.timestamp()
        except OSError as error:  # Windows has no local time before 1970, or after 3000.
            raise SongboxError(f"{text!r} is too long ago or too far ahead for this system") from error
        except (ValueError, OverflowError):
            pass
    raise SongboxError(
        f"{text!r} is not a clear date; put the year first, as in 2026-03-28 or '2026-03-28 14:30', "
        "or give today, yesterday or Unix seconds"
    )


def time_range(since: Time, until: Time) -> tuple[float, float]:
    """The range in Unix seconds. An end that is not given is infinite."""

    def seconds(time: str | date | float, end_of_day: bool) -> float:
        return time if isinstance(time, int | float) else parse_time(str(time), end_of_day)

    start = -math.inf if since is None else seconds(since, end_of_day=False)
    end = math.inf if until is None else seconds(until, end_of_day=True)
    if not start < end:
        raise SongboxError(f"since {since!r} is not before until {until!r}; swap them")
    return start, end


class DailySpan(NamedTuple):
    """A part of every day by the local clock, which can run over midnight."""

    start_s: float
    end_s: float

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = re.fullmatch(rf"{_CLOCK}\s*(?:[-\u2013\u2014]|to)\s*{_CLOCK}", text.strip().lower())
        # "7-9" could end in the morning or in the evening, and "7-9pm" could start in either.
        if parts and bool(parts[4]) == bool(parts[8]) and (parts[8] or len(parts[5]) == 2):
            with suppress(ValueError):
                start, end = (_seconds_into_day(*parts.group(n, n + 1, n + 2, n + 3)) for n in (1, 5))
                if start != end:
                    return cls(start, end)
        raise SongboxError(f'{text!r} is not a clear span of the day; write it like "07:00-21:00"')

    def contains(self, unix_s: float) -> bool:
        clock = datetime.fromtimestamp(unix_s)
        seconds = 3600 * clock.hour + 60 * clock.minute + clock.second
        if self.start_s < self.end_s:
            return self.start_s <= seconds < self.end_s
        return not self.end_s <= seconds < self.start_s


def _seconds_into_day(hour: str, minute: str | None, second: str | None, half: str | None) -> float:
    hours, minutes, seconds = int(hour), int(minute or 0), float(second or 0)
    total = 3600 * (hours % 12 + 12 * (half == "p") if half else hours) + 60 * minutes + seconds
    if total > 86_400 or max(minutes, seconds) >= 60 or (half and not 1 <= hours <= 12):
        raise ValueError("no such time of day")
    return total


def format_time(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s):%Y-%m-%d %H:%M}"
