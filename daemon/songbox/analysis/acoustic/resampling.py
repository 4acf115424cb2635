"""Gives 95% intervals by the jackknife, which leaves out one bout at a time.

Every statistic is a function of sums. `sums` has a row for each thing summed, and a column for each bout.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers, run_starts

MIN_BOUTS = 3
BLOCKS = 6
MIN_END_BOUTS = 10
MIN_CATCH_TRIALS = 3
MAX_HIDDEN_SHARE = 0.02  # So few hidden renditions move a mean by 0.05 standard deviations at most.
COUNT, CATCH_COUNT, HIDDEN_COUNT = 0, 3, 6  # These are rows of `moment_sums`.


class Estimate(NamedTuple):
    """Each field has an entry for each group. `bouts` sets the degrees of freedom."""

    value: Floats
    error: Floats
    bouts: Floats

    @property
    def errors_to_95(self) -> Floats:
        """Student's t, or NaN where there are too few bouts for an interval."""
        return np.where(self.bouts >= MIN_BOUTS, stdtrit(self.bouts - 1, 0.975), np.nan)

    def interval(self) -> Floats:
        """The value, the lower limit and the upper limit, as three rows."""
        margin = self.errors_to_95 * self.error
        return np.array([self.value, self.value - margin, self.value + margin])

    def with_error_of_at_least(self, error: Floats) -> "Estimate":
        return self._replace(error=np.where(self.error < error, error, self.error))

    def minus(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate of other bouts, with Welch's degrees of freedom."""
        own, others = self.error**2 + 1e-30, other.error**2 + 1e-30
        with np.errstate(all="ignore"):
            freedom = (own + others) ** 2 / (own**2 / (self.bouts - 1) + others**2 / (other.bouts - 1))
        enough = np.minimum(self.bouts, other.bouts) >= MIN_BOUTS
        return Estimate(self.value - other.value, np.sqrt(own + others), np.where(enough, freedom + 1, 0))


class Moments(NamedTuple):
    measured: Floats
    bouts: Floats
    mean: Estimate
    sd: Estimate
    cv: Estimate


def by_bout(bouts: Integers, *columns: Floats | Flags) -> tuple[Integers, Floats]:
    """The different bouts, and each column's sum in each. The rows of one bout must be together."""
    starts = run_starts(bouts)
    return bouts[starts], np.array([np.add.reduceat(column, starts, dtype=float) for column in columns])


def in_blocks(sums: Floats) -> Floats:
    """Joins neighbouring bouts. A drift that lasts for many bouts then widens the interval, as it should."""
    count = sums.shape[1]
    blocks = min(BLOCKS, count)
    return np.add.reduceat(sums, np.arange(blocks) * count // max(blocks, 1), axis=1)


def end_length(bouts: int) -> int:
    """How many of a phase's bouts count as its end."""
    return min(bouts, max(MIN_END_BOUTS, bouts // 4))


def totals(sums: Floats, groups: Integers, size: int = 1) -> Floats:
    """Each row's total in each group. `groups` numbers them from 0, and there are at least `size`."""
    return np.array([np.bincount(groups, row, size) for row in sums], float)


def jackknife(
    sums: Floats, groups: Integers, statistic: Callable[[Floats], Floats], size: int
) -> list[Estimate]:
    """`statistic` gives a row for each estimate."""
    whole, bouts = totals(sums, groups, size), np.bincount(groups, minlength=size).astype(float)
    with np.errstate(all="ignore"):
        without_one = statistic(whole[:, groups] - sums)
        deviations = without_one - (totals(without_one, groups, size) / bouts)[:, groups]
        errors = np.sqrt(totals(deviations**2, groups, size) * (bouts - 1) / bouts)
        return [Estimate(value, error, bouts) for value, error in zip(statistic(whole), errors, strict=True)]


def moment_sums(
    bouts: Integers, values: Floats, catch: Flags, hidden: Floats | Flags
) -> tuple[Integers, Floats]:
    """The sums for `moments`. A row that counts values `hidden` by feedback has none of its own."""
    used = np.isfinite(values) | (hidden > 0)
    values, catch, hidden = np.nan_to_num(values[used]), catch[used], hidden[used]
    kinds = ~catch & (hidden == 0), catch & (hidden == 0)
    powers = [each for kind in kinds for each in (kind, kind * values, kind * values**2)]
    return by_bout(bouts[used], *powers, hidden)


def moments(sums: Floats, groups: Integers | None = None, size: int = 1) -> Moments:
    """Catch trials are a random sample of the triggers, so they are weighted to stand for the hidden ones.

    Without them, what is left is only one side of the threshold, and the result is NaN.
    """
    groups = np.zeros(sums.shape[1], np.intp) if groups is None else groups
    others, catches, hidden = totals(sums[[COUNT, CATCH_COUNT, HIDDEN_COUNT]], groups, size)
    is_weighted = hidden > MAX_HIDDEN_SHARE * (others + catches + hidden)
    unknown = np.where(is_weighted & (catches < MIN_CATCH_TRIALS), np.nan, 0)
    estimates = jackknife(sums, groups, _mean_sd_cv, size)
    bouts = np.where(is_weighted, np.bincount(groups, sums[CATCH_COUNT] > 0, size), estimates[0].bouts)
    mean, sd, cv = (Estimate(value + unknown, error, bouts) for value, error, _ in estimates)
    # A few bouts can agree by chance, but no mean is surer than one of independent values.
    mean = mean.with_error_of_at_least(sd.value / np.sqrt(np.maximum(others + catches + hidden, 1)))
    return Moments(others + catches, estimates[0].bouts, mean, sd, cv)


def _mean_sd_cv(sums: Floats) -> Floats:
    weight = 1 + sums[HIDDEN_COUNT] / np.maximum(sums[CATCH_COUNT], 1)
    count, total, squares = sums[:CATCH_COUNT] + weight * sums[CATCH_COUNT:HIDDEN_COUNT]
    mean = total / count
    sd = np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1))
    return np.array([mean, sd, sd / np.abs(mean)])


def ratio(sums: Floats, groups: Integers, size: int = 1) -> Estimate:
    """The first row's total over the second's."""
    return jackknife(sums, groups, lambda each: each[:1] / each[1], size)[0]


def proportion(sums: Floats, groups: Integers, size: int = 1) -> Floats:
    """The share that the first row is of the second, as `Estimate.interval` gives it."""
    return _wilson(ratio(sums, groups, size), totals(sums, groups, size)[1], np.bincount(groups, None, size))


def proportion_in_blocks(sums: Floats) -> Floats:
    """The share in all these bouts, and its limits."""
    blocks = in_blocks(sums)
    return _wilson(ratio(blocks, np.zeros(blocks.shape[1], np.intp)), sums[1].sum(), sums.shape[1])[:, 0]


def _wilson(estimate: Estimate, count: Floats, bouts: Integers | int) -> Floats:
    """Wilson's interval, for as many independent draws as would have this error. It stays within 0 and 1.

    Where the bouts do not differ at all, each counts as one draw.
    """
    share = estimate.value
    with np.errstate(all="ignore"):
        draws = np.where(estimate.error > 1e-9, share * (1 - share) / estimate.error**2, bouts)
        pull = estimate.errors_to_95**2 / np.minimum(draws, count)
        middle, margin = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
        return np.array([share, (middle - margin) / (1 + pull), (middle + margin) / (1 + pull)]).round(12) + 0


def proportion_change(new: Floats, old: Floats) -> Floats:
    """Newcombe's interval for the difference between two results of `proportion`."""
    change = new[0] - old[0]
    below, above = np.hypot(new[0] - new[1], old[2] - old[0]), np.hypot(new[2] - new[0], old[0] - old[1])
    return np.array([change, change - below, change + above])
