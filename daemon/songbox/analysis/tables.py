"""The two kinds of table that an analysis gives: one to be read, and one to be saved as CSV."""

import csv
import io
import math
from collections.abc import Sequence
from typing import NamedTuple

from songbox.support.spreadsheets import text_cell

Cell = str | int | float | None


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


class DataTable(NamedTuple):
    """The numbers behind a figure. A value that is not known is None or NaN."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def as_csv(self) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in (self.header, *self.rows))
        return text.getvalue()


def _cell(value: Cell) -> Cell:
    if isinstance(value, float):
        return f"{value:.7g}" if math.isfinite(value) else None
    return text_cell(value) if isinstance(value, str) else value
