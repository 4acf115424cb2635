"""The colours, sizes and layout that the figures of every report share."""

import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, RED, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
COLOURS = (BLUE, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's suit colour-blind eyes.
MARKERS = "os^Dv*"  # These tell the lines apart when printed in grey.
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A label may hold a dollar sign.
    "svg.fonttype": "none",
    "svg.hashsalt": "songbox",
    "date.converter": "concise",
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans", "Arial", "Helvetica"],
    "axes.formatter.useoffset": False,
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}
WIDTH = 11.0


def panel_grid(count: int) -> tuple[Figure, list[Axes]]:
    """A figure with this many small panels, three to a row."""
    columns = min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure((WIDTH * max(columns, 1.3) / 3, 2.6 * rows))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
