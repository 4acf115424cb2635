"""Draws the automaton."""

from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from songbox.analysis.grammar import Analysis
from songbox.analysis.layout import lay_out
from songbox.analysis.report.style import BLUE, GREY

MAX_WIDTH = 14.0  # This many inches fit the page at the smallest scale.
_ARCH = [Path.MOVETO, *[Path.LINETO, Path.CURVE3, Path.CURVE3] * 2, Path.LINETO]


def syntax_diagram(analysis: Analysis) -> Figure | None:
    if not (layout := lay_out(analysis.automaton, analysis.labels)):
        return None
    # A page has more room downward. A diagram that is too wide either way stays a row, and scrolls.
    upright = lay_out(analysis.automaton, analysis.labels, upright=True)
    if upright and upright.right - upright.left <= MAX_WIDTH < layout.right - layout.left:
        layout = upright
    figure = Figure((layout.right - layout.left, layout.top - layout.bottom))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    axes.set(xlim=(layout.left, layout.right), ylim=(layout.bottom, layout.top))
    for node in layout.nodes:
        corner = (node.left + 0.1, node.bottom + 0.1)
        size = (node.width - 0.2, node.height - 0.2)
        fill, line = ("#e3eff8", BLUE) if node.is_chunk else ("white", GREY)
        axes.add_patch(FancyBboxPatch(corner, *size, boxstyle="round,pad=0.1", fc=fill, ec=line, lw=1.5))
        font = {"size": 15, "weight": "bold"} if node.is_chunk else {"size": 12, "color": GREY}
        middle = (node.left + node.width / 2, node.bottom + node.height / 2)
        axes.text(*middle, node.name, font, ha="center", va="center_baseline")
    for arrow in layout.arrows:
        path, width = Path(arrow.points, _ARCH[: len(arrow.points)]), 0.7 + 2.3 * arrow.probability
        axes.add_patch(
            FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=13, lw=width, color="#444")
        )
        box = {"fc": "white", "ec": "none", "pad": 1}
        axes.text(*arrow.text_at, arrow.text, ha="center", va="center", bbox=box)
    return figure
