"""Writes the grammar report."""

from pathlib import Path

from songbox.analysis import summary
from songbox.analysis.grammar import Analysis
from songbox.analysis.report import plots
from songbox.analysis.report.diagram import syntax_diagram
from songbox.analysis.report.page import report_style, write_page


def write_report(path: Path | str, analysis: Analysis, title: str) -> None:
    with report_style():
        write_page(
            Path(path),
            Path(__file__).with_suffix(".html"),
            title=f"Song grammar of {title}",
            headline=summary.headline(analysis),
            notes=analysis.notes,
            figures={
                "diagram": syntax_diagram(analysis),
                "branches": plots.branch_points(analysis),
                "hours": plots.over_the_day(analysis),
                "days": plots.over_the_days(analysis),
                "runs": plots.run_lengths(analysis),
                "thirds": plots.thirds(analysis),
                "models": plots.models(analysis),
                "course": plots.hour_by_hour(analysis),
            },
            tables=summary.tables(analysis) | {"tree": summary.tree_table(analysis)},
            analysis=analysis,
        )
