"""Writes the acoustic report."""

from pathlib import Path

from matplotlib.figure import Figure

from songbox.analysis.acoustic import numbers, summary
from songbox.analysis.acoustic.analysis import AcousticAnalysis
from songbox.analysis.acoustic.features import FeatureCourse
from songbox.analysis.report import experiment_plots, feature_plots
from songbox.analysis.report.page import report_style, write_page
from songbox.analysis.tables import DataTable

MAX_DRAWN_CLASSES, MAX_DRAWN_TARGETS = 30, 16


def write_acoustic_report(path: Path, analysis: AcousticAnalysis, bird: str) -> None:
    figures: dict[str, Figure | None] = {}
    data: dict[str, DataTable] = {}
    tables = {"features": summary.features_table(analysis.features)}

    def add(name: str, figure: Figure | None, table: DataTable) -> str:
        figures[name], data[name] = figure, table
        return name

    with report_style():
        targets = []
        for number, each in enumerate(analysis.learning, 1):
            tables[f"phases-{number}"] = summary.shifts_table(each)
            curves = {
                add(
                    f"learning-{number}-by-{curve.step.name.replace(' ', '-')}",
                    experiment_plots.learning_curve(each, curve),
                    numbers.curves_table([(each, curve)]),
                ): curve
                for curve in (each.curves if number > len(analysis.learning) - MAX_DRAWN_TARGETS else [])
            }
            targets.append((each, summary.describe_target(each), curves))
        for number, branch in enumerate(analysis.branches, 1):
            tables[f"branch-{number}"] = summary.branch_table(branch)
            add(f"branch-{number}", experiment_plots.branch_course(branch), numbers.branches_table([branch]))
        if found := analysis.development:
            add("durations", feature_plots.durations(found), numbers.durations_table(found))
            add("development", feature_plots.development(found), numbers.development_table(found))
        add("tempo", feature_plots.tempo(analysis.tempo), numbers.tempo_table(analysis.tempo))
        classes = {
            add(
                f"class-{number}", feature_plots.features(own), numbers.features_table(own)
            ): summary.class_name(label)
            for number, (label, own) in enumerate(_commonest_classes(analysis.features).items(), 1)
        }
        write_page(
            path,
            Path(__file__).with_suffix(".html"),
            title=f"Song of {bird}",
            headline=summary.headline(analysis),
            notes=analysis.notes,
            figures=figures,
            tables=tables,
            data=data,
            targets=targets,
            branches=analysis.branches,
            classes=classes,
        )


def _commonest_classes(courses: list[FeatureCourse]) -> dict[str, list[FeatureCourse]]:
    by_label: dict[str, list[FeatureCourse]] = {}
    for course in courses:
        by_label.setdefault(course.label, []).append(course)
    commonest = sorted(by_label, key=lambda label: -by_label[label][0].moments.measured[0])
    return {label: by_label[label] for label in sorted(commonest[:MAX_DRAWN_CLASSES])}
