"""A unit's response to each presentation, and the comparison of its responses to two stimuli."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from songbox.analysis.spikes.presentations import Presentations
from songbox.analysis.spikes.recorded import is_recorded, stretch_of
from songbox.grammar.contexts import Flags, Floats, Ints

MARGIN_S = 0.1  # A response outlasts its sound by this much. The regression also begins this early.
RECOVERY_S = 1.6
MIN_SPONTANEOUS_S = 0.01
_ROUNDING_S = 1e-5
_ROUNDING_HZ = 1e-4  # Equal counts in windows of equal length give rates that differ by rounding.


class Trials(NamedTuple):
    """The presentations that can be analysed. A window is a row with its start and its end."""

    codes: Ints
    evoked_s: Floats
    before_s: Floats
    after_s: Floats
    left_out: dict[str, int]
    """The count of the whole presentations that cannot be, by the reason."""
    shortened: int
    """How many have spontaneous windows that were cut short."""

    def onsets_of(self, code: int) -> Floats:
        onsets_s: Floats = self.evoked_s[self.codes == code, 0]
        return onsets_s


def choose_trials(presentations: Presentations, recorded_s: Floats) -> Trials:
    onsets_s, offsets_s, is_whole = presentations.onsets_s, presentations.offsets_s, presentations.is_whole
    before_s, after_s = _spontaneous_windows(presentations, recorded_s)
    spontaneous_s, half_s = _lengths(before_s) + _lengths(after_s), (offsets_s - onsets_s) / 2
    faults = {
        "outside the recording": ~is_recorded(recorded_s, onsets_s - MARGIN_S, offsets_s + MARGIN_S),
        "too close to another": is_crowded(presentations)
        | (spontaneous_s < np.minimum(half_s, MIN_SPONTANEOUS_S)),
    }
    kept, left_out = is_whole.copy(), {}
    for reason, has_fault in faults.items():
        if count := int((kept & has_fault).sum()):
            left_out[reason] = count
        kept &= ~has_fault
    shortened = int((spontaneous_s < 2 * half_s - _ROUNDING_S)[kept].sum())
    evoked_s = np.column_stack([onsets_s, offsets_s + MARGIN_S])
    return Trials(
        presentations.codes[kept], evoked_s[kept], before_s[kept], after_s[kept], left_out, shortened
    )


def _spontaneous_windows(presentations: Presentations, recorded_s: Floats) -> tuple[Floats, Floats]:
    """They stop short of other presentations, and of time that was not recorded."""
    onsets_s, offsets_s = presentations.onsets_s, presentations.offsets_s
    first_s, last_s = recorded_s[stretch_of(recorded_s, onsets_s)].T
    # The response to the sound before gets its time to die away, or else half of a short gap.
    previous_s = np.append(-math.inf, np.maximum.accumulate(offsets_s)[:-1])
    first_s = np.maximum(first_s, previous_s + np.clip((onsets_s - previous_s) / 2, MARGIN_S, RECOVERY_S))
    last_s = np.minimum(last_s, np.append(onsets_s[1:], math.inf))
    half_s, recovered_s = (offsets_s - onsets_s) / 2, offsets_s + RECOVERY_S
    before_s = np.column_stack([np.clip(first_s, onsets_s - half_s, onsets_s), onsets_s])
    after_s = np.column_stack([recovered_s, np.clip(last_s, recovered_s, recovered_s + half_s)])
    # A silence that counted for two trials of one stimulus would make the t test significant too often.
    is_cut = (_lengths(after_s) < half_s - _ROUNDING_S)[:-1] | (_lengths(before_s) < half_s - _ROUNDING_S)[1:]
    shared_s = np.array([np.maximum(before_s[1:, 0], recovered_s[:-1]), after_s[:-1, 1]])
    shared = np.flatnonzero(is_cut & (np.diff(presentations.codes) == 0) & (shared_s[0] < shared_s[1]))
    after_s[shared, 1] = before_s[shared + 1, 0] = shared_s.mean(axis=0)[shared]
    return before_s, after_s


def is_crowded(presentations: Presentations) -> Flags:
    """Whether each presentation comes within MARGIN_S of another that played whole."""
    whole, crowded = presentations.is_whole, np.zeros_like(presentations.is_whole)
    onsets_s, ends_s = presentations.onsets_s[whole], presentations.offsets_s[whole] + MARGIN_S
    follows, precedes = onsets_s[1:] < np.maximum.accumulate(ends_s)[:-1], onsets_s[1:] < ends_s[:-1]
    crowded[whole] = np.append(False, follows) | np.append(precedes, False)
    return crowded


def rates_hz(times_s: Floats, trials: Trials) -> tuple[Floats, Floats]:
    """The evoked and the spontaneous rate in each trial."""
    evoked, before, after = (
        _lengths(np.searchsorted(times_s, windows_s))
        for windows_s in (trials.evoked_s, trials.before_s, trials.after_s)
    )
    spontaneous_s = _lengths(trials.before_s) + _lengths(trials.after_s)
    return evoked / _lengths(trials.evoked_s), (before + after) / spontaneous_s


def t_test(responses_hz: Floats) -> float | None:
    """The two-sided p of a mean response of zero, which is a paired t test of the two rates."""
    if len(responses_hz) < 2:
        return None
    t = _ratio(responses_hz.mean(), responses_hz.std(ddof=1), math.sqrt(len(responses_hz)))
    return None if t is None else float(2 * stdtr(len(responses_hz) - 1, -abs(t)))


def d_prime(first_hz: Floats, second_hz: Floats) -> float | None:
    """This is infinite if the responses differ but never vary, and None if they do neither."""
    if min(len(first_hz), len(second_hz)) < 2:
        return None
    return _ratio(
        first_hz.mean() - second_hz.mean(), math.hypot(first_hz.std(ddof=1), second_hz.std(ddof=1)), 2
    )


def _ratio(difference_hz: float, deviation_hz: float, factor: float) -> float | None:
    if deviation_hz > _ROUNDING_HZ:
        return float(factor * difference_hz / deviation_hz)
    return math.copysign(math.inf, difference_hz) if abs(difference_hz) > _ROUNDING_HZ else None


def _lengths(windows: NDArray[Any]) -> Floats:
    lengths: Floats = windows[:, 1] - windows[:, 0]
    return lengths
