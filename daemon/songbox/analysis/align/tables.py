"""Writes songbox's rows on the neural clock, and tables of neural times on songbox's."""

import csv
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from songbox.analysis.align.alignment import Alignment
from songbox.analysis.align.fitting import Flags
from songbox.analysis.align.matching import Times
from songbox.analysis.align.neural import column_rate, names_unit, read_times, time_column
from songbox.errors import SongboxError
from songbox.recordings.formats.named_columns import TextColumn, header_names, read_columns
from songbox.store.database.records import choose_birds, reading
from songbox.support.atomic import atomic_write
from songbox.support.spreadsheets import text_cell

BLOCK_ROWS = 50_000
MARGIN_S = 60.0  # a recording may reach this far beyond its pulses
OF_ANY_BIRD = "bird IN (SELECT value FROM json_each(:birds))"  # so that the index by bird is used


class StoredTable(NamedTuple):
    """`header` is the written one, whose columns are copied, but for the times. The next two are SQL."""

    header: tuple[str, ...]
    condition: str
    is_exact: str
    is_played: bool


STORED_TABLES = {
    "presentations": StoredTable(
        ("stimulus", "onset_s", "offset_s", "outcome", "playlist"), "1", "exact", True
    ),
    "syllables": StoredTable(
        ("onset_s", "offset_s", "label", "masked", "trial"),
        f"{OF_ANY_BIRD} AND NOT wrong_bird",
        "1",
        False,
    ),
}


class RowCounts(NamedTuple):
    """How many of a table's rows were mapped, and why the others were not."""

    mapped: int
    near_gaps: int
    beyond_pulses: int
    inexact: int = 0

    @classmethod
    def of(cls, is_mapped: Flags, is_beyond: Flags) -> "RowCounts":
        kinds = is_mapped, ~is_mapped & ~is_beyond, ~is_mapped & is_beyond
        return cls(*(int(np.count_nonzero(kind)) for kind in kinds))


class NeuralTable(NamedTuple):
    """`times` has each column of times with its rate, or with None if it is in seconds."""

    header: list[str]
    times: dict[str, tuple[Times, float | None]]
    texts: dict[str, TextColumn]


def write_stored_table(alignment: Alignment, name: str, out: Path) -> RowCounts:
    """A row is written only if it lies whole in one unbroken stretch of both recordings."""
    table, pulses = STORED_TABLES[name], alignment.map_for(STORED_TABLES[name].is_played)
    copied = [column for column in table.header if column not in ("onset_s", "offset_s")]
    # Rows near the recording's ends are read too, so that they are counted.
    first, last = pulses.times.min(), pulses.times.max()
    since = first - (pulses.clocks.neural[0] - alignment.neural_span[0]) - MARGIN_S
    until = last + (alignment.neural_span[1] - pulses.clocks.neural[-1]) + MARGIN_S
    with reading(alignment.database) as database:
        birds = json.dumps(choose_birds(database, alignment.database, None))
        found = database.execute(
            f"SELECT run, onset_sample, offset_sample, onset_time, offset_time, {', '.join(copied)}, "
            f"{table.is_exact} FROM {name} "
            f"WHERE onset_time BETWEEN :since AND :until AND box = :box AND {table.condition}",
            {"box": alignment.box, "birds": birds, "since": since, "until": until},
        ).fetchall()
    rows = [row for row in found if row[-1] or not alignment.only_exact]
    runs = np.array([row[0] for row in rows], str)
    samples, times = np.hsplit(np.array([row[1:5] for row in rows], np.float64).reshape(-1, 4), 2)
    neural, is_mapped = np.zeros_like(samples), np.zeros(len(rows), bool)
    for run in np.unique(runs):
        own = runs == run
        neural[own], stretches = pulses.to_neural(run, samples[own], times[own])
        is_mapped[own] = (stretches[:, 0] >= 0) & (stretches[:, 0] == stretches[:, 1])
    places = np.flatnonzero(is_mapped)[np.argsort(neural[is_mapped, 0], kind="stable")]
    columns: dict[str, Iterable[Any]] = {
        column: [text_cell(cell) if isinstance(cell := rows[place][at], str) else cell for place in places]
        for at, column in enumerate(copied, 5)
    }
    columns |= {"onset_s": _cells(neural[places, 0], ".6f"), "offset_s": _cells(neural[places, 1], ".6f")}
    _write(out, table.header, [[columns[column] for column in table.header]])
    counts = RowCounts.of(is_mapped, (times[:, 0] < first) | (times[:, 1] > last))
    return counts._replace(inexact=len(found) - len(rows))


