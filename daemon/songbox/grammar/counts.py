"""A tally with the time that was heard, and all that events and the store say of it."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, Self

from songbox.grammar.baseline import Baseline
from songbox.grammar.figures import entropy_bits, figures
from songbox.grammar.songs import Song
from songbox.grammar.tally import Tally, add_counts, tally_periods
from songbox.grammar.tree import SuffixTree, last_label

FIRST_ORDER = SuffixTree()


class Counts(Tally):
    heard_s: float = 0.0

    def add(self, other: Tally) -> Self:
        if isinstance(other, Counts):
            self.heard_s += other.heard_s
        return super().add(other)

    def summary(self, baseline: Baseline | None = None) -> dict[str, Any]:
        """A copy of the counts with their statistics. They must have been counted under this baseline."""
        syllables: dict[str, int] = {}
        transitions: dict[str, dict[str, int]] = {}
        for name, counts in self.following.items():
            add_counts(syllables, counts)
            if label := last_label(name):
                add_counts(transitions.setdefault(label, {}), counts)
        heard_s = round(self.heard_s, 6)
        return {
            "heard_s": heard_s,
            "bouts": self.bouts,
            "syllables": syllables,
            "transitions": transitions,
            "syllable_entropy_bits": _mean_entropy_bits([syllables]),
            "transition_entropy_bits": _mean_entropy_bits(transitions.values()),
            "baseline": baseline and baseline.id,
            "contexts": {name: dict(counts) for name, counts in self.following.items()},
            "figures": figures(self, heard_s, baseline),
        }


def count_songs(
    baseline: Baseline | None, songs: Iterable[Song], period_of: Callable[[float], int]
) -> dict[int, Counts]:
    """Counts by period, under the baseline's tree."""
    periods = tally_periods(baseline.tree if baseline else FIRST_ORDER, songs, period_of)
    return {start: Counts(own.bouts, own.following, own.runs) for start, own in periods.items()}


def _mean_entropy_bits(groups: Collection[dict[str, int]]) -> float | None:
    """The entropy of a label given its group, or None with nothing counted."""
    sized = [(sum(group.values()), group.values()) for group in groups if group]
    total = sum(size for size, _ in sized)
    return sum(size * entropy_bits(counts) for size, counts in sized) / total if total else None
