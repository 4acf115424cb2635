"""A bird's measured syllables as columns, grouped into bouts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers, run_starts
from songbox.grammar.bouts import MIN_SYLLABLES, is_bout_gap
from songbox.song import SAMPLE_RATE, UNKNOWN

MAX_CLOCK_JUMP_S = 2  # A spreadsheet may round clock times to whole seconds.


class SyllableRows(NamedTuple):
    """Syllables as a source has them, in any order."""

    labels: list[str]
    codes: Integers
    """Each syllable's place in `labels`."""
    streams: Integers
    """Numbers the recordings, or the daemon's streams. Onsets and offsets count from the start of these."""
    onsets_s: Floats
    offsets_s: Floats
    times: Floats
    """The onsets in Unix seconds, or NaN."""
    masked: Flags
    catch: Flags
    measures: Mapping[str, Floats]


class Syllables(NamedTuple):
    """The syllables in bouts, and the sounds of recordings without labels. Bouts are in order of time."""

    labels: list[str]
    codes: Integers
    bouts: Integers
    is_unlabelled: Flags
    """Whether nothing in its recording has a label. A lone sound of these is a bout by itself."""
    is_song: Flags
    masked: Flags
    catch: Flags
    measures: dict[str, Floats]
    onsets_s: Floats
    offsets_s: Floats
    start_times: Floats
    """This and `end_times` have an entry for each bout."""
    end_times: Floats

    @property
    def is_known(self) -> Flags:
        return np.array([label != UNKNOWN for label in self.labels], bool)[self.codes]


def group_bouts(rows: SyllableRows, since: float = -np.inf, until: float = np.inf) -> Syllables:
    """Keeps the bouts that start in the range, and those that have no clock time."""
    order = np.lexsort((rows.onsets_s, rows.times, rows.streams))
    streams, onsets, offsets = rows.streams[order], rows.onsets_s[order], rows.offsets_s[order]
    times, masked = rows.times[order], rows.masked[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (
        (np.diff(streams) != 0)
        | is_bout_gap(np.rint(offsets[:-1] * SAMPLE_RATE), np.rint(onsets[1:] * SAMPLE_RATE))
        | (np.diff(onsets) < 0)
        | (np.abs(np.diff(times - onsets)) > MAX_CLOCK_JUMP_S)
    )
    bouts, starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    is_known = np.array([label != UNKNOWN for label in rows.labels], bool)[rows.codes[order]]
    is_unlabelled = (np.bincount(streams, is_known) == 0)[streams]
    is_song = (np.bincount(bouts, is_known | is_unlabelled) >= MIN_SYLLABLES)[bouts]
    is_kept = (is_song | is_unlabelled) & ~((times[starts] < since) | (times[starts] >= until))[bouts]
    kept = np.flatnonzero(is_kept)
    kept = kept[np.argsort(times[starts][bouts[kept]], kind="stable")]

    measures = {name: values[order[kept]] for name, values in rows.measures.items()}
    no_gap = is_first | masked | np.roll(masked, 1)
    # Labels without audio, and the rows of earlier releases, have no measures but these.
    for name, seconds, unknown in (
        ("duration_ms", offsets - onsets, masked),
        ("gap_before_ms", onsets - np.roll(offsets, 1), no_gap),
    ):
        given = measures.get(name, np.nan)
        measures[name] = np.where(
            unknown[kept], np.nan, np.where(np.isnan(given), 1000 * seconds[kept], given)
        )
    firsts = run_starts(bouts[kept])
    return Syllables(
        rows.labels,
        rows.codes[order[kept]],
        np.cumsum(is_first[kept]) - 1,
        is_unlabelled[kept],
        is_song[kept],
        masked[kept],
        rows.catch[order[kept]],
        measures,
        onsets[kept],
        offsets[kept],
        times[kept][firsts],
        np.maximum.reduceat((times + offsets - onsets)[kept], firsts),
    )
