"""The acoustic analysis in words and tables, for the terminal and the page alike."""

import math
import re

import numpy as np

from songbox.analysis.acoustic.analysis import AcousticAnalysis
from songbox.analysis.acoustic.arrays import Floats
from songbox.analysis.acoustic.branches import ALL, CATCH, BranchAnalysis
from songbox.analysis.acoustic.features import FEATURES, FeatureCourse
from songbox.analysis.acoustic.learning import WITHOUT_NOISE, LearningAnalysis, PitchShift
from songbox.analysis.tables import TextTable
from songbox.grammar.tree import join_labels
from songbox.song import UNKNOWN
from songbox.support.times import format_time

DECIMALS = {"pitch_hz": 0, "mean_frequency_hz": 0, "wiener_entropy": 2, "goodness_of_pitch": 2}


def headline(analysis: AcousticAnalysis) -> list[str]:
    lines = []
    if song := analysis.syllables:
        parts = []
        if (known := song.is_known).any():
            bouts, classes = len(np.unique(song.bouts[known])), len(np.unique(song.codes[known]))
            parts.append(f"{bouts:,} bouts, {known.sum():,} syllables, {classes} classes")
        if song.is_unlabelled.any():
            parts.append(f"{song.is_unlabelled.sum():,} sounds without labels")
        if len(times := song.start_times[np.isfinite(song.start_times)]):
            parts.append(f"{format_time(times[0])} to {format_time(times[-1])}")
        lines.append(", ".join(parts))
    if analysis.tempo:
        lines.append(
            f"Tempo: {with_interval(analysis.tempo[0].syllables_per_s[:, 0], '.2f')} syllables a second"
        )
    for each in analysis.learning:
        for shift in each.shifts:
            cents, sds = each.cents(shift.hz)[0], each.sds(shift.hz)[0]
            in_sds = f" or {sds:+z.2f} standard deviations" if math.isfinite(sds) else ""
            lines.append(
                f"Pitch of the target {each.renditions.target!r} at the end of {shift.phase}, "
                f"in {_sample_name(shift)}: "
                f"{with_interval(shift.hz, '+z.1f', ' Hz')} from the baseline, which is {cents:+z.0f} cents"
                f"{in_sds}{_verdict(shift.hz)}"
            )
    for branch in analysis.branches:
        for own in (own for own in branch.courses if own.visits):
            kind = "" if own.kind == ALL else f", in {own.kind} bouts"
            lines.append(f"After {branch.context}{kind}: {_by_label(branch, own.probabilities, '.2f')}")
        for own in (own for own in branch.courses if own.kind == CATCH and np.isfinite(own.changes).any()):
            changes = _by_label(branch, own.changes, "+z.2f")
            lines.append(f"After {branch.context}, from the baseline to the last catch bouts: {changes}")
    return lines


def with_interval(estimate: Floats, spec: str, unit: str = "") -> str:
    value, low, high = estimate
    if not math.isfinite(value):
        return ""
    return f"{value:{spec}}{unit}" + (f" ({low:{spec}} to {high:{spec}})" if math.isfinite(low) else "")


def describe_target(learning: LearningAnalysis) -> str:
    own, days = learning.renditions, learning.baseline_days_hz - learning.baseline_hz
    text = f"The pattern is {own.pattern}. " if own.pattern else ""
    if window := [each.removesuffix(".0") for each in re.findall(r"[\d.]+", own.window_ms)]:
        text += f"Its pitch is measured {' to '.join(window)} ms after the onset. "
    text += f"The baseline is {learning.baseline_hz:.1f} Hz"
    if (count := learning.baseline_renditions) > 1:
        text += f", with a standard deviation of {learning.baseline_sd_hz:.1f} Hz among {count:,} renditions."
    else:
        text += ", from one rendition."
    if len(days) > 1:
        text += (
            f" The means of its {len(days)} days lie {days.min():+z.1f} to {days.max():+z.1f} Hz from it, "
            "so a shift of that size needs no learning to explain it."
        )
    return text


def shifts_table(learning: LearningAnalysis) -> TextTable:
    rows = [
        [
            shift.phase,
            "without noise" if shift.sample == WITHOUT_NOISE else "all",
            f"{shift.renditions:,}",
            with_interval(shift.hz, "+z.1f"),
            with_interval(learning.cents(shift.hz), "+z.0f"),
            with_interval(learning.sds(shift.hz), "+z.2f"),
            format_time(shift.start_time),
        ]
        for shift in learning.shifts
    ]
    title = "Shift from the baseline at the end of each phase, with 95% intervals"
    return TextTable(title, ["Phase", "Trials", "Number", "Hz", "Cents", "Baseline SDs", "From"], rows)


def branch_table(branch: BranchAnalysis) -> TextTable:
    rows = [
        [
            join_labels([label]),
            own.kind,
            *(f"{count:,}" for count in (own.bouts, own.visits, own.unknown)),
            with_interval(own.probabilities[way], ".2f"),
            with_interval(own.end_probabilities[way], ".2f"),
            with_interval(own.changes[way], "+z.2f"),
        ]
        for way, label in enumerate(branch.next_labels)
        for own in branch.courses
    ]
    header = ["Next", "Kind", "Bouts", "Visits", "Unknown", "Probability", "At the end", "Change"]
    columns = len(header) - (not any(row[-1] for row in rows))
    title = f"What follows {branch.context}, with 95% intervals"
    return TextTable(title, header[:columns], [row[:columns] for row in rows])


def features_table(courses: list[FeatureCourse]) -> TextTable:
    overall = {(each.label, each.feature): each.moments for each in courses if each.by == "all"}
    features = [name for name in FEATURES if any(name == feature for _, feature in overall)]
    rows = []
    for label in dict.fromkeys(label for label, _ in overall):
        own = {feature: overall[label, feature] for feature in features if (label, feature) in overall}
        cells = dict.fromkeys(features, "")
        for feature, (_, _, mean, sd, _) in own.items():
            if np.isfinite(sd.value[0]):
                cells[feature] = "\N{NO-BREAK SPACE}".join(
                    "{1:.{0}f} ± {2:.{0}f}".format(
                        DECIMALS.get(feature, 1), mean.value[0], sd.value[0]
                    ).split()
                )
        rows.append(
            [class_name(label), f"{max(each.measured[0] for each in own.values()):,.0f}", *cells.values()]
        )
    header = ["Class", "Number", *(FEATURES[feature] for feature in features)]
    return TextTable("Mean and standard deviation of each class", header, rows)


def class_name(label: str) -> str:
    return "no label" if label == UNKNOWN else join_labels([label])


def _by_label(branch: BranchAnalysis, estimates: Floats, spec: str) -> str:
    pairs = zip(branch.next_labels, estimates, strict=True)
    return ", ".join(f"{join_labels([label])} {with_interval(each, spec)}" for label, each in pairs)


def _sample_name(shift: PitchShift) -> str:
    return "the trials without noise" if shift.sample == WITHOUT_NOISE else "all the renditions"


def _verdict(shift_hz: Floats) -> str:
    _, low, high = shift_hz
    return "; too few bouts to judge" if math.isnan(low) else "; no clear shift" if low <= 0 <= high else ""
