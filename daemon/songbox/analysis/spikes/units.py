"""Read sorted spikes from a table, from Kilosort's or Phy's folder, or from an NWB file."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.analysis.neural_files import SECONDS_COLUMNS, UNITLESS_COLUMNS, read_npy
from songbox.errors import SongboxError
from songbox.grammar.contexts import Floats
from songbox.recordings.formats.named_columns import read_columns
from songbox.recordings.formats.rows import NUMBER, parse_label
from songbox.recordings.notices import file_errors

MAX_UNITS = 20_000
_ALIASES = {
    "unit": ("unit_name", "unit_id", "cluster_id", "cluster", "spike_clusters", "neuron", "cell"),
    "time_s": (*SECONDS_COLUMNS, *UNITLESS_COLUMNS),
}
_PLACES = ("channel", "electrode", "tetrode", "shank", "probe", "site", "session")
_PHY_FILES = ("params.py", "spike_times.npy", "spike_clusters.npy")
# Phy saves its curation in the first. Its earlier versions and other programs write the others.
_GROUP_FILES = ("cluster_group.tsv", "cluster_groups.csv", "cluster_info.tsv", "cluster_KSLabel.tsv")
_GROUP_ALIASES = {"cluster_id": ("id",), "group": ("kslabel",)}
_NWB_GROUP_COLUMNS = ("quality", "group", "KSLabel")
_SAMPLE_RATE = re.compile(
    rf"^sample_rate\s*=\s*(?:(?:np\.)?float\d*\()?({NUMBER.pattern})\)?\s*(?:#.*)?$", re.M
)
_MAX_PARAMS_BYTES = 1_000_000


class Unit(NamedTuple):
    name: str
    times_s: Floats
    """In ascending order."""
    group: str | None = None
    """The sorter's or the curator's verdict, such as `good` or `mua`."""
    recorded_s: Floats | None = None
    """A row for the start and the end of each stretch that was recorded, if the file says."""


def read_units(path: Path) -> tuple[list[Unit], int]:
    """Returns the units in the order of their names, and how many were left out as noise."""
    if path.is_dir() or path.name in _PHY_FILES:
        units = _read_phy(path if path.is_dir() else path.parent)
    elif path.suffix.lower() == ".nwb":
        units = _read_nwb(path)
    else:
        units = _read_table(path)
    kept = [unit for unit in units if unit.group != "noise"]
    if not any(len(unit.times_s) for unit in kept):
        raise SongboxError(f"{path}: holds no spikes{' except noise' * (len(kept) < len(units))}")
    return sorted(kept, key=lambda unit: _natural_order(unit.name)), len(units) - len(kept)


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Unit 2 comes before unit 10."""
    return [(len(part) * part.isdigit(), part) for part in re.split(r"(\d+)", name)]


def _by_unit(path: Path, codes: NDArray[Any], times_s: Floats) -> Iterator[tuple[int, Floats]]:
    # numpy's stable sort of 16-bit numbers is a radix sort, and several times faster.
    is_small = len(codes) and codes.min() >= 0 and codes.max() < 2**16
    order = np.argsort(codes.astype(np.uint16) if is_small else codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order])) + 1
    if len(starts) >= MAX_UNITS:
        raise SongboxError(f"{path}: names {len(starts) + 1:,} units, and {MAX_UNITS:,} is the most")
    for places in np.split(order, starts) if len(order) else ():
        yield int(codes[places[0]]), np.sort(times_s[places])


def _read_table(path: Path) -> list[Unit]:
    numbers, texts = read_columns(path, ["time_s"], ["unit", *_PLACES], _PLACES, aliases=_ALIASES)
    names, codes = texts.pop("unit")
    # Some sorters number the units of each channel from 1.
    for column, (_, places) in texts.items():
        place_of = np.zeros(len(names), np.int32)
        place_of[codes] = places
        if (differs := place_of[codes] != places).any():
            raise SongboxError(
                f"{path}: unit {names[codes[differs.argmax()]]} has more than one {column}. If these are "
                f"different neurons, give each its own name; if not, delete the column `{column}`"
            )
    return [Unit(names[code], times) for code, times in _by_unit(path, codes, numbers["time_s"])]


