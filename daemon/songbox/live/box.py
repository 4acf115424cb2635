"""What the daemon does with one box's syllables."""

import time
from collections.abc import Callable

from songbox.capture.source import Change
from songbox.config import Box
from songbox.events import BoutEvent, GrammarEvent, State, StatusEvent, SyllableEvent
from songbox.grammar.bouts import Bout, BoutFinder
from songbox.grammar.counts import Counts
from songbox.grammar.windows import HOUR_S, Hours, Recent, hour_start
from songbox.outputs.publisher import Publisher
from songbox.outputs.store import HourKey, Store
from songbox.song import UNKNOWN, Syllable


class LiveBox:
    """Publishes, stores and counts. The public attributes are what the metrics show.

    The recogniser counts samples from the latest break in the audio, and events from the start of the run.
    """

    def __init__(
        self,
        config: Box,
        model_hash: str,
        labels: list[str],
        time_of: Callable[[int], float],
        publisher: Publisher,
        store: Store,
    ) -> None:
        self.config, self.model_hash = config, model_hash
        self.state: State = "starting"
        self.detail = ""
        self.syllable_counts = dict.fromkeys([*labels, UNKNOWN], 0)
        self.bout_count = self.gap_count = self.lost_samples = 0
        self.recent_grammar: GrammarEvent | None = None
        self._time_of, self._publisher, self._store = time_of, publisher, store
        self._bouts = BoutFinder()
        self._break_sample = self._settled_sample = 0
        now = time.time()
        self._recent = Recent(now)
        self._hours = Hours({hour_start(now): store.read_hour(self._hour_key(hour_start(now)))})

    def sang(self, syllable: Syllable) -> SyllableEvent:
        onset, offset = (
            self._break_sample + syllable.onset_sample,
            self._break_sample + syllable.offset_sample,
        )
        event = self._publisher.publish(
            SyllableEvent,
            self.config,
            label=syllable.label,
            confidence=syllable.confidence,
            onset_sample=onset,
            offset_sample=offset,
            onset_time=self._time_of(onset),
            offset_time=self._time_of(offset),
            model=self.model_hash,
        )
        self._store.save(event)
        self.syllable_counts[syllable.label] += 1
        if bout := self._bouts.add(event):
            self._count(bout)
        return event

    def settled(self, sample: int) -> None:
        """No syllable still to come starts before this sample."""
        self._settled_sample = self._break_sample + sample
        if bout := self._bouts.silent_until(self._settled_sample):
            self._count(bout)

    def changed(self, change: Change) -> None:
        """The audio broke off or came back, so nothing is counted across this point."""
        if bout := self._bouts.end():
            self._count(bout)
        self._break_sample = self._settled_sample = change.sample
        self.lost_samples += change.lost_samples
        if change.state == "gap":
            self.gap_count += 1
        else:
            self.state, self.detail = change.state, change.detail
        self._store.save(
            self._publish_status(change.state, change.detail, change.sample, change.lost_samples)
        )

    def report(self, now: float) -> None:
        """Publish the state and the grammar, whether or not they have changed."""
        self._publish_status(self.state, self.detail, self._settled_sample)
        start, counts = self._recent.total(now)
        self.recent_grammar = self._publish_grammar("recent", start, now, counts)

        counted_until = self._time_of(self._settled_sample) if self.state == "listening" else now
        if self._bouts.run:
            counted_until = self._bouts.run[0].onset_time
        for start, counts, complete in self._hours.report(counted_until):
            self._publish_grammar("hour", start, start + HOUR_S, counts, complete)
            if complete:  # so that an hour without song has a row too
                self._store.save((self._hour_key(start), Counts()))

    def _count(self, bout: Bout) -> None:
        event = self._publisher.publish(
            BoutEvent,
            self.config,
            labels=[syllable.label for syllable in bout],
            onset_sample=bout[0].onset_sample,
            offset_sample=bout[-1].offset_sample,
            onset_time=bout[0].onset_time,
            offset_time=bout[-1].offset_time,
            model=self.model_hash,
        )
        self._store.save(event)
        self.bout_count += 1
        self._recent.add(bout)
        for start, added in self._hours.add(bout).items():
            self._store.save((self._hour_key(start), added))

    def _publish_status(self, state: State, detail: str, sample: int, lost_samples: int = 0) -> StatusEvent:
        fields = {"state": state, "detail": detail, "sample": sample, "lost_samples": lost_samples}
        return self._publisher.publish(StatusEvent, self.config, time=time.time(), **fields)

    def _publish_grammar(
        self, window: str, start: float, end: float, counts: Counts, complete: bool = False
    ) -> GrammarEvent:
        return self._publisher.publish(
            GrammarEvent,
            self.config,
            window=window,
            start_time=start,
            end_time=end,
            complete=complete,
            model=self.model_hash,
            **counts.summary(),
        )

    def _hour_key(self, start: int) -> HourKey:
        return HourKey(self.config.name, self.config.bird, self.model_hash, start)
