"""One box's counts, on their way to the windows, the store and `grammar` events."""

from collections.abc import Iterator
from typing import Any

from songbox.events import BoutEvent
from songbox.grammar.bouts import Bout
from songbox.grammar.counts import Counts, count_bout
from songbox.grammar.windows import HOUR_S, Hours, Recent, count_heard, minute_start
from songbox.store.database import Subject, Tally
from songbox.store.history import History
from songbox.store.writer import Store


class Counting:
    def __init__(self, subject: Subject, history: History, store: Store) -> None:
        self.hours, self._recent = Hours(history.hours), Recent(history.minutes)
        self._subject, self._store = subject, store

    def add_bout(self, bout: Bout, event: BoutEvent) -> None:
        # Stored together, so that a crash leaves neither a bout uncounted nor a count without its bout.
        self._store.save(event, *self._add(count_bout(bout, minute_start)))

    def add_heard(self, start: float, end: float) -> None:
        self._store.save(*self._add(count_heard(start, end)))

    def windows(self, now: float, counted_until: float) -> Iterator[dict[str, Any]]:
        """The fields of a `grammar` event for the last 60 minutes, and then for each open hour."""
        start, counts = self._recent.total(now)
        yield self._fields("recent", start, now, counts, complete=False)
        for start, counts, complete in self.hours.report(counted_until):
            yield self._fields("hour", start, start + HOUR_S, counts, complete)
            if complete:  # so that an hour that was not heard has a row too
                self._store.save(Tally(self._subject, start + HOUR_S - 60, Counts()))

    def _add(self, minutes: dict[int, Counts]) -> list[Tally]:
        for minute, counts in minutes.items():
            self._recent.add(minute, counts)
            self.hours.add(minute, counts)
        return [Tally(self._subject, minute, counts) for minute, counts in minutes.items()]

    def _fields(
        self, window: str, start: float, end: float, counts: Counts, complete: bool
    ) -> dict[str, Any]:
        span = {"window": window, "start_time": start, "end_time": end, "complete": complete}
        return span | {"model": self._subject.model} | counts.summary()
