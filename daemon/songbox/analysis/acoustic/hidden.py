"""Estimates which syllables the feedback hid, and finds those that can stand for them.

Noise covers its target and what comes next, and only on one side of a threshold. So what is left of those
classes is a biased sample. The same stretch after a catch trial shows what the noise would have covered.
"""

from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers
from songbox.analysis.acoustic.syllables import Syllables

MIN_EXAMPLES = 10


class Hidden(NamedTuple):
    targets: Integers
    """The rows of the syllables that got feedback."""
    counts: Floats
    """How many syllables of each class one playback hides, by the target's class and then by that class."""
    stands_in: Flags
    """Whether each row is a catch trial, or would have been covered by its noise."""


def find_hidden(syllables: Syllables) -> Hidden:
    codes, masked, classes = syllables.codes, syllables.masked, len(syllables.labels)
    targets = np.flatnonzero(masked & syllables.is_known)  # No other masked syllable has a label.
    counts, stands_in = np.zeros((classes, classes)), syllables.catch.copy()
    goes_on = np.r_[(masked & ~syllables.is_known)[1:] & (np.diff(syllables.bouts) == 0), False]
    lasts = np.flatnonzero(masked & ~goes_on)
    lengths_s = syllables.offsets_s[lasts[np.searchsorted(lasts, targets)]] - syllables.onsets_s[targets]
    for code in np.unique(codes[targets]):
        length_s, heard = np.median(lengths_s[codes[targets] == code]), (codes == code) & ~masked
        catches = np.flatnonzero(heard & syllables.catch)
        stands_in[_within(syllables, catches, length_s)] = True
        examples = catches if len(catches) >= MIN_EXAMPLES else np.flatnonzero(heard)
        covered = np.bincount(codes[_within(syllables, examples, length_s)], minlength=classes)
        counts[code] = covered / max(len(examples), 1)
        counts[code, code] = max(counts[code, code], 1)
    return Hidden(targets, counts, stands_in)


def _within(syllables: Syllables, firsts: Integers, length_s: float) -> Integers:
    """The rows that begin in this time from the onset of any of `firsts`, in its bout."""
    found, rows = [firsts], firsts
    while len(rows):
        following = np.minimum(rows + 1, len(syllables.codes) - 1)
        goes_on = (following > rows) & (syllables.bouts[following] == syllables.bouts[firsts])
        goes_on &= syllables.onsets_s[following] - syllables.onsets_s[firsts] < length_s
        firsts, rows = firsts[goes_on], following[goes_on]
        found.append(rows)
    return np.concatenate(found)
