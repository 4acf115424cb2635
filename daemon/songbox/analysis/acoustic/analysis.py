"""Runs every acoustic analysis that the song allows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.branches import ALL, BranchAnalysis, bout_kinds, branch
from songbox.analysis.acoustic.development import Development, development
from songbox.analysis.acoustic.features import FeatureCourse, TempoCourse, feature_courses, tempo_courses
from songbox.analysis.acoustic.learning import LearningAnalysis, learning
from songbox.analysis.acoustic.resampling import MAX_HIDDEN_SHARE
from songbox.analysis.acoustic.sources import MeasuredSong
from songbox.analysis.acoustic.syllables import Syllables
from songbox.errors import SongboxError
from songbox.grammar.bouts import MIN_SYLLABLES
from songbox.grammar.search import MAX_CLASSES
from songbox.grammar.tree import join_labels


class AcousticAnalysis(NamedTuple):
    syllables: Syllables | None
    features: list[FeatureCourse]
    tempo: list[TempoCourse]
    development: Development | None
    learning: list[LearningAnalysis]
    branches: list[BranchAnalysis]
    notes: list[str]


def analyse_acoustics(
    song: MeasuredSong, contexts: Sequence[str] = (), is_ranged: bool = False
) -> AcousticAnalysis:
    """`contexts` name the branches to follow."""
    curves, notes, syllables = [learning(target) for target in song.targets], list(song.notes), song.syllables
    found = [each for each in curves if each]
    if not syllables or not len(syllables.codes):
        if not found:
            raise SongboxError(
                f"holds no song{' in that time range' if is_ranged else ''}; "
                f"a song is at least {MIN_SYLLABLES} syllables with gaps under 300 ms, timed in seconds"
            )
        if contexts:
            raise SongboxError("holds only a target's renditions, and --branch needs whole bouts")
        return AcousticAnalysis(None, [], [], None, found, [], notes)
    if len(syllables.labels) > MAX_CLASSES + 1:
        raise SongboxError(
            f"has over {MAX_CLASSES} different labels; a label names a class of syllable, not one rendition"
        )
    kinds = bout_kinds(syllables, song.targets, song.trials)
    branches = [branch(syllables, text, kinds) for text in dict.fromkeys(contexts)]
    features = feature_courses(syllables)
    notes += _feature_notes(syllables, features)
    for each in branches:
        if any(own.kind == ALL and own.unknown > MAX_HIDDEN_SHARE * own.visits for own in each.courses):
            notes.append(
                f"The syllable after {each.context} is often unknown. If it was a target under noise, the "
                "probabilities are biased; report on the daemon's state, which has its label."
            )
    if not contexts and not all(curves):
        names = ", ".join(
            target.target for target, curve in zip(song.targets, curves, strict=True) if not curve
        )
        notes.append(
            f"No pitch was measured for the target {names}. To follow a choice of syllable, add --branch."
        )
    return AcousticAnalysis(
        syllables, features, tempo_courses(syllables), development(syllables), found, branches, notes
    )


def _feature_notes(syllables: Syllables, features: list[FeatureCourse]) -> list[str]:
    notes, times = [], syllables.start_times
    if untimed := np.isnan(times).sum():
        notes.append(
            f"Days and hours leave out the {untimed:,} of {len(times):,} bouts that have no clock time."
        )
    amplitudes = syllables.measures.get("amplitude_db", np.full(len(syllables.codes), np.nan))
    unmeasured = (np.isnan(amplitudes) & ~syllables.masked & syllables.is_known).sum()
    if unmeasured > len(amplitudes) / 100:
        notes.append(
            f"{unmeasured:,} syllables have only a duration and a gap, as their sound was not measured."
        )
    if masked := syllables.masked.sum():
        weighted = " The syllables of the catch trials are weighted to stand for them."
        notes.append(
            f"A playback covered {masked:,} syllables, which have no features."
            + weighted * bool(syllables.catch.any())
        )
    if outliers := sum(each.outliers[0] for each in features if each.by == "all"):
        measured = outliers + sum(each.moments.measured[0] for each in features if each.by == "all")
        notes.append(
            f"Left out as outliers: {outliers:,.0f} of the {measured:,.0f} values of the classes' features. "
            "The numbers behind each figure count them."
        )
    if hidden := sorted({each.label for each in features if np.isnan(each.moments.mean.value).any()}):
        notes.append(
            f"Some features of {join_labels(hidden)} are left out: feedback covered the renditions on "
            "one side of its rule, and too few catch trials are known to stand for them."
        )
    return notes
