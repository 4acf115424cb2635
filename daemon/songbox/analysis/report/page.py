"""Puts a report's figures, tables and text into the frame of page.html, which each template extends."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from songbox.analysis.report.style import STYLE
from songbox.analysis.tables import DataTable, TextTable
from songbox.support.atomic import atomic_write

MIN_PIXELS_PER_INCH = 72  # Text of 11 points stays 11 px high, and on a narrow screen a figure scrolls.


@contextmanager
def report_style() -> Iterator[None]:
    """Make the figures and call `write_page` inside this."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the browser finds the letters that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def write_page(
    path: Path,
    template: Path,
    *,
    title: str,
    headline: Sequence[str],
    notes: Sequence[str],
    figures: Mapping[str, Figure | None],
    tables: Mapping[str, TextTable],
    data: Mapping[str, DataTable] | None = None,
    **values: object,
) -> None:
    """The template places each figure and table by its name. `data` has the figures' numbers, by name too."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template(template.name).render(
        title=title,
        headline=headline,
        notes=notes,
        images={name: _image(figure) for name, figure in figures.items() if figure},
        tables=tables,
        csv_files={
            name: data_url("text/csv", table.as_csv().encode()) for name, table in (data or {}).items()
        },
        **values,
    )
    with atomic_write(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _image(figure: Figure) -> dict[str, object]:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    min_width_px = round(figure.get_figwidth() * MIN_PIXELS_PER_INCH)
    return {"source": data_url("image/svg+xml", svg.getvalue()), "min_width_px": min_width_px}


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
