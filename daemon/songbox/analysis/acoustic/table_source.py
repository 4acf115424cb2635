"""Reads a table that `songbox measure` or `songbox export` wrote."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.measures import Measures
from songbox.analysis.acoustic import targets
from songbox.analysis.acoustic.arrays import Flags, encode, encode_rows
from songbox.analysis.acoustic.sources import MeasuredSong
from songbox.analysis.acoustic.syllables import SyllableRows, group_bouts
from songbox.analysis.sources import check_size, pick_bird
from songbox.errors import SongboxError
from songbox.recordings.formats.named_columns import Columns, has_columns, read_columns
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox.store.database.schema import MAX_TIME

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
RENDITION_COLUMNS = ("target", "onset_time", "pitch_hz")
EXPORT_COLUMNS = ("onset_sample", "offset_sample", "onset_time")
MEASURE_COLUMNS = ("onset_s", "offset_s", "duration_ms")


def is_measure_table(path: Path) -> bool:
    """Whether the file has more than labels, or has the daemon's times."""
    kinds = RENDITION_COLUMNS, EXPORT_COLUMNS, MEASURE_COLUMNS
    return (
        path.suffix.lower() in TABLE_SUFFIXES and path.is_file() and any(has_columns(path, k) for k in kinds)
    )


def from_table(path: Path, bird: str | None, since: float, until: float) -> MeasuredSong:
    is_renditions, is_export = has_columns(path, RENDITION_COLUMNS), has_columns(path, EXPORT_COLUMNS)
    if has_columns(path, ("labels", "masked_places")):
        raise SongboxError(f"{path}: holds bouts; export with `--what syllables` instead")
    if is_renditions:
        numbers, texts, required = [*targets.NUMBERS], [*targets.TEXTS], {"onset_time", "target"}
    else:
        edges = (EXPORT_COLUMNS if is_export else MEASURE_COLUMNS)[:2]
        numbers, required = [*edges, "onset_time", "masked", *Measures._fields], set(edges)
        stream = ("run", "box", "model") if is_export else ("recording",)
        texts = ["label", "trial", *stream]
    numbers, texts = [*numbers, "wrong_bird"], [*texts, "bird"]
    table = read_columns(path, numbers, texts, {*numbers, *texts} - required)
    size = len(table.numbers[numbers[0]])
    bird, is_own = _choose_bird(path, table, bird, size)
    is_wrong = is_own & (table.numbers.get("wrong_bird", 0) == 1)
    notes = [f"{is_wrong.sum():,} rows are left out, as they sounded like another bird."] * bool(
        is_wrong.any()
    )
    times = table.numbers.get("onset_time", np.full(size, np.nan))
    _check_times(path, times[is_own], math.isfinite(since) or math.isfinite(until))
    used = is_own & ~is_wrong
    if is_renditions:
        used &= (times >= since) & (times < until)
    columns: dict[str, NDArray[Any]] = {
        name: table.numbers[name][used] if name in table.numbers else np.full(used.sum(), np.nan)
        for name in numbers
    }
    for name in texts:
        values, codes = table.texts.get(name) or ([""], np.zeros(size, np.int32))
        columns[name] = np.array(values, object)[codes[used]]
    if is_renditions:
        _check_complete(path, columns)
        return MeasuredSong(bird, None, targets.split_targets(columns, None), notes=notes)

    check_size(path, int((~((times < since) | (times >= until)) & used).sum()))
    onsets, offsets = (columns[name] / (SAMPLE_RATE if is_export else 1) for name in edges)
    if len(backward := columns[edges[0]][offsets <= onsets]):
        raise SongboxError(f"{path}: the row with {edges[0]} {backward[0]:.10g} does not end after it begins")
    masked = columns["masked"] == 1 if is_export else np.isnan(columns["duration_ms"])
    rows = SyllableRows(
        *encode(label or UNKNOWN for label in columns["label"]),
        encode_rows(*(columns[name] for name in stream))[1],
        onsets,
        offsets,
        columns["onset_time"],
        masked,
        columns["trial"] == "catch",
        {name: columns[name] for name in Measures._fields},
    )
    return MeasuredSong(bird, group_bouts(rows, since, until), notes=notes)


def _choose_bird(path: Path, table: Columns, bird: str | None, size: int) -> tuple[str | None, Flags]:
    birds = table.texts.get("bird")
    if not birds or not size:
        if bird is not None and size:
            raise SongboxError(f"{path}: has no column `bird`, so there is no bird to choose")
        return None, np.ones(size, bool)
    bird = pick_bird(path, bird, birds.values)
    return bird, birds.codes == birds.values.index(bird)


def _check_times(path: Path, times: NDArray[np.float64], is_ranged: bool) -> None:
    if is_ranged and np.isnan(times).any():
        raise SongboxError(f"{path}: some rows have no onset_time, so no time range applies")
    known = times[np.isfinite(times)]
    if len(impossible := known[(known < 1e8) | (known > MAX_TIME)]):
        raise SongboxError(f"{path}: onset_time is {impossible[0]:.10g}; it must be in seconds since 1970")
    if len(known) > 10 and not (known % 1000).any():
        raise SongboxError(
            f"{path}: onset_time has been rounded, as a spreadsheet does with 1.8E+09; use the original table"
        )


def _check_complete(path: Path, columns: dict[str, NDArray[Any]]) -> None:
    """The triggers alone, or the escapes alone, follow the threshold whatever the bird does."""
    is_judged = np.isfinite(columns["pitch_above_hz"]) | np.isfinite(columns["pitch_below_hz"])
    if not all(columns["outcome"]) or (is_judged.any() and "escape" not in columns["outcome"]):
        raise SongboxError(
            f"{path}: has only the triggers or only the escapes, which are one side of the threshold; "
            "export with `--what renditions` instead"
        )
