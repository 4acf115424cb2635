"""A box's counts for the last 60 minutes and for each clock hour."""

import math
from collections.abc import Iterator

from songbox.grammar.counts import Counts
from songbox.grammar.periods import HOUR_S, hour_start, minute_start

HOURS_KEPT_S = 26 * HOUR_S  # A clock that is set back by a time zone finds its hours again.
GRACE_S = 1  # A small correction of a card's clock must not reopen an hour.


def count_listening(start: float, end: float) -> dict[int, Counts]:
    """Divides a time of listening among its minutes."""
    minutes = range(minute_start(start), math.ceil(end), 60)
    return {minute: Counts(heard_s=min(end, minute + 60) - max(start, minute)) for minute in minutes}


def _replace_counts(periods: dict[int, Counts], song: dict[int, Counts]) -> dict[int, Counts]:
    """The same periods with other counts of song. Those that bring more `heard_s` were relabelled."""
    starts = {*periods, *(start for start, counts in song.items() if counts.heard_s)}
    replaced = {start: song.get(start) or Counts() for start in sorted(starts)}
    for start, counts in periods.items():
        replaced[start].heard_s = max(counts.heard_s, replaced[start].heard_s)
    return replaced


class RecentCounts:
    """The last 60 minutes, kept by the minute so that memory does not grow with the amount of song."""

    def __init__(self, minutes: dict[int, Counts]) -> None:
        self._minutes = minutes
        self._start, self._total = 0, Counts()  # The total is summed again only when the window moves.

    def add(self, minute: int, counts: Counts) -> None:
        self._minutes.setdefault(minute, Counts()).add(counts)
        if self._start <= minute < self._start + HOUR_S:
            self._total.add(counts)

    def replace_counts(self, song: dict[int, Counts]) -> list[int]:
        """Switches to counts under another tree. Returns the minutes that are kept."""
        self._minutes, self._start = _replace_counts(self._minutes, song), 0
        return list(self._minutes)

    def total(self, now: float) -> tuple[float, Counts]:
        """The start of the window, and its counts."""
        start = minute_start(now) + 60 - HOUR_S
        if start != self._start:
            self._minutes = {minute: own for minute, own in self._minutes.items() if start <= minute <= now}
            self._start, self._total = start, Counts()
            for counts in self._minutes.values():
                self._total.add(counts)
        return start, self._total


class HourlyCounts:
    """The last day's clock hours, by their start. An hour is open until it has been reported as complete."""

    def __init__(self, hours: dict[int, Counts], left_open: int | None = None) -> None:
        self._hours = hours
        self._open = set() if left_open is None else {left_open}

    @property
    def oldest(self) -> float:
        return min(self._hours, default=math.inf)

    def add(self, minute: int, counts: Counts) -> None:
        self._open.add(start := hour_start(minute))
        self._hours.setdefault(start, Counts()).add(counts)

    def replace_counts(self, song: dict[int, Counts]) -> list[int]:
        """Switches to counts under another tree. Returns the hours that are kept."""
        self._hours = _replace_counts(self._hours, song)
        return list(self._hours)

    def reopen(self, since: float) -> None:
        """Has the hours from this time on reported again, as their counts have been corrected."""
        self._open.update(start for start in self._hours if start + HOUR_S > since)

    def report(self, counted_until: float) -> Iterator[tuple[int, Counts, bool]]:
        """Each open hour's start and counts, and whether it is complete."""
        self.add(minute_start(counted_until), Counts())
        for start in sorted(self._open):
            complete = start + HOUR_S + GRACE_S <= counted_until
            if complete or start > counted_until + HOUR_S:
                self._open.remove(start)
            yield start, self._hours[start], complete
        self._hours = {
            start: counts for start, counts in self._hours.items() if start > counted_until - HOURS_KEPT_S
        }

    def bouts_since(self, unix_s: float) -> int:
        hours = list(self._hours.items())  # Another thread calls this.
        return sum(counts.bouts for start, counts in hours if start >= unix_s)
