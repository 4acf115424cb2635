"""What the tests against random shifts in time share."""

from collections.abc import Iterator

import numpy as np

from songbox.analysis.traces import Float32s
from songbox.grammar.contexts import Floats, Ints
from songbox.support.jit import jit

TIE = 1e-5  # Statistics are sums of 32-bit numbers, so equal ones can differ by this much.
_SUMS_AT_ONCE = 1 << 18


def draw_shifts(count: int, trials: int, choices: int, seed: int) -> Ints:
    """A row of zeros for the data as they are, and then `count` rows with a random shift for each trial."""
    shifts = np.random.default_rng(seed).integers(choices, size=(1 + count, trials))
    shifts[0] = 0
    return shifts


def shifted_sums(values: Float32s, starts: Ints, length: int) -> Iterator[Float32s]:
    """For each row of `starts`, the sum of the flat values' slices that begin there, in blocks of rows."""
    flat, step = values.ravel(), max(1, _SUMS_AT_ONCE // length)
    for first in range(0, len(starts), step):
        sums = np.zeros((len(starts[first : first + step]), length), np.float32)
        _add_slices(flat, starts[first : first + step], sums)
        yield sums


def p_value(statistics: Floats) -> float:
    """The share of the statistics that reach the first, which is the observed one and counts too."""
    return float(np.mean(statistics >= statistics[0] - TIE))


@jit
def _add_slices(values: Float32s, starts: Ints, sums: Float32s) -> None:
    length = sums.shape[1]
    for row in range(len(starts)):
        total = sums[row]
        for start in starts[row]:
            part = values[start : start + length]
            for i in range(length):
                total[i] += part[i]
