"""One box's grammar, on its way to the windows, the database, and `grammar` and `change` events."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import msgspec
from msgspec.structs import asdict

from songbox.events import BoutEvent, ChangeEvent
from songbox.grammar.baseline import Baseline
from songbox.grammar.bouts import Song
from songbox.grammar.change import ChangeDetector, GrammarChange
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, local_day, minute_start
from songbox.grammar.windows import HourlyCounts, RecentCounts, count_listening
from songbox.live.baselines import BaselineRequest, BaselineResult
from songbox.live.outputs import Outputs
from songbox.store.database.baselines import Checkpoint
from songbox.store.database.counts import CountsIncrement, CountsKey
from songbox.store.database.records import Record
from songbox.store.database.state import StoredState
from songbox.store.database.wrong_bird import WrongBirdFlag

CHECKPOINT_BOUTS = 100  # the next start tests the later ones again, so this only bounds its work
MAX_HEARD_SPANS = 1000
CLOCK_SLIP_S = 0.01

log = logging.getLogger(__name__)


def _id_of(baseline: Baseline | None) -> str | None:
    return baseline.id if baseline else None


class BoxGrammar:
    """While a baseline is being fitted in another process, new songs are held to be taken in afterwards."""

    def __init__(
        self, key: CountsKey, stored: StoredState, outputs: Outputs, publish: Callable[..., ChangeEvent]
    ) -> None:
        self.hours, self._recent = HourlyCounts(stored.hours, stored.last_hour), RecentCounts(stored.minutes)
        self.baseline, self.last_change, self.change_count = stored.baseline, stored.last_change, 0
        self._key, self._outputs, self._database, self._publish = key, outputs, outputs.database, publish
        self._chosen: Baseline | None = None
        self._other_boxes: list[str] = []
        self._detector: ChangeDetector | None = None
        self._fitting: Future[BaselineResult] | None = None
        self._held: list[Song] = []
        self._untested: list[Song] = []
        self._flagged_since = math.inf  # of the flags that the windows do not yet show
        self._heard: deque[tuple[float, float]] = deque(maxlen=MAX_HEARD_SPANS)  # Each span is unbroken.
        self._fitted_day: int | None = None
        self._fault = ""
        self.relabelling_time = stored.relabelling_time  # of the relabelling that the windows show
        self._latest_relabelling = stored.relabelling_time
        self._tested_until, self._unsaved_bouts = 0.0, 0

    def choose(self, baseline: Baseline | None, other_boxes: list[str]) -> None:
        """The config's baseline, or None for the bird's first days, and its other boxes with this model."""
        self._other_boxes = other_boxes
        if _id_of(baseline) != _id_of(self._chosen):
            self._chosen, self._fitting, self._fitted_day = baseline, None, None
        self.follow_baseline()

    def follow_baseline(self) -> None:
        """Take up a baseline that is ready, and look for one each day while there is none."""
        latest = self._database.relabelling_times.get((self._key.bird, self._key.model))
        if latest and latest != self._latest_relabelling:
            self._latest_relabelling, self._fitting, self._fitted_day = latest, None, None
        if self._fitting and self._fitting.done():
            done, self._fitting = self._fitting, None
            if error := done.exception():
                if str(error) != self._fault:
                    log.error("box %s: cannot set the baseline: %s; trying again", self._key.box, error)
                self._fault, self._fitted_day = str(error), None
            else:
                self._adopt(done.result())
        today = local_day(now := time.time())
        is_due = self._fitted_day is None or (not self.baseline and self._fitted_day != today)
        if is_due and self._key.model and not self._fitting:
            self._fitted_day, self._detector, self._held, self._untested = today, None, [], []
            last, oldest = (self._database.run, self._outputs.publisher.serial), self.hours.oldest
            self._fitting = self._outputs.baseline_fitter.submit(
                BaselineRequest(
                    self._key,
                    self._other_boxes,
                    self._chosen,
                    self.baseline,
                    oldest,
                    last,
                    now,
                    self._flagged_since < math.inf or self._is_stale,
                    self._is_stale,
                )
            )

    def add_bout(self, song: Song, event: BoutEvent) -> None:
        if event.wrong_bird:
            self._database.save(event)
            return
        if self._fitting:
            self._held.append(song)
        self._untested.append(song)
        # Stored together, so that a crash leaves neither a bout uncounted nor a count without its bout.
        self._database.save(event, *self._add(count_songs(self.baseline, [song], minute_start)))
        self.follow_baseline()

    def test_for_changes(self) -> None:
        """Call it when the songs so far are known to be the bird's own: a change cannot be taken back."""
        if self._untested and not self._fitting:
            songs, self._untested = self._untested, []
            if records := self._test(songs, []):
                self._database.save(*records)

    def flag_wrong_bird(self, since_time: float, is_wrong: bool) -> None:
        """Correct the stored song from this time on, and count it again."""
        for start, end in self._heard:
            if (start := max(start, since_time, self.hours.oldest)) < end:
                minutes = count_listening(start, end)
                for counts in minutes.values():
                    counts.heard_s *= -1 if is_wrong else 1
                self._database.save(*self._add(minutes))
        self._database.save(WrongBirdFlag(*self._key[:2], self._database.run, since_time, is_wrong))
        self._flagged_since = min(self._flagged_since, since_time)
        self._fitting, self._fitted_day = None, None
        self.follow_baseline()

    def add_heard(self, start: float, end: float, is_wrong_bird: bool = False) -> None:
        """Another bird's time does not count, or the own bird would seem to have been silent."""
        is_unbroken = self._heard and abs(start - self._heard[-1][1]) < CLOCK_SLIP_S
        self._heard.append((self._heard.pop()[0] if is_unbroken else start, end))
        if not is_wrong_bird:
            self._database.save(*self._add(count_listening(start, end)))

    def windows(self, now: float, counted_until: float) -> Iterator[dict[str, Any]]:
        """The fields of a `grammar` event for the last 60 minutes, and then for each open hour."""
        start, counts = self._recent.total(now)
        yield self._fields("recent", start, now, counts, complete=False)
        for start, counts, complete in self.hours.report(counted_until):
            yield self._fields("hour", start, start + HOUR_S, counts, complete)
            # An hour that was not heard has a row too. A later row tells the next run that it is complete.
            if complete:
                minutes = start + HOUR_S - 60, minute_start(counted_until)
                self._database.save(
                    *(CountsIncrement(self._key, at, Counts(), self.baseline) for at in minutes)
                )

    @property
    def _is_stale(self) -> bool:
        return self.relabelling_time != self._latest_relabelling

    def _adopt(self, result: BaselineResult) -> None:
        records: list[Record] = [result.adoption] if result.adoption else []
        if result.recount:
            is_new, self.baseline = _id_of(result.baseline) != _id_of(self.baseline), result.baseline
            minutes, hours = result.recount
            starts = {*self._recent.replace_counts(minutes), *self.hours.replace_counts(hours)}
            self._add(count_songs(self.baseline, self._held, minute_start))
            self.hours.reopen(self._flagged_since)
            if is_new:  # adding nothing under the new baseline has the database count those rows again
                records += [
                    CountsIncrement(self._key, start, Counts(), self.baseline) for start in sorted(starts)
                ]
                log.info("box %s: baseline: %s", self._key.box, self.baseline.id if self.baseline else "none")
        if self._is_stale:
            self.relabelling_time, self.last_change = self._latest_relabelling, result.last_change
            log.info("box %s: the relabelled song has been taken up", self._key.box)
        self._detector, self._tested_until = result.detector, result.tested_until
        self._unsaved_bouts = CHECKPOINT_BOUTS
        if records := records + self._test([], result.changes):
            self._database.save(*records)
        self._held, self._fault, self._flagged_since = [], "", math.inf

    def _test(self, songs: list[Song], changes: list[GrammarChange]) -> list[Record]:
        """Publishes changes. Each is stored with the state after it, so none is lost or raised twice."""
        if not (detector := self._detector):
            return []
        for song in songs:
            if song.start_time > detector.baseline.end_time:
                changes = changes + detector.add(song)
                self._tested_until = max(self._tested_until, song.start_time)
        (box, bird, model), baseline = self._key, detector.baseline.id
        records: list[Record] = []
        for change in changes:
            self.last_change = self._publish(**asdict(change), baseline=baseline, model=model)
            self.change_count += 1
            log.warning("box %s: %s", box, self.last_change.message)
            records.append(self.last_change)
        self._unsaved_bouts += len(songs)
        if changes or self._unsaved_bouts >= CHECKPOINT_BOUTS:
            self._unsaved_bouts, state = 0, msgspec.json.encode(detector.state)
            records.append(Checkpoint(bird, model, baseline, self._tested_until, state, box))
        return records

    def _add(self, minutes: dict[int, Counts]) -> list[CountsIncrement]:
        for minute, counts in minutes.items():
            self._recent.add(minute, counts)
            self.hours.add(minute, counts)
        return [
            CountsIncrement(self._key, minute, counts, self.baseline) for minute, counts in minutes.items()
        ]

    def _fields(
        self, window: str, start: float, end: float, counts: Counts, complete: bool
    ) -> dict[str, Any]:
        counts.heard_s = max(counts.heard_s, 0)  # Time that is taken back can differ by a clock's drift.
        span = {"window": window, "start_time": start, "end_time": end, "complete": complete}
        return span | {"model": self._key.model} | counts.summary(self.baseline)
