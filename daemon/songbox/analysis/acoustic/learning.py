"""How a target's pitch moved from its baseline.

The renditions that were spared the noise lie mostly on one side of the threshold, so their plain mean moves
with the threshold in a bird that learns nothing. Two samples have no such bias. One is every rendition, as a
pitch is measured before any noise begins. The other weights the catch trials to stand for all the triggers.
"""

from typing import NamedTuple

import numpy as np

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers, run_starts
from songbox.analysis.acoustic.outliers import is_outlier
from songbox.analysis.acoustic.periods import DAY, PeriodLength, steps_for
from songbox.analysis.acoustic.resampling import (
    MIN_BOUTS,
    Moments,
    by_bout,
    end_length,
    in_blocks,
    moment_sums,
    moments,
    proportion,
    totals,
)
from songbox.analysis.acoustic.targets import BASELINE, EARLIER, PhaseSpan, Renditions

EVERY_RENDITION, WITHOUT_NOISE = "before_noise", "without_noise"


class LearningCurve(NamedTuple):
    """Each array has an entry for each point, which is the part of a period that lies in one phase."""

    step: PeriodLength
    periods: Floats
    phases: list[str]
    times: Floats
    renditions: Floats
    samples: dict[str, Moments]
    above_hz: Floats
    below_hz: Floats
    trigger_share: Floats
    """The value and its limits, as three rows. Only renditions with a pitch and a threshold count."""
    feedback_share: Floats

    @property
    def has_enough_catch_trials(self) -> bool:
        """Whether any period with feedback has a pitch from the trials without noise."""
        return bool(np.isfinite(self.samples[WITHOUT_NOISE].mean.value[self.feedback_share > 0]).any())


class PitchShift(NamedTuple):
    """The pitch at the end of a phase, less the baseline's. `hz` is the value and its limits."""

    phase: str
    sample: str
    start_time: float
    end_time: float
    renditions: int
    bouts: int
    hz: Floats


