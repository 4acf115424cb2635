"""Counts of song under a suffix tree. They add up over bouts, minutes and hours, and are plain JSON."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeVar

from msgspec import Struct

from songbox.events import TrialKind
from songbox.grammar.songs import Song, runs_of
from songbox.grammar.tree import SuffixTree, context_name
from songbox.song import UNKNOWN

Key = TypeVar("Key")


class Tally(Struct):
    """`following` is by the name of the longest context, then next label; `runs` by label, then length."""

    bouts: int = 0
    following: dict[str, dict[str, int]] = {}
    runs: dict[str, dict[int, int]] = {}

    def add(self, other: "Tally") -> Self:
        """Both must have been counted under the same tree."""
        self.bouts += other.bouts
        for name, counts in other.following.items():
            add_counts(self.following.setdefault(name, {}), counts)
        for label, lengths in other.runs.items():
            add_counts(self.runs.setdefault(label, {}), lengths)
        return self


def add_counts(total: dict[Key, int], more: dict[Key, int]) -> None:
    for key, count in more.items():
        total[key] = total.get(key, 0) + count


def tally_periods(
    tree: SuffixTree, songs: Iterable[Song], period_of: Callable[[float], int]
) -> dict[int, Tally]:
    """Counts by period, such as `hour_start`. A bout, a syllable and a run each count where they begin."""
    periods: dict[int, Tally] = {}
    for song in songs:
        labels, origin = song.labels, song.origin_time or 0.0
        keys = [period_of(song.start_time)] * len(labels)
        if period_of(origin + song.onsets_s[-1]) != keys[0]:
            keys = [period_of(origin + onset) for onset in song.onsets_s]
        periods.update({key: Tally() for key in set(keys) if key not in periods})
        periods[keys[0]].bouts += 1
        _count(tree, song, [periods[key] for key in keys])
    return periods


def tally(tree: SuffixTree, songs: Iterable[Song]) -> Tally:
    return tally_periods(tree, songs, lambda _: 0).get(0, Tally())


def tally_trials(tree: SuffixTree, songs: Iterable[Song]) -> dict[TrialKind, Tally]:
    """What was sung after each kind of trial, up to and including the song's next target.

    Whole songs cannot be split: each trial is drawn anew, so songs with only catch trials have few targets.
    """
    kinds: dict[TrialKind, Tally] = {}
    for song in (song for song in songs if song.trials):
        tallies = [Tally()] * len(song.labels)
        for place, kind in song.trials:
            tallies[place + 1 :] = [kinds.setdefault(kind, Tally())] * (len(tallies) - place - 1)
        for kind in {kind for _, kind in song.trials}:
            kinds[kind].bouts += 1
        _count(tree, song, tallies)
    return kinds


def _count(tree: SuffixTree, song: Song, tallies: Sequence[Tally]) -> None:
    """Adds each syllable, and each run that it begins, to the tally in its place."""
    labels = song.labels
    for place, context in tree.walk(labels, song.masked):
        counts = tallies[place].following.setdefault(context_name(context), {})
        counts[labels[place]] = counts.get(labels[place], 0) + 1
    for first, length, label in runs_of(labels):
        # A run that touches a `?` has no known length.
        if UNKNOWN not in labels[max(first - 1, 0) : first + length + 1]:
            lengths = tallies[first].runs.setdefault(label, {})
            lengths[length] = lengths.get(length, 0) + 1
