"""The numbers behind the acoustic report's figures. docs/reference/report.md explains the columns."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

import numpy as np

from songbox.analysis.acoustic.analysis import AcousticAnalysis
from songbox.analysis.acoustic.arrays import Floats
from songbox.analysis.acoustic.branches import BranchAnalysis
from songbox.analysis.acoustic.development import Development
from songbox.analysis.acoustic.features import LOGARITHMIC, FeatureCourse, TempoCourse
from songbox.analysis.acoustic.learning import EVERY_RENDITION, WITHOUT_NOISE, LearningAnalysis, LearningCurve
from songbox.analysis.acoustic.periods import DAY
from songbox.analysis.tables import Cell, DataTable

Row = Sequence[Cell]
SHIFT_COLUMNS = ("shift_hz", "shift_cents", "shift_sd")

CSV_TABLES: dict[str, Callable[[AcousticAnalysis], DataTable]] = {
    "features": lambda analysis: features_table(analysis.features),
    "tempo": lambda analysis: tempo_table(analysis.tempo),
    "durations": lambda analysis: durations_table(analysis.development),
    "development": lambda analysis: development_table(analysis.development),
    "learning": lambda analysis: curves_table([(one, c) for one in analysis.learning for c in one.curves]),
    "phases": lambda analysis: phases_table(analysis.learning),
    "branches": lambda analysis: branches_table(analysis.branches),
    "branch_kinds": lambda analysis: kinds_table(analysis.branches),
}
"""The files of `--csv`. One without rows is written too, so that none is left from an earlier report."""


def features_table(courses: Sequence[FeatureCourse]) -> DataTable:
    rows: list[Row] = []
    for label, feature, by, periods, (measured, bouts, mean, sd, cv), outliers in courses:
        spreads = np.maximum([*sd.interval(), *cv.interval() * (np.nan if feature in LOGARITHMIC else 1)], 0)
        columns = measured, outliers, bouts, *mean.interval(), *spreads
        for period, numbers in zip(periods, _rows(*columns), strict=True):
            rows.append([label, feature, by, _period(by, period), *numbers])
    return DataTable(
        ["label", "feature", "by", "period", "syllables", "outliers", "bouts", *_limits("mean", "sd", "cv")],
        rows,
    )


def tempo_table(courses: Sequence[TempoCourse]) -> DataTable:
    rows = [
        [by, _period(by, period), *numbers]
        for by, periods, intervals, bouts, rate, percent in courses
        for period, numbers in zip(periods, _rows(intervals, bouts, *rate, *percent), strict=True)
    ]
    return DataTable(
        ["by", "period", "intervals", "bouts", *_limits("syllables_per_s", "tempo_percent")], rows
    )


def durations_table(found: Development | None) -> DataTable:
    rows: list[Row] = []
    if found:
        for day, x in np.argwhere(found.durations):
            rows.append([_day(found.days[day]), *found.duration_edges[x : x + 2], found.durations[day, x]])
    return DataTable(["day", "duration_from_ms", "duration_to_ms", "sounds"], rows)


def development_table(found: Development | None) -> DataTable:
    rows: list[Row] = []
    if found:
        days = list(map(_day, found.shown_days))
        for feature, edges, counts in found.maps:
            durations = np.linspace(0, found.duration_edges[-1], counts.shape[1] + 1)
            for day, x, y in np.argwhere(counts):
                rows.append([days[day], feature, *durations[x : x + 2], *edges[y : y + 2], counts[day, x, y]])
    return DataTable(["day", "feature", "duration_from_ms", "duration_to_ms", "from", "to", "sounds"], rows)


def curves_table(curves: Sequence[tuple[LearningAnalysis, LearningCurve]]) -> DataTable:
    rows: list[Row] = []
    for each, curve in curves:
        every, spared = curve.samples[EVERY_RENDITION], curve.samples[WITHOUT_NOISE]
        pitch, spared_pitch = every.mean.interval(), spared.mean.interval()
        columns = [
            curve.renditions,
            every.bouts,
            *pitch,
            every.sd.value,
            *_units(each, pitch - each.baseline_hz),
        ]
        columns += [spared.measured, *spared_pitch, *_units(each, spared_pitch - each.baseline_hz)]
        columns += [curve.above_hz, curve.below_hz, *curve.trigger_share, curve.feedback_share]
        for period, phase, numbers in zip(curve.periods, curve.phases, _rows(*columns), strict=True):
            rows.append([each.renditions.target, curve.step.name, curve.step.text(period), phase, *numbers])
    header = ["target", "by", "period", "phase", "renditions", "bouts", *_limits("pitch_hz"), "pitch_sd_hz"]
    header += [*_limits(*SHIFT_COLUMNS), "without_noise", *_limits("without_noise_hz")]
    header += _limits(*(f"without_noise_{name}" for name in SHIFT_COLUMNS))
    return DataTable(
        [*header, "pitch_above_hz", "pitch_below_hz", *_limits("trigger_share"), "feedback_share"], rows
    )


def phases_table(found: Sequence[LearningAnalysis]) -> DataTable:
    rows: list[Row] = [
        [
            *(each.renditions.target, shift.phase, shift.sample),
            *(_time(shift.start_time), _time(shift.end_time)),
            *(shift.renditions, shift.bouts, each.baseline_hz, each.baseline_sd_hz, *_units(each, shift.hz)),
        ]
        for each in found
        for shift in each.shifts
    ]
    header = ["target", "phase", "sample", "from", "to", "renditions", "bouts"]
    return DataTable([*header, "baseline_hz", "baseline_sd_hz", *_limits(*SHIFT_COLUMNS)], rows)


def branches_table(branches: Sequence[BranchAnalysis]) -> DataTable:
    rows: list[Row] = [
        [each.context, label, own.kind, each.step.name, each.step.text(period), *numbers]
        for each in branches
        if each.step
        for own in each.courses
        for label, shares in zip(each.next_labels, own.period_probabilities, strict=True)
        for period, numbers in zip(
            own.periods, _rows(own.period_bouts, own.period_visits, *shares), strict=True
        )
    ]
    return DataTable(
        ["context", "next", "kind", "by", "period", "bouts", "visits", *_limits("probability")], rows
    )


def kinds_table(branches: Sequence[BranchAnalysis]) -> DataTable:
    rows: list[Row] = [
        [each.context, label, own.kind, own.bouts, own.visits, own.unknown, own.endings, *numbers]
        for each in branches
        for own in each.courses
        for label, numbers in zip(
            each.next_labels, np.c_[own.probabilities, own.end_probabilities, own.changes], strict=True
        )
    ]
    header = ["context", "next", "kind", "bouts", "visits", "unknown", "endings"]
    return DataTable([*header, *_limits("probability", "end_probability", "change")], rows)


def _rows(*columns: Sequence[float] | Floats) -> Iterator[list[float]]:
    yield from np.array(columns, float).T.tolist()


def _limits(*names: str) -> list[str]:
    return [name + ending for name in names for ending in ("", "_low", "_high")]


def _units(learning: LearningAnalysis, shift_hz: Floats) -> Floats:
    return np.concatenate([shift_hz, learning.cents(shift_hz), learning.sds(shift_hz)])


def _period(by: str, period: float) -> Cell:
    return _day(period) if by == "day" else int(period) if by == "hour" else None


def _day(day: float) -> str | None:
    return DAY.text(day) if np.isfinite(day) else None


def _time(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s):%Y-%m-%d %H:%M:%S}"
