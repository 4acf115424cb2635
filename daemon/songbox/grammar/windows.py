"""A box's counts for the last 60 minutes and for each clock hour."""

import math
import time
from collections.abc import Iterator

from songbox.grammar.counts import Counts

HOUR_S = 3600
REMEMBERED_S = 26 * HOUR_S  # a clock that is set back by a time zone finds its hours again
GRACE_S = 1  # so that a small correction of a card's clock cannot reopen an hour


def minute_start(unix_s: float) -> int:
    return int(unix_s // 60 * 60)


def hour_start(unix_s: float) -> int:
    """The start of the local clock hour, which in some time zones is not the start of an hour in UTC."""
    return int(unix_s) - (int(unix_s) + time.localtime(unix_s).tm_gmtoff) % HOUR_S


def count_heard(start: float, end: float) -> dict[int, Counts]:
    """A stretch of hearing, by minute."""
    minutes = range(minute_start(start), math.ceil(end), 60)
    return {minute: Counts(heard_s=min(end, minute + 60) - max(start, minute)) for minute in minutes}


class Recent:
    """The last 60 minutes, kept by the minute so that memory does not grow with the amount of song."""

    def __init__(self, minutes: dict[int, Counts]) -> None:
        self._minutes = minutes

    def add(self, minute: int, counts: Counts) -> None:
        self._minutes.setdefault(minute, Counts()).add(counts)

    def total(self, now: float) -> tuple[float, Counts]:
        """The start of the window, and its counts."""
        start = minute_start(now) + 60 - HOUR_S
        self._minutes = {minute: counts for minute, counts in self._minutes.items() if start <= minute <= now}
        total = Counts()
        for counts in self._minutes.values():
            total.add(counts)
        return start, total


class Hours:
    """The last day's clock hours, by their start. An hour is open until it has been reported as complete."""

    def __init__(self, hours: dict[int, Counts]) -> None:
        self._hours = hours
        self._open: set[int] = set()

    def add(self, minute: int, counts: Counts) -> None:
        self._open.add(start := hour_start(minute))
        self._hours.setdefault(start, Counts()).add(counts)

    def report(self, counted_until: float) -> Iterator[tuple[int, Counts, bool]]:
        """Each open hour's start and counts, and whether it is complete."""
        self.add(minute_start(counted_until), Counts())
        for start in sorted(self._open):
            complete = start + HOUR_S + GRACE_S <= counted_until
            if complete or start > counted_until + HOUR_S:
                self._open.remove(start)
            yield start, self._hours[start], complete
        self._hours = {
            start: counts for start, counts in self._hours.items() if start > counted_until - REMEMBERED_S
        }

    def bouts_since(self, unix_s: float) -> int:
        hours = list(self._hours.items())  # asked from another thread
        return sum(counts.bouts for start, counts in hours if start >= unix_s)