class LearningAnalysis(NamedTuple):
    renditions: Renditions
    baseline_hz: float
    baseline_sd_hz: float
    baseline_renditions: int
    baseline_days_hz: Floats
    """The mean of each of the baseline's days."""
    curves: list[LearningCurve]
    shifts: list[PitchShift]
    notes: list[str]

    def cents(self, shift_hz: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return 1200 * np.log2(1 + shift_hz / self.baseline_hz)

    def sds(self, shift_hz: Floats) -> Floats:
        return shift_hz / (self.baseline_sd_hz or np.nan)


def learning(renditions: Renditions) -> LearningAnalysis | None:
    """None if the target has no pitch."""
    is_error = is_outlier(renditions.pitches_hz, is_pitch=True)
    for (
        phase
    ) in renditions.phases:  # Beside a sudden shift, an error can pass for a pitch of the other phase.
        is_error[phase.rows] |= is_outlier(renditions.pitches_hz[phase.rows], is_pitch=True)
    pitches = np.where(is_error, np.nan, renditions.pitches_hz)
    if np.isfinite(pitches).sum() < 2:
        return None
    notes = list(renditions.notes)
    has_pitch = np.isfinite(renditions.pitches_hz)
    if not np.isfinite(pitches).all():
        notes.append(
            f"Of {len(pitches):,} renditions, {(~has_pitch).sum():,} had no pitch, and {is_error.sum():,} "
            "had one far from the rest, such as an octave error. These are left out."
        )
    renditions = renditions._replace(pitches_hz=pitches)
    phases = [phase for phase in renditions.phases if np.isfinite(pitches[phase.rows]).any()]
    phases = [phase for phase in phases if phase.name != EARLIER] or phases
    rows = _measured_rows(renditions, phases[0])
    if phases[0].name == BASELINE:
        phases = phases[1:]
    else:
        starts = run_starts(renditions.bouts[rows])
        rows = rows[: np.r_[starts, len(rows)][min(end_length(len(starts)), (len(starts) + 1) // 2)]]
        notes.append(
            f"There is no baseline here, so the first bouts of the {phases[0].name} stand in for it."
        )
    baseline = moments(in_blocks(_sums(renditions, rows, EVERY_RENDITION)))
    if baseline.bouts[0] < MIN_BOUTS:
        notes.append(f"An interval needs a baseline of at least {MIN_BOUTS} bouts.")
    shifts = [shift for phase in phases for shift in _shifts(renditions, phase, rows, baseline)]
    if renditions.has_feedback.any() and WITHOUT_NOISE not in (shift.sample for shift in shifts):
        notes.append(
            "The training has too few catch trials for a shift from the trials without noise, as the escapes "
            "alone would show one in a bird that learns nothing. Read the shift from all the renditions."
        )
    days = np.unique(DAY.periods(renditions.times[rows]), return_inverse=True)[1]
    return LearningAnalysis(
        renditions,
        baseline.mean.value[0],
        baseline.sd.value[0],
        len(rows),
        np.bincount(days, pitches[rows]) / np.bincount(days),
        [_curve(renditions, has_pitch, step) for step in steps_for(renditions.times)],
        shifts,
        notes,
    )


def _measured_rows(renditions: Renditions, phase: PhaseSpan) -> Integers:
    return np.flatnonzero(np.isfinite(renditions.pitches_hz[phase.rows])) + int(phase.rows.start)


def _sums(renditions: Renditions, rows: Integers, sample: str) -> Floats:
    hidden = renditions.has_feedback[rows] & (sample == WITHOUT_NOISE)
    return moment_sums(
        renditions.bouts[rows], renditions.pitches_hz[rows], renditions.is_catch[rows], hidden
    )[1]


def _shifts(
    renditions: Renditions, phase: PhaseSpan, baseline_rows: Integers, baseline: Moments
) -> list[PitchShift]:
    rows = _measured_rows(renditions, phase)
    if not len(rows := rows[rows > baseline_rows[-1]]):
        return []
    starts = run_starts(renditions.bouts[rows])
    bouts, baseline_bouts = end_length(len(starts)), len(run_starts(renditions.bouts[baseline_rows]))
    rows, shifts = rows[starts[-bouts] :], []
    for sample in (EVERY_RENDITION, WITHOUT_NOISE)[: 1 + int(renditions.has_feedback[rows].any())]:
        end = moments(in_blocks(_sums(renditions, rows, sample)))
        if np.isfinite(end.mean.value[0]):
            # The baseline is usually longer, and so shows a slow drift that the end is too short to show.
            drift = baseline.mean.error * np.sqrt(baseline_bouts / bouts) * (baseline_bouts > bouts)
            # A few renditions can also be alike by chance.
            sd = np.fmax(end.sd.value, baseline.sd.value)
            new = end.mean.with_error_of_at_least(np.fmax(drift, sd / np.sqrt(len(rows))))
            old = baseline.mean.with_error_of_at_least(sd / np.sqrt(len(baseline_rows)))
            hz = new.minus(old).interval()[:, 0]
            first, last = renditions.times[rows[[0, -1]]]
            shifts.append(PitchShift(phase.name, sample, first, last, int(end.measured[0]), bouts, hz))
    return shifts


def _curve(renditions: Renditions, has_pitch: Flags, step: PeriodLength) -> LearningCurve:
    lengths = [phase.rows.stop - phase.rows.start for phase in renditions.phases]
    phase_of = np.repeat(np.arange(len(lengths)), lengths)
    # A bout counts where it begins, unless a phase begins inside it.
    bouts = np.cumsum(np.diff(renditions.bouts + phase_of, prepend=-1) != 0) - 1
    starts = run_starts(bouts)
    keys = np.array([phase_of[starts], step.periods(renditions.times[starts])])
    (phases, periods), groups = np.unique(keys, axis=1, return_inverse=True)
    samples, is_measured = {}, np.isfinite(renditions.pitches_hz)
    for sample in (EVERY_RENDITION, WITHOUT_NOISE):
        hidden = renditions.has_feedback & is_measured & (sample == WITHOUT_NOISE)
        found, sums = moment_sums(bouts, renditions.pitches_hz, renditions.is_catch, hidden)
        samples[sample] = moments(sums, groups[found], len(periods))

    def mean(values: Floats) -> Floats:
        total, count = totals(by_bout(bouts, np.nan_to_num(values), np.isfinite(values))[1], groups)
        return np.asarray(total / np.where(count, count, np.nan))

    is_judged = has_pitch & (np.isfinite(renditions.above_hz) | np.isfinite(renditions.below_hz))
    _, judged = by_bout(bouts, renditions.is_trigger & is_judged, is_judged)
    return LearningCurve(
        step,
        periods,
        [renditions.phases[int(phase)].name for phase in phases],
        mean(renditions.times),
        np.bincount(groups[bouts]).astype(float),
        samples,
        mean(renditions.above_hz),
        mean(renditions.below_hz),
        proportion(judged[:, judged[1] > 0], groups[judged[1] > 0], len(periods)),
        mean(renditions.has_feedback.astype(float)),
    )
