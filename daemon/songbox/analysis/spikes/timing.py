"""How alike the times of a unit's spikes are from one trial to the next."""

import math

import numpy as np
from msgspec import Struct

from songbox.analysis.spikes.shifts import TIE, draw_shifts, p_value, shifted_sums
from songbox.grammar.contexts import Floats, Ints
from songbox.support.jit import jit

SHIFTS = 1000
SIGMA_S = 0.020 / math.sqrt(8 * math.log(2))  # The Gaussian is 20 ms wide at half its height.
STEP_S = 0.005  # Finer samples of so smooth a curve give the same correlation.
_REACH_SIGMAS = 4


class Timing(Struct):
    correlation: float
    z: float | None
    p: float
    trials: int
    """The trials with spikes. The others have no correlation."""


def trial_spikes(times_s: Floats, onsets_s: Floats, start_s: float, end_s: float) -> tuple[Ints, Floats]:
    """The trial of each spike between these times around an onset, and its time from that onset."""
    first, last = np.searchsorted(times_s, [onsets_s + start_s, onsets_s + end_s])
    counts = last - first
    trials = np.repeat(np.arange(len(onsets_s)), counts)
    places = np.arange(len(trials)) + (first - np.cumsum(counts) + counts)[trials]
    return trials, times_s[places] - onsets_s[trials]


def timing(times_s: Floats, onsets_s: Floats, length_s: float, seed: int) -> Timing | None:
    """A shift moves the end of a trial round to its start. The smoothing does too, so no shift is special."""
    samples = round(length_s / STEP_S)
    step_s, rates = length_s / samples, np.zeros((len(onsets_s), samples))
    trials, spikes_s = trial_spikes(times_s, onsets_s, 0, length_s)
    _smooth(trials, spikes_s / step_s, SIGMA_S / step_s, rates)
    rates -= rates.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(rates, axis=1)
    if (count := int((norms > 0).sum())) < 2:
        return None
    doubled = np.tile((rates[norms > 0] / norms[norms > 0, None]).astype(np.float32), 2)
    starts = draw_shifts(SHIFTS, count, samples, seed) + 2 * samples * np.arange(count)
    # The squared length of a sum of unit vectors is their count, plus each pair's correlation twice.
    squares = np.concatenate([np.vecdot(sums, sums) for sums in shifted_sums(doubled, starts, samples)])
    per_trial = squares.astype(np.float64) / count
    observed, null = per_trial[0], per_trial[1:]
    z = float((observed - null.mean()) / null.std(ddof=1)) if null.std() > TIE else None
    return Timing(min(float(observed - 1) / (count - 1), 1.0), z, p_value(per_trial), count)


@jit
def _smooth(trials: Ints, places: Floats, sigma: float, rates: Floats) -> None:
    reach, samples = int(_REACH_SIGMAS * sigma) + 1, rates.shape[1]
    for spike in range(len(places)):
        nearest = int(places[spike] + 0.5)
        for sample in range(nearest - reach, nearest + reach + 1):
            rates[trials[spike], sample % samples] += math.exp(-0.5 * ((sample - places[spike]) / sigma) ** 2)
