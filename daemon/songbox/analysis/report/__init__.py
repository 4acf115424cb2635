"""Writes an analysis as one HTML file that needs nothing else."""

import base64
import io
import warnings
from pathlib import Path

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from songbox.analysis import summary
from songbox.analysis.grammar import Analysis
from songbox.analysis.report import plots
from songbox.analysis.report.diagram import syntax_diagram
from songbox.support.atomic import atomic_write

MIN_PIXELS_PER_INCH = 72  # Text of 11 points stays 11 px high, and on a narrow screen a figure scrolls.


def write_report(path: Path | str, analysis: Analysis, title: str) -> None:
    with matplotlib.style.context(["default", plots.STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the browser finds the letters that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawn = {
            "diagram": syntax_diagram(analysis),
            "branches": plots.branch_points(analysis),
            "hours": plots.over_the_day(analysis),
            "days": plots.over_the_days(analysis),
            "runs": plots.run_lengths(analysis),
            "thirds": plots.thirds(analysis),
            "models": plots.models(analysis),
            "course": plots.hour_by_hour(analysis),
        }
        images = {name: _image(figure) for name, figure in drawn.items() if figure}
    text = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(text, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True).render(
        title=title,
        analysis=analysis,
        headline=summary.headline(analysis),
        tables=summary.tables(analysis) | {"tree": summary.tree_table(analysis)},
        images=images,
    )
    with atomic_write(Path(path)) as partial:
        partial.write_text(page, encoding="utf-8")


def _image(figure: Figure) -> dict[str, object]:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    return {"source": source, "min_width_px": round(figure.get_figwidth() * MIN_PIXELS_PER_INCH)}
