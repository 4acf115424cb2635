"""Counts of song under a suffix tree. They add up over bouts, minutes and hours."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

from msgspec import Struct, field

from songbox.events import TrialKind
from songbox.grammar.bouts import Song
from songbox.grammar.figures import figures, mean_entropy_bits
from songbox.grammar.tree import SuffixTree, context_name, last_label
from songbox.song import UNKNOWN

if TYPE_CHECKING:
    from songbox.grammar.baseline import Baseline

FIRST_ORDER = SuffixTree()

Key = TypeVar("Key")


class Counts(Struct, omit_defaults=True):
    """`following` is by the name of the longest context, then next label; `runs` by label, then length."""

    bouts: int = 0
    following: dict[str, dict[str, int]] = {}
    # A baseline's hash covers this JSON, so these defaults keep an empty `runs` in it and `heard_s` out.
    runs: dict[str, dict[int, int]] = field(default_factory=lambda: {})
    heard_s: float = 0

    def add(self, other: "Counts") -> Self:
        """Both must have been counted under the same tree."""
        self.bouts += other.bouts
        self.heard_s += other.heard_s
        for name, counts in other.following.items():
            add_counts(self.following.setdefault(name, {}), counts)
        for label, lengths in other.runs.items():
            add_counts(self.runs.setdefault(label, {}), lengths)
        return self

    def summary(self, baseline: "Baseline | None" = None) -> dict[str, Any]:
        """The fields of an event or a stored row. The counts must be under this baseline's tree."""
        syllables: dict[str, int] = {}
        transitions: dict[str, dict[str, int]] = {}
        for name, counts in self.following.items():
            add_counts(syllables, counts)
            if label := last_label(name):
                add_counts(transitions.setdefault(label, {}), counts)
        heard_s = round(float(self.heard_s), 6)
        return {
            "heard_s": heard_s,
            "bouts": self.bouts,
            "syllables": syllables,
            "transitions": transitions,
            "syllable_entropy_bits": mean_entropy_bits([syllables]),
            "transition_entropy_bits": mean_entropy_bits(transitions.values()),
            "baseline": baseline and baseline.id,
            "contexts": {name: dict(counts) for name, counts in self.following.items()},
            "figures": figures(self, heard_s, baseline),
        }


def add_counts(total: dict[Key, int], more: dict[Key, int]) -> None:
    for key, count in more.items():
        total[key] = total.get(key, 0) + count


def tally(tree: SuffixTree, songs: Iterable[Song]) -> Counts:
    total = Counts()
    for song in songs:
        total.bouts += 1
        _count(tree, song, [total] * len(song.labels))
    return total


def count_songs(
    baseline: "Baseline | None", songs: Iterable[Song], period_of: Callable[[float], int]
) -> dict[int, Counts]:
    """Counts by period, such as `hour_start`. A bout, a syllable and a run each count where they begin."""
    periods: defaultdict[int, Counts] = defaultdict(Counts)
    for song in songs:
        origin, first = song.origin_time or 0.0, period_of(song.start_time)
        periods[first].bouts += 1
        by_place = [periods[first]] * len(song.labels)
        if period_of(origin + song.onsets_s[-1]) != first:
            by_place = [periods[period_of(origin + onset)] for onset in song.onsets_s]
        _count(baseline.tree if baseline else FIRST_ORDER, song, by_place)
    return dict(periods)


def tally_trials(tree: SuffixTree, songs: Iterable[Song]) -> dict[TrialKind, Counts]:
    """Counts what follows each kind of trial, up to and including the song's next target.

    Whole songs cannot be split: each trial is drawn anew, so songs with only catch trials have few targets.
    """
    kinds: dict[TrialKind, Counts] = {}
    for song in (song for song in songs if song.trials):
        by_place = [Counts()] * len(song.labels)
        for place, kind in song.trials:
            by_place[place + 1 :] = [kinds.setdefault(kind, Counts())] * (len(by_place) - place - 1)
        for kind in {kind for _, kind in song.trials}:
            kinds[kind].bouts += 1
        _count(tree, song, by_place)
    return kinds


def runs_of(labels: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Yields the first place, the length and the label of each run of repeats."""
    first = 0
    for index, label in enumerate(labels, 1):
        if index == len(labels) or labels[index] != label:
            yield first, index - first, label
            first = index


def _count(tree: SuffixTree, song: Song, by_place: Sequence[Counts]) -> None:
    """Adds each syllable, and each run that it begins, to the counts in its place."""
    labels = song.labels
    for place, context in tree.walk(labels, song.masked):
        counts = by_place[place].following.setdefault(context_name(context), {})
        counts[labels[place]] = counts.get(labels[place], 0) + 1
    for first, length, label in runs_of(labels):
        # A run that touches a `?` has no known length.
        if UNKNOWN not in labels[max(first - 1, 0) : first + length + 1]:
            lengths = by_place[first].runs.setdefault(label, {})
            lengths[length] = lengths.get(length, 0) + 1