def _read_phy(folder: Path) -> list[Unit]:
    if not (folder / "spike_times.npy").exists():
        raise SongboxError(f"{folder}: has no spike_times.npy; give the folder that Kilosort or Phy wrote")
    samples = _read_integers(folder / "spike_times.npy")
    # Phy writes its merges and splits to the first file. Before any curation, there may be only the second.
    clusters_path = folder / "spike_clusters.npy"
    if not clusters_path.exists() and (folder / "spike_templates.npy").exists():
        clusters_path = folder / "spike_templates.npy"
    if len(clusters := _read_integers(clusters_path)) != len(samples):
        raise SongboxError(
            f"{clusters_path}: has {len(clusters):,} spikes, but spike_times.npy has {len(samples):,}"
        )
    times_s, groups = samples / _read_sample_rate(folder / "params.py"), _read_groups(folder)
    return [Unit(str(code), own, groups.get(code)) for code, own in _by_unit(folder, clusters, times_s)]


def _read_integers(path: Path) -> NDArray[np.int64]:
    array = read_npy(path)
    if array.dtype.kind == "f" and not (array % 1 == 0).all():
        raise SongboxError(f"{path}: must hold one whole number for each spike, as Kilosort writes it")
    return np.array(array, np.int64)


def _read_sample_rate(path: Path) -> float:
    """The file is Python, but it is never run."""
    with file_errors(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        found = _SAMPLE_RATE.findall(file.read(_MAX_PARAMS_BYTES))
    if not found or "," in found[-1] or not 1000 <= float(found[-1]) < math.inf:
        raise SongboxError(
            f"{path}: needs a line with the sample rate in hertz, like `sample_rate = 30000.0`"
        )
    return float(found[-1])


def _read_groups(folder: Path) -> dict[int, str]:
    if not (path := next((folder / name for name in _GROUP_FILES if (folder / name).exists()), None)):
        return {}
    numbers, texts = read_columns(path, ["cluster_id"], ["group"], (), ["group"], _GROUP_ALIASES)
    rows = zip(numbers["cluster_id"].tolist(), texts["group"].cells(), strict=True)
    return {int(cluster): group.lower() for cluster, group in rows if group}


def _read_nwb(path: Path) -> list[Unit]:
    try:
        from pynwb import NWBHDF5IO
    except ImportError as error:
        raise SongboxError(
            f"{path}: reading NWB needs pynwb; install songbox with its `nwb` extra"
        ) from error
    with file_errors(path):
        path.open("rb").close()
    try:
        with NWBHDF5IO(path, "r") as file:
            table = file.read().units
            if table is None or "spike_times" not in table.colnames:
                raise SongboxError(f"{path}: has no table of units with spike times")
            return _nwb_units(path, table)
    except SongboxError:
        raise
    except Exception as error:  # h5py, hdmf and pynwb each have errors of their own.
        raise SongboxError(f"{path}: cannot be read as an NWB file ({str(error)[:200]})") from error


def _nwb_units(path: Path, table: Any) -> list[Unit]:
    def texts(column: Any) -> list[str]:
        cells = (cell.decode() if isinstance(cell, bytes) else str(cell) for cell in column[:])
        return [parse_label(str(path), cell) for cell in cells]

    names = texts(table["unit_name"] if "unit_name" in table.colnames else table.id)
    if len(set(names)) < len(names):
        raise SongboxError(f"{path}: two units have the same name or id")
    column = next((name for name in _NWB_GROUP_COLUMNS if name in table.colnames), None)
    groups = [group.lower() for group in texts(table[column])] if column else [None] * len(names)
    units = []
    for row, (name, group) in enumerate(zip(names, groups, strict=True)):
        if not np.isfinite(times_s := np.sort(np.asarray(table["spike_times"][row], np.float64))).all():
            raise SongboxError(f"{path}: unit {name} has a spike time that is not a number")
        observed = table["obs_intervals"][row] if "obs_intervals" in table.colnames else ()
        units.append(Unit(name, times_s, group, _joined(observed) if len(observed) else None))
    return units


def _joined(intervals: Any) -> Floats:
    """Sorts intervals, and joins those that touch."""
    joined: list[list[float]] = []
    for start_s, end_s in sorted(np.asarray(intervals, np.float64).tolist()):
        if joined and start_s <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end_s)
        else:
            joined.append([start_s, end_s])
    return np.array(joined)
