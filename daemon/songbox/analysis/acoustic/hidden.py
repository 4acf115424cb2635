"""Estimates which syllables the feedback hid, and finds those that can stand for them.

Noise covers its target and what comes next, and only on one side of a threshold. So what is left of those
classes is a biased sample. The same stretch after a catch trial shows what the noise would have covered.
"""

from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers
from songbox.analysis.acoustic.syllables import Syllables

MIN_EXAMPLES = 10
MAX_FEEDBACK_S = 0.5  # A longer mask without a known target is taken for a playlist's, which comes at random.


class HiddenSyllables(NamedTuple):
    targets: Integers
    """The rows of the syllables that got feedback."""
    kinds: Integers
    """Each target's row in `counts`."""
    counts: Floats
    """How many syllables of each class one playback hides."""
    stands_in: Flags
    """Whether each row is a catch trial, or would have been covered by its noise."""


def find_hidden(syllables: Syllables) -> HiddenSyllables:
    """A target is known by its class. Where a label file has `?` for it, the class before it must do."""
    codes, masked, is_known, classes = (
        syllables.codes,
        syllables.masked,
        syllables.is_known,
        len(syllables.labels),
    )
    is_inside = np.diff(syllables.bouts, prepend=-1) == 0
    goes_on = masked & ~is_known & is_inside & np.roll(masked, 1)
    targets, lasts = np.flatnonzero(masked & ~goes_on), np.flatnonzero(masked & ~np.roll(goes_on, -1))
    lengths_s = syllables.offsets_s[lasts] - syllables.onsets_s[targets]
    is_feedback = is_known[targets] | (is_inside[targets] & (lengths_s < MAX_FEEDBACK_S))
    kind_of = np.where(is_known & masked, codes, classes + np.roll(codes, 1))
    targets, lengths_s = targets[is_feedback], lengths_s[is_feedback]
    counts, stands_in = np.zeros((2 * classes, classes)), syllables.catch.copy()
    for kind in np.unique(kind_of[targets]):
        length_s = np.median(lengths_s[kind_of[targets] == kind])
        heard = ~masked & ((codes == kind) | (is_inside & (kind_of == kind)))
        catches = np.flatnonzero(heard & syllables.catch)
        stands_in[_within(syllables, catches, length_s)] = True
        examples = catches if len(catches) >= MIN_EXAMPLES else np.flatnonzero(heard)
        covered = np.bincount(codes[_within(syllables, examples, length_s)], minlength=classes)
        counts[kind] = np.maximum(covered / max(len(examples), 1), np.arange(classes) == kind)
    return HiddenSyllables(targets, kind_of[targets], counts, stands_in)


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
