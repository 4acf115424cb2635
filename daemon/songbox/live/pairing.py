"""Joins a box's syllables to the early labels, trials and playbacks that came before them."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from songbox.events import TrialKind
from songbox.feedback.masking import Marked, Mask, is_same, mark
from songbox.song import SAMPLE_RATE, EarlyLabel, Syllable

REMEMBERED = 256
SAME_NAMING = 6 * SAMPLE_RATE // 1000  # two recognisers whose hops fall differently agree on an onset to this
LONGEST_WAIT = SAMPLE_RATE
"""For a loop that has fallen behind. It can play nothing so late, so only a `trial` can be missed."""


@dataclass
class Named:
    """An early label that has been published."""

    early: EarlyLabel
    seq: int
    trial: TrialKind | None = None


class Joined(NamedTuple):
    marked: Marked
    named: Named | None


class Pairing:
    """A syllable waits here only while a playback covers it, or its box's loop has yet to reach it."""

    def __init__(self) -> None:
        self._named: deque[Named] = deque(maxlen=REMEMBERED)
        self._held: list[Marked] = []
        self._masks: list[Mask] = []
        self._released_until = 0

    @property
    def is_holding(self) -> bool:
        return bool(self._held or self._masks)

    @property
    def held_from(self) -> float:
        """The sample at which the first syllable that waits here begins."""
        onsets = [row.syllable.onset_sample for row in self._held[:1]]
        return min([math.inf, *onsets, *(mask.target.onset_sample for mask in self._masks)])

    def find(self, early: EarlyLabel) -> Named | None:
        """The published label of the same syllable. The daemon and a loop can both name it."""
        for named in reversed(self._named):
            if named.early.onset_sample < early.onset_sample + SAME_NAMING:
                return named if named.early.onset_sample > early.onset_sample - SAME_NAMING else None
        return None

    def is_masked(self, early: EarlyLabel) -> bool:
        return any(mask.covers(early.onset_sample, early.decided_sample) for mask in self._masks)

    def add_early(self, early: EarlyLabel, seq: int) -> None:
        self._named.append(Named(early, seq))

    def add_mask(self, mask: Mask) -> None:
        self._masks.append(mask)

    def add_syllable(self, syllable: Syllable) -> None:
        self._held.append(Marked(syllable))

    def release(self, settled: int, reached: int | None) -> list[Joined]:
        """No syllable is to come before `settled`, and no trial of one that has ended by `reached`."""
        until: float = math.inf if reached is None else max(reached, settled - LONGEST_WAIT)
        while self._masks and self._masks[0].end <= settled:
            self._held = mark(self._held, [self._masks.pop(0)])
        until = min([until, *(mask.target.onset_sample for mask in self._masks)])
        ready = [row for row in self._held if row.syllable.offset_sample <= until]
        del self._held[: len(ready)]
        return self._join(ready, math.inf)

    def flush(self, end: int) -> list[Joined]:
        """The audio breaks off at this sample."""
        rows, self._held, self._masks = mark(self._held, self._masks), [], []
        return self._join(rows, end)

    def restart(self, sample: int) -> None:
        self._released_until = sample

    def _join(self, rows: list[Marked], end: float) -> list[Joined]:
        joined = []
        for row in rows:
            onset, offset, label, confidence = row.syllable
            # News from a loop that was held up can reach back over what has been published.
            syllable = Syllable(max(onset, self._released_until), int(min(offset, end)), label, confidence)
            if syllable.onset_sample < syllable.offset_sample:
                self._released_until = syllable.offset_sample
                joined.append(Joined(row._replace(syllable=syllable), self._take_named(syllable)))
        return joined

    def _take_named(self, syllable: Syllable) -> Named | None:
        while self._named and self._named[0].early.decided_sample <= syllable.onset_sample:
            self._named.popleft()  # it was no syllable after all
        return self._named.popleft() if self._named and is_same(self._named[0].early, syllable) else None
