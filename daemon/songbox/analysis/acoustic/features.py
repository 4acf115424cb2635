"""Each class's features, and the tempo, over all the song, by day and by hour of the day."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Floats, Integers
from songbox.analysis.acoustic.hidden import find_hidden
from songbox.analysis.acoustic.outliers import is_outlier
from songbox.analysis.acoustic.periods import DAY, HOUR
from songbox.analysis.acoustic.resampling import Moments, by_bout, moment_sums, moments, ratio, totals
from songbox.analysis.acoustic.syllables import Syllables
from songbox.song import UNKNOWN

FEATURES = {
    "duration_ms": "Duration (ms)",
    "gap_before_ms": "Gap before (ms)",
    "amplitude_db": "Amplitude (dB)",
    "pitch_hz": "Pitch (Hz)",
    "mean_frequency_hz": "Mean frequency (Hz)",
    "wiener_entropy": "Wiener entropy",
    "goodness_of_pitch": "Goodness of pitch",
    "frequency_modulation_deg": "Frequency modulation (°)",
}
LOGARITHMIC = ("amplitude_db", "wiener_entropy")  # A coefficient of variation means nothing for these.
MIN_PITCHED_SHARE = 0.5


class FeatureCourse(NamedTuple):
    """One feature of one class. `by` is `all`, `day`, or `hour` for the hour of the day."""

    label: str
    feature: str
    by: str
    periods: Floats
    moments: Moments
    outliers: Floats
    """How many values were left out in each period."""


class TempoCourse(NamedTuple):
    by: str
    periods: Floats
    intervals: Floats
    bouts: Floats
    syllables_per_s: Floats
    """This and `percent` have the value and its limits as three rows."""
    percent: Floats
    """Each interval is compared with the mean between the same two classes, so the sequence has no say."""


def feature_courses(syllables: Syllables) -> list[FeatureCourse]:
    """Sounds without labels count as the class `?`."""
    periods, hidden, courses = _bout_periods(syllables), find_hidden(syllables), []
    rows = np.flatnonzero((syllables.is_known | syllables.is_unlabelled) & ~syllables.masked)
    rows = rows[np.argsort(syllables.codes[rows], kind="stable")]
    counts = np.bincount(syllables.codes[rows], minlength=len(syllables.labels))
    by_label = dict(zip(syllables.labels, np.split(rows, np.cumsum(counts))[:-1], strict=True))
    for label in sorted(by_label):
        # A target's row, which has no measures, also counts what its playback hid of this class.
        lost = hidden.counts[hidden.kinds, syllables.labels.index(label)] * (label != UNKNOWN)
        own = np.r_[by_label[label], hidden.targets[lost > 0]]
        order = np.argsort(own, kind="stable")
        own, missing = own[order], np.r_[np.zeros(len(by_label[label])), lost[lost > 0]][order]
        own_bouts, stands_in = syllables.bouts[own], hidden.stands_in[own]
        for feature in filter(syllables.measures.__contains__, FEATURES):
            values = syllables.measures[feature][own]
            if feature == "pitch_hz" and label != UNKNOWN:
                measured = np.isfinite(syllables.measures.get("amplitude_db", values)[own]).sum()
                if np.isfinite(values).sum() < MIN_PITCHED_SHARE * measured:
                    continue
            is_error = np.zeros(len(own), bool)
            # A gap depends on the class before it, and sounds without labels are of many classes.
            if feature != "gap_before_ms" and label != UNKNOWN:
                # Under feedback these two lie on different sides of the threshold.
                for sample in (stands_in, ~stands_in):
                    is_error[sample] = is_outlier(values[sample], is_pitch=feature == "pitch_hz")
            values[is_error] = np.nan
            if np.isfinite(values).any():
                bouts, sums = moment_sums(own_bouts, values, stands_in, missing)
                for by, found, part, groups in _grouped(periods, bouts, sums):
                    outliers = _count_in(found, periods[by][own_bouts[is_error]])
                    courses.append(FeatureCourse(label, feature, by, found, moments(part, groups), outliers))
    return courses


def tempo_courses(syllables: Syllables) -> list[TempoCourse]:
    has_onset = syllables.is_known | syllables.is_unlabelled
    is_used = (has_onset & syllables.is_song)[:-1] & has_onset[1:] & (np.diff(syllables.bouts) == 0)
    rows = np.flatnonzero(is_used)
    if not len(rows):
        return []
    intervals = syllables.onsets_s[rows + 1] - syllables.onsets_s[rows]
    _, pairs = np.unique(
        syllables.codes[rows] * len(syllables.labels) + syllables.codes[rows + 1], return_inverse=True
    )
    usual = (np.bincount(pairs, intervals) / np.bincount(pairs))[pairs]
    bouts, sums = by_bout(syllables.bouts[rows], np.ones(len(rows)), usual, intervals)
    courses = []
    for by, found, part, groups in _grouped(_bout_periods(syllables), bouts, sums):
        rate, relative = ratio(part[[0, 2]], groups), ratio(part[1:], groups)
        counts = totals(part, groups)[0]
        courses.append(TempoCourse(by, found, counts, rate.bouts, rate.interval(), 100 * relative.interval()))
    return courses


def _count_in(periods: Floats, found: Floats) -> Floats:
    """How often each of the periods is among those found."""
    found = np.sort(found)
    return (np.searchsorted(found, periods, "right") - np.searchsorted(found, periods)).astype(float)


def _bout_periods(syllables: Syllables) -> dict[str, Floats]:
    times = syllables.start_times
    return {"all": np.zeros(len(times)), "day": DAY.periods(times), "hour": HOUR.periods(times) % 24}


def _grouped(
    periods: dict[str, Floats], bouts: Integers, sums: Floats
) -> Iterator[tuple[str, Floats, Floats, Integers]]:
    """For each way of dividing the bouts: its name, its periods, the timed bouts' sums and their groups."""
    for by, of_bouts in periods.items():
        is_timed = np.isfinite(own := of_bouts[bouts])
        if is_timed.any():
            found, groups = np.unique(own[is_timed], return_inverse=True)
            yield by, found, sums[:, is_timed], groups
