"""Each unit's firing during the song that the bird sang."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from songbox.analysis.spikes.recorded import SoundTimes, group_by_recorded, is_recorded
from songbox.analysis.spikes.regression import HistoryRegression, can_regress, check_size, regress_sung
from songbox.analysis.spikes.responses import MARGIN_S
from songbox.analysis.spikes.units import Unit
from songbox.errors import SongboxError
from songbox.grammar.bouts import MIN_SYLLABLES, Song, split_songs
from songbox.grammar.contexts import FOLDS, Flags, Floats, Ints
from songbox.grammar.figures import common_labels, is_branch
from songbox.grammar.search import MAX_CLASSES, fit_plain_tree
from songbox.grammar.tree import START, SuffixTree, context_name
from songbox.recordings.segments import read_segments
from songbox.song import UNKNOWN, Segment


class Rate(Struct):
    renditions: int
    rate_hz: float
    """The mean rate from the syllable's onset to the next."""


class SungUnit(Struct):
    spikes: int
    group: str | None
    songs: int
    history: HistoryRegression | None
    syllables: dict[str, Rate]
    branches: dict[str, dict[str, Rate]]
    """The rate in a branch point's last syllable, by the context and then by the label that followed."""


class SungSyllables:
    """The syllables of all songs in flat arrays. A list of renditions holds places in these."""

    def __init__(self, songs: Sequence[Song], seed: int) -> None:
        self.labels = [label for song in songs for label in song.labels]
        self.onsets_s: Floats = np.concatenate([song.onsets_s for song in songs])
        self.offsets_s: Floats = np.concatenate([song.offsets_s for song in songs])
        self.ends_s: Floats = np.concatenate([[*s.onsets_s[1:], s.offsets_s[-1] + MARGIN_S] for s in songs])
        self.song = np.repeat(np.arange(len(songs)), [len(song.labels) for song in songs])
        by_label = defaultdict(list)
        for place, label in enumerate(self.labels):
            by_label[label].append(place)
        self.by_label = {label: np.array(by_label[label]) for label in sorted(by_label.keys() - {UNKNOWN})}
        self.by_branch = _find_branches(songs, seed)


class SingingAnalysis(NamedTuple):
    syllables: SungSyllables
    tau_s: float
    units: dict[str, SungUnit]
    recorded: dict[str, Flags]
    """By unit, whether each syllable's song lies within the recording."""
    analysed: int
    left_out: dict[str, int]
    notes: list[str]


def read_sung(path: Path) -> list[Segment]:
    if not (segments := read_segments(path)):
        raise SongboxError(f"{path}: lists no syllables")
    if not (songs := split_songs(segments)):
        raise SongboxError(
            f"{path}: holds no song, which is at least {MIN_SYLLABLES} syllables with gaps under 0.3 s; are "
            "the times in seconds?"
        )
    if (classes := len({segment.label for segment in segments} - {UNKNOWN})) > MAX_CLASSES:
        raise SongboxError(f"{path}: has {classes:,} different labels, and {MAX_CLASSES} is the most")
    check_size(path, len(songs), len(segments), "songs")
    return segments


def analyse_sung(
    segments: list[Segment], spikes_path: Path, units: Sequence[Unit], tau_s: float, seed: int
) -> SingingAnalysis:
    songs = split_songs(segments)
    starts_s, ends_s = np.array([(s.onsets_s[0] - MARGIN_S, s.offsets_s[-1] + MARGIN_S) for s in songs]).T
    groups = group_by_recorded(
        spikes_path, units, SoundTimes(starts_s, ends_s, np.zeros(len(songs), int)), "songs"
    )
    syllables, results, recorded = SungSyllables(songs, seed), {}, {}
    for recorded_s, group in groups:
        inside = is_recorded(recorded_s, starts_s, ends_s)
        own, kept = (
            [song for song, is_inside in zip(songs, inside, strict=True) if is_inside],
            inside[syllables.song],
        )
        histories: Sequence[HistoryRegression | None] = [None] * len(group)
        if can_regress(own):
            with threadpool_limits(1):  # More threads would mostly wait for each other.
                histories = regress_sung([unit.times_s for unit in group], own, tau_s, seed)
        for unit, history in zip(group, histories, strict=True):
            results[unit.name] = SungUnit(
                len(unit.times_s), unit.group, len(own), history, *_rates(unit.times_s, syllables, kept)
            )
            recorded[unit.name] = kept
    analysed, notes = max(result.songs for result in results.values()), []
    if fewer := sum(result.songs < analysed for result in results.values()):
        notes.append(f"{fewer} unit(s) were recorded during only some of the songs.")
    if stray := len(segments) - len(syllables.labels):
        notes.append(f"{stray:,} syllable(s) are left out, as runs of under {MIN_SYLLABLES} are not song.")
    left_out = {"outside the recording": len(songs) - analysed} if analysed < len(songs) else {}
    in_order = {unit.name: results[unit.name] for unit in units}
    return SingingAnalysis(syllables, tau_s, in_order, recorded, analysed, left_out, notes)


def _find_branches(songs: Sequence[Song], seed: int) -> dict[str, dict[str, Ints]]:
    """The renditions of each branch point's last syllable, by what followed. The most visited comes first."""
    tree = fit_plain_tree([song.labels for song in songs], seed) if len(songs) >= FOLDS else SuffixTree()
    visits: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    first = 0
    for song in songs:
        for place, context in tree.walk(song.labels):
            if context and context[-1] != START:
                visits[context_name(context)][song.labels[place]].append(first + place - 1)
        first += len(song.labels)
    branches = {}
    for name, following in sorted(visits.items(), key=lambda item: -sum(map(len, item[1].values()))):
        if is_branch(name, counts := {label: len(places) for label, places in following.items()}):
            branches[name] = {label: np.array(following[label]) for label in common_labels(counts)}
    return branches


def _rates(
    times_s: Floats, syllables: SungSyllables, kept: Flags
) -> tuple[dict[str, Rate], dict[str, dict[str, Rate]]]:
    first, last = np.searchsorted(times_s, [syllables.onsets_s, syllables.ends_s])
    rates_hz = (last - first) / (syllables.ends_s - syllables.onsets_s)

    def means(renditions: dict[str, Ints]) -> dict[str, Rate]:
        chosen = ((label, places[kept[places]]) for label, places in renditions.items())
        return {label: Rate(len(own), float(rates_hz[own].mean())) for label, own in chosen if len(own)}

    return means(syllables.by_label), {name: means(own) for name, own in syllables.by_branch.items()}
