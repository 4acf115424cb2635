"""Duration against each feature, day by day, for song that has no classes yet."""

from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Floats
from songbox.analysis.acoustic.features import FEATURES
from songbox.analysis.acoustic.periods import DAY
from songbox.analysis.acoustic.syllables import Syllables
from songbox.song import UNKNOWN

MAX_DAYS = 6
BINS, DURATION_BINS = 40, 120
SHOWN_PERCENTILES = (0.2, 99.5)
MIN_SOUNDS = 100  # Among labelled song, fewer are only the odd recording of cage noise.


class FeatureMap(NamedTuple):
    feature: str
    edges: Floats
    counts: Floats
    """By shown day, duration and feature."""


class Development(NamedTuple):
    days: Floats
    """NaN is the song without a clock time, where there is no other."""
    duration_edges: Floats
    durations: Floats
    """Counts by day and duration."""
    shown_days: Floats
    maps: list[FeatureMap]


def development(syllables: Syllables) -> Development | None:
    """Labels that put every sound in one class tell no more than none."""
    classes = {syllables.labels[code] for code in np.unique(syllables.codes)} - {UNKNOWN}
    used = (syllables.is_unlabelled | (len(classes) < 2)) & ~syllables.masked
    if used.sum() < (1 if len(classes) < 2 else MIN_SOUNDS):
        return None
    day_of = DAY.periods(syllables.start_times)[syllables.bouts]
    if (timed := used & np.isfinite(day_of)).any():
        used = timed
    days, places, counts = np.unique(day_of[used], return_inverse=True, return_counts=True)
    durations = syllables.measures["duration_ms"][used].round(3)  # A rounding error must not change a bin.
    # Durations are mostly whole milliseconds, so bins of another width would show stripes.
    width_ms = np.ceil((longest_ms := _edges(durations)[-1]) / DURATION_BINS)
    duration_edges = width_ms * np.arange(2 * np.ceil(longest_ms / width_ms / 2) + 1)
    by_day = np.histogram2d(places, durations, (np.arange(len(days) + 1), duration_edges))[0]
    full = np.flatnonzero(counts >= np.median(counts) / 10)  # A day with hardly any sound shows nothing.
    shown = full[np.linspace(0, len(full) - 1, min(MAX_DAYS, len(full))).round().astype(int)]
    maps, rows = [], [np.flatnonzero(places == day) for day in shown]
    for feature in list(FEATURES)[1:]:
        if feature in syllables.measures and np.isfinite(values := syllables.measures[feature][used]).any():
            bins = duration_edges[::2], _edges(values)
            own = [np.histogram2d(durations[each], values[each], bins)[0] for each in rows]
            maps.append(FeatureMap(feature, bins[1], np.array(own)))
    return Development(days, duration_edges, by_day, days[shown], maps)


def _edges(values: Floats) -> Floats:
    low, high = np.nanpercentile(values, SHOWN_PERCENTILES)
    margin = (high - low) / 20 or 0.5
    return np.linspace(low - margin, high + margin, BINS + 1)
