"""The kinds of array that the acoustic analyses pass around, and ways of grouping their rows."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]
Flags = NDArray[np.bool_]
Value = TypeVar("Value")


def encode(cells: Iterable[Value]) -> tuple[list[Value], Integers]:
    """The different values in the order in which they first come, and each cell's place among them."""
    places: dict[Value, int] = {}
    codes = np.fromiter((places.setdefault(cell, len(places)) for cell in cells), np.intp)
    return list(places), codes


def run_starts(values: NDArray[Any]) -> Integers:
    """The place at which each run of equal values begins."""
    return np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])


def encode_rows(*columns: NDArray[Any]) -> tuple[list[tuple[Any, ...]], Integers]:
    """`encode` for the rows of columns that seldom change."""
    starts = np.unique(np.concatenate(list(map(run_starts, columns))))
    rows, codes = encode(zip(*(column[starts] for column in columns), strict=True))
    return rows, np.repeat(codes, np.diff(starts, append=len(columns[0])))