def read_neural_table(path: Path, alignment: Alignment) -> NeuralTable:
    if path.suffix.lower() == ".npy" or not (main := time_column(path)):
        values, _ = read_times(path, alignment.neural_rate)
        rate = _rate_of(path, "", values, alignment)
        name = "sample" if rate else "time_s"
        return NeuralTable([name], {name: (values, rate)}, {})
    header = [name for name in header_names(path, [main]) if name]
    timed = [name for name in header if name in (main, "onset_s", "offset_s")]
    others = [name for name in header if name not in timed]
    numbers, texts = read_columns(path, timed, others, optional=set(header) - {main})
    times = {name: (values, _rate_of(path, name, values, alignment)) for name, values in numbers.items()}
    return NeuralTable(header, times, texts)


def _rate_of(path: Path, name: str, values: Times, alignment: Alignment) -> float | None:
    """Without a unit, whole numbers are samples and others are seconds, if that fits the recording."""
    if names_unit(name):
        return column_rate(path, name, alignment.neural_rate)
    rate = alignment.neural_rate if (values == np.rint(values)).all() else None
    if values.max(initial=0) / (rate or 1) > 2 * alignment.neural_span[1] + MARGIN_S:
        raise SongboxError(
            f"{path}: has no unit, and its times go far beyond the recording if they are "
            f"{'samples' if rate else 'seconds'}; name their column time_s, time_ms or sample"
        )
    return rate


def write_neural_table(alignment: Alignment, table: NeuralTable, source: Path, out: Path) -> RowCounts:
    """Every row is kept, with songbox's run, sample and Unix time added where its time can be mapped."""
    pulses = alignment.map_for(played=False)
    seconds = {name: values / (rate or 1) for name, (values, rate) in table.times.items()}
    is_beyond = np.zeros(len(next(iter(seconds.values()))), bool)
    is_mapped = ~is_beyond
    for each in seconds.values():
        is_mapped &= (pulses.clocks.intervals(pulses.clocks.neural, each) >= 0) | np.isnan(each)
        is_beyond |= (each < pulses.clocks.neural[0]) | (each >= pulses.clocks.neural[-1])
    counts = RowCounts.of(is_mapped, is_beyond)
    if counts.beyond_pulses and not counts.mapped:
        raise SongboxError(
            f"{source}: none of its times lies among the pulses, from {pulses.clocks.neural[0]:.3f} to "
            f"{pulses.clocks.neural[-1]:.3f} s; check that they are on the same clock, and their unit"
        )
    prefixes = [f"songbox_{name.removesuffix('_s')}" if len(seconds) > 1 else "songbox" for name in seconds]
    added = [f"{prefix}_{field}" for prefix in prefixes for field in ("run", "sample", "time")]
    texts = {name: np.array(list(map(text_cell, each.values)), object) for name, each in table.texts.items()}

    def blocks() -> Iterator[list[Iterable[Any]]]:
        for start in range(0, sum(counts), BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            columns: list[Iterable[Any]] = [
                texts[name][table.texts[name].codes[part]]
                if name in texts
                else _cells(table.times[name][0][part], ".15g")
                for name in table.header
            ]
            for each in seconds.values():
                runs, samples, times = pulses.to_songbox(each[part])
                columns += [runs.tolist(), _cells(samples, ".2f"), _cells(times, ".6f")]
            yield columns

    _write(out, [*table.header, *added], blocks())
    return counts


def _cells(numbers: Times, form: str) -> list[str]:
    return ["" if math.isnan(number) else format(number, form) for number in numbers.tolist()]


def _write(path: Path, header: Sequence[str], blocks: Iterable[list[Iterable[Any]]]) -> None:
    with atomic_write(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        for columns in blocks:
            writer.writerows(zip(*columns, strict=True))
