"""Counts of what was sung, and their entropy."""

import math
from collections.abc import Callable, Collection
from typing import Any, Self

from msgspec import Struct, field

from songbox.grammar.bouts import Bout
from songbox.song import UNKNOWN


class Counts(Struct):
    bouts: int = 0
    syllables: dict[str, int] = field(default_factory=dict)
    transitions: dict[str, dict[str, int]] = field(default_factory=dict)
    heard_s: float = 0.0

    def add(self, other: "Counts") -> Self:
        self.bouts += other.bouts
        self.heard_s += other.heard_s
        _add(self.syllables, other.syllables)
        for label, following in other.transitions.items():
            _add(self.transitions.setdefault(label, {}), following)
        return self

    def summary(self) -> dict[str, Any]:
        """A copy of the counts with their entropies, as events and the store have them."""
        copy = Counts().add(self)
        return {
            "heard_s": round(copy.heard_s, 6),
            "bouts": copy.bouts,
            "syllables": copy.syllables,
            "transitions": copy.transitions,
            "syllable_entropy_bits": _entropy_bits([self.syllables]),
            "transition_entropy_bits": _entropy_bits(self.transitions.values()),
        }


def count_bout(bout: Bout, period_of: Callable[[float], int]) -> dict[int, Counts]:
    """A bout's counts, by period. A transition counts at the onset of its second syllable."""
    periods = {period_of(bout[0].onset_time): Counts(bouts=1)}
    previous = UNKNOWN
    for syllable in bout:
        label = syllable.label
        if label != UNKNOWN:
            counts = periods.setdefault(period_of(syllable.onset_time), Counts())
            _add(counts.syllables, {label: 1})
            if previous != UNKNOWN:
                _add(counts.transitions.setdefault(previous, {}), {label: 1})
        previous = label
    return periods


def _add(total: dict[str, int], more: dict[str, int]) -> None:
    for label, count in more.items():
        total[label] = total.get(label, 0) + count


def _entropy_bits(groups: Collection[dict[str, int]]) -> float | None:
    """The entropy of a label given its group, or None with nothing counted."""
    bits, total = 0.0, 0
    for group in groups:
        size = sum(group.values())
        bits += sum(count * math.log2(size / count) for count in group.values())
        total += size
    return bits / total if total else None
