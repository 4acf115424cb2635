"""Whether a branch point's probabilities depend on the day, or on the time of day."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import date

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from songbox.events import BranchPoint
from songbox.grammar.baseline import MIN_VISITS
from songbox.grammar.bouts import Song
from songbox.grammar.contexts import Floats, Ints, song_folds
from songbox.grammar.counts import Counts, tally
from songbox.grammar.figures import branch_point, common_labels, is_branch
from songbox.grammar.periods import local_day
from songbox.grammar.tree import SuffixTree

PARTS = range(2, 29)
PRIOR_VISITS = 10  # A part with few visits is predicted much as the whole is.
# The best of 56 splits often gains a little by luck. A split counts when its gain passes both of these.
MIN_GAIN_NATS, MIN_GAIN_ERRORS = 6.0, 2.0
STRAY_SHARE = 0.002  # An hour with less of the song than this does not count as light.


class TimeSplit(Struct, frozen=True):
    """`gain_bits` is per held-out visit, over not splitting."""

    by_day: bool
    parts: int
    gain_bits: float
    gain_error_bits: float
    significant: bool

    @property
    def name(self) -> str:
        parts = f"{self.parts} parts of {'each' if self.by_day else 'the'} day"
        return parts if self.parts > 1 else "by day" if self.by_day else "none"


class BranchOverTime(Struct, frozen=True):
    """One branch point. `best` is its best significant split, or no split.

    `rhythm` predicts each day's pattern from the other days', after allowing for each day's own level. It is
    significant only if `by_time` is too. `hours` is by hour of the clock across days, and `days` by date.
    """

    context: str
    visits: int
    best: TimeSplit
    by_day: TimeSplit
    by_time: TimeSplit
    by_both: TimeSplit
    rhythm: TimeSplit
    hours: dict[int, BranchPoint]
    days: dict[str, BranchPoint]


class TimeOfDay(Struct, frozen=True):
    """The parts divide the `light_hours` from `first_hour` on: the hours in which the bird sings."""

    first_hour: int
    light_hours: int
    branch_points: list[BranchOverTime]


def time_of_day(songs: Sequence[Song], tree: SuffixTree, seed: int = 0) -> TimeOfDay:
    """Cross-validates each split of each branch point over songs. A song counts where it starts."""
    clocks = [time.localtime(song.start_time) for song in songs]
    hour = np.array([clock.tm_hour + clock.tm_min / 60 + clock.tm_sec / 3600 for clock in clocks])
    first_hour, light_hours = _light_hours(hour.astype(int))
    dark = 24 - light_hours
    phase = np.clip(((hour - first_hour + dark / 2) % 24 - dark / 2) / light_hours, 0, 1 - 1e-9)
    # Where the light period spans midnight, it is still one day.
    shift_s = 3600 * first_hour if first_hour + light_hours > 24 else 0
    day = np.array([local_day(song.start_time - shift_s) for song in songs])
    fold = song_folds(len(songs), seed)

    total = Counts()
    by_song: defaultdict[str, dict[int, dict[str, int]]] = defaultdict(dict)
    for number, song in enumerate(songs):
        own = tally(tree, [song])
        total.add(own)
        for name, following in own.following.items():
            by_song[name][number] = following

    results = []
    for name, following in total.following.items():
        visits = sum(following.values())
        if visits < MIN_VISITS or not is_branch(name, following):
            continue
        labels, which = sorted(following), np.array(list(by_song[name]))
        counts = np.array([[own.get(label, 0) for label in labels] for own in by_song[name].values()], float)
        common = np.isin(labels, common_labels(following))
        lumped = np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)])
        visited = _Visits(lumped[:, lumped.any(axis=0)], day[which], phase[which], fold[which])
        by_day = visited.split(True, 1)
        by_time = _best([visited.split(False, parts) for parts in PARTS])
        by_both = _best([visited.split(True, parts) for parts in PARTS])
        rhythm = _best([visited.rhythm(parts) for parts in PARTS])
        rhythm = replace(rhythm, significant=rhythm.significant and by_time.significant)
        significant = [split for split in (by_day, by_time, by_both) if split.significant]
        best = _best(significant) if significant else TimeSplit(False, 1, 0.0, 0.0, False)
        hours = _grouped(name, labels, counts, hour[which].astype(int))
        days = {str(date.fromordinal(n)): at for n, at in _grouped(name, labels, counts, day[which]).items()}
        results.append(BranchOverTime(name, visits, best, by_day, by_time, by_both, rhythm, hours, days))
    return TimeOfDay(first_hour, light_hours, sorted(results, key=lambda result: -result.visits))


class _Visits:
    """A branch point's counts, by song and next label."""

    def __init__(self, counts: Floats, day: Ints, phase: Floats, fold: Ints) -> None:
        self._counts, self._phase, self._fold = counts, phase, fold
        self._day = np.unique(day, return_inverse=True)[1]
        others = self._without(np.zeros_like(fold), fold, counts) + 0.5
        self._unsplit = others / others.sum(axis=1, keepdims=True)

    def split(self, by_day: bool, parts: int) -> TimeSplit:
        cell = self._day * by_day * parts + (self._phase * parts).astype(int)
        seen = self._without(cell, self._fold, self._counts) + PRIOR_VISITS * self._unsplit
        return self._gain(by_day, parts, seen, self._unsplit)

    def rhythm(self, parts: int) -> TimeSplit:
        level = _sums(self._day, self._counts)[self._day] + 0.5
        level /= level.sum(axis=1, keepdims=True)
        part, prior = (self._phase * parts).astype(int), PRIOR_VISITS * self._unsplit
        seen = self._without(part, self._day, self._counts)
        expected = self._without(part, self._day, level * self._counts.sum(axis=1, keepdims=True))
        return self._gain(False, parts, level * (seen + prior) / (expected + prior), level)

    @staticmethod
    def _without(cell: Ints, group: Ints, values: Floats) -> Floats:
        """For each song, the sum over its cell, leaving out its own group."""
        both = cell * (group.max() + 1) + group
        rest: Floats = _sums(cell, values)[cell] - _sums(both, values)[both]
        return rest

    def _gain(self, by_day: bool, parts: int, weights: Floats, before: Floats) -> TimeSplit:
        nats = (self._counts * np.log(weights / weights.sum(axis=1, keepdims=True) / before)).sum(axis=1)
        gain, error = float(nats.sum()), float(nats.std()) * math.sqrt(len(nats))
        scale = 1 / math.log(2) / float(self._counts.sum())
        significant = gain > max(MIN_GAIN_NATS, MIN_GAIN_ERRORS * error)
        return TimeSplit(by_day, parts, gain * scale, error * scale, significant)


def _sums(cell: Ints, values: Floats) -> Floats:
    return np.column_stack([np.bincount(cell, column) for column in values.T]).astype(float)


def _best(splits: list[TimeSplit]) -> TimeSplit:
    return max(splits, key=lambda split: (split.significant, split.gain_bits))


def _grouped(name: str, labels: list[str], counts: Floats, group: Ints) -> dict[int, BranchPoint]:
    keys, cell = np.unique(group, return_inverse=True)
    return {
        key: branch_point(name, dict(zip(labels, row, strict=True)))
        for key, row in zip(keys.tolist(), _sums(cell, counts).astype(int).tolist(), strict=True)
    }


def _light_hours(hours: Ints) -> tuple[int, int]:
    """The first hour and the number of hours that are left by the longest quiet stretch of the clock."""
    singing = np.flatnonzero(np.bincount(hours) > STRAY_SHARE * len(hours))
    steps = np.diff(singing, prepend=singing[-1] - 24)
    return int(singing[steps.argmax()]), 25 - int(steps.max())
