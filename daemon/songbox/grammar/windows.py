"""A box's counts for the last 60 minutes and for each clock hour."""

import time
from collections.abc import Iterator

from songbox.grammar.bouts import Bout
from songbox.grammar.counts import Counts, count_bout

HOUR_S = 3600
GRACE_S = 1  # so that a small correction of a card's clock cannot reopen an hour


def minute_start(unix_s: float) -> int:
    return int(unix_s // 60 * 60)


def hour_start(unix_s: float) -> int:
    """The start of the local clock hour, which in some time zones is not the start of an hour in UTC."""
    return int(unix_s) - (int(unix_s) + time.localtime(unix_s).tm_gmtoff) % HOUR_S


class Recent:
    """The last 60 minutes, kept by the minute so that memory does not grow with the amount of song."""

    def __init__(self, now: float) -> None:
        self._started = now
        self._minutes: dict[int, Counts] = {}

    def add(self, bout: Bout) -> None:
        for minute, counts in count_bout(bout, minute_start).items():
            self._minutes.setdefault(minute, Counts()).add(counts)

    def total(self, now: float) -> tuple[float, Counts]:
        """The start of the window, and its counts."""
        start = minute_start(now) + 60 - HOUR_S
        self._minutes = {minute: counts for minute, counts in self._minutes.items() if minute >= start}
        total = Counts()
        for counts in self._minutes.values():
            total.add(counts)
        return max(start, self._started), total


class Hours:
    """The clock hours that can still gain song, by their start."""

    def __init__(self, open_hours: dict[int, Counts]) -> None:
        self._open = open_hours

    def add(self, bout: Bout) -> dict[int, Counts]:
        """Returns what the bout added to each hour."""
        added = count_bout(bout, hour_start)
        for start, counts in added.items():
            self._open.setdefault(start, Counts()).add(counts)
        return added

    def report(self, counted_until: float) -> Iterator[tuple[int, Counts, bool]]:
        """Each open hour's start and counts, and whether it is complete. If so, it is then forgotten."""
        self._open.setdefault(hour_start(counted_until), Counts())
        for start, counts in sorted(self._open.items()):
            complete = start + HOUR_S + GRACE_S <= counted_until
            if complete:
                del self._open[start]
            yield start, counts, complete
