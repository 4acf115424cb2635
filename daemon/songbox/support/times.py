"""Dates and times as people type them. Without an offset they are local."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple, Self

from songbox.errors import SongboxError

_CLOCK = r"(\d{1,2})(?:[:.h](\d\d))?(?::(\d\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?"
_DATE = r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})"
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_time(text: str, end_of_day: bool = False) -> float:
    """Unix seconds. A date alone is the start of that day, or with `end_of_day` the start of the next."""
    words = text.strip().lower()
    if re.fullmatch(r"\d{9,10}(\.\d*)?", words):
        return float(words)
    for word, days in _DAYS_AGO.items():
        words = words.replace(word, str(date.today() - timedelta(days)))
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", words)
    if parts := re.fullmatch(rf"{_DATE}(?:(?:t|,?\s+){_CLOCK}\s*(z|utc|[-+]\d\d:?\d\d)?)?", words):
        with suppress(ValueError, OverflowError):
            day = datetime(int(parts[1]), int(parts[2]), int(parts[3]))
            if not parts[4]:
                return (day + timedelta(days=end_of_day)).timestamp()
            moment = day + timedelta(seconds=_seconds_into_day(*parts.group(4, 5, 6, 7)))
            if zone := parts[8]:
                offset = datetime.strptime("Z" if zone in ("z", "utc") else zone, "%z").tzinfo
                return moment.replace(tzinfo=offset).timestamp()
            if moment.timestamp() != moment.replace(fold=1).timestamp():
                raise SongboxError(
                    f"{text!r} came twice or not at all, as the clocks changed; add the offset from UTC, "
                    f"as in {moment.astimezone().isoformat(' ', 'minutes')}"
                )
            return moment.timestamp()
    raise SongboxError(
        f"{text!r} is not a clear date; put the year first, as in 2026-03-28 or '2026-03-28 14:30', "
        "or give today, yesterday or Unix seconds"
    )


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

    def holds(self, unix_s: float) -> bool:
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
