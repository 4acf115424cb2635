"""The analysis as one HTML file that needs nothing else."""

from songbox.analysis.report.page import write_report

__all__ = ["write_report"]
