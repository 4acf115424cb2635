"""Writes an analysis as one HTML file that needs nothing else. `page` and `style` serve every report."""

from songbox.analysis.report.grammar import write_report

__all__ = ["write_report"]
