"""Reads a neural recording's sync pulses, from a list of their times or from its sync channel."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.acoustics.pulses import NO_EDGES, EdgeFinder, pulse_onsets
from songbox.analysis.align.matching import Times
from songbox.analysis.neural_files import SECONDS_COLUMNS, UNITLESS_COLUMNS, read_npy
from songbox.errors import SongboxError
from songbox.recordings.audio import read_as_recorded, read_header
from songbox.recordings.formats.named_columns import has_columns, read_columns
from songbox.recordings.notices import file_errors

AUDIO_SUFFIXES = (".wav", ".flac", ".w64", ".rf64")
BINARY_SUFFIXES = (".bin", ".dat", ".raw", ".i16")
UNREAD_SUFFIXES = (".continuous", ".rhd", ".rhs", ".cbin", ".nwb", ".mat")
UNSIGNED_FILES = re.compile("analogin|board-(ADC|ANALOG-IN)")  # Intan's, in which 0 V can be 32768
DAQ_FILES = re.compile(r"\.(nidq|obx)\.|NI-DAQmx")  # of SpikeGLX and Open Ephys
SAMPLE_COLUMNS = ("sample", "samples", "sample_number", "sample_numbers", "onset_sample")
TIME_COLUMNS = (
    *(*SECONDS_COLUMNS, "onset_s", "pulse_s", "pulse_time_s", *SAMPLE_COLUMNS),
    *("time_ms", *UNITLESS_COLUMNS, "onset", "pulse_time"),
)
STATE_FILES = ("states.npy", "channel_states.npy")  # of Open Ephys from 0.6, and before it
EVENT_FILES = ("sample_numbers.npy", "timestamps.npy")
MAX_PULSES = 5_000_000
BLOCK_SAMPLES = 1 << 16
READ_BYTES = 1 << 22

log = logging.getLogger(__name__)


class NeuralFileOptions(NamedTuple):
    """What a file does not say of itself. The fields are the command's options."""

    rate: float | None = None
    channels: int | None = None
    channel: int | None = None
    bit: int | None = None
    zero: float | None = None


class NeuralPulses(NamedTuple):
    """`onsets` has the pulses' times in seconds, or two such lists if either edge may be a pulse's start.

    `span` is the time that the recording is known to cover, and `rate` is what its values were divided by.
    `sample_rate` is the recording's, which a list of seconds or milliseconds does not give.
    """

    onsets: list[Times]
    span: tuple[float, float]
    rate: float | None
    sample_rate: float | None


def read_neural_pulses(path: Path, layout: NeuralFileOptions) -> NeuralPulses:
    suffix, duration_s = path.suffix.lower(), None
    if suffix in UNREAD_SUFFIXES:
        raise SongboxError(
            f"{path}: songbox does not read {suffix} files; save the pulses' times as a list, or their "
            "channel as a WAV or a flat binary file"
        )
    if DAQ_FILES.search(str(path)):
        log.warning(
            "%s: is on the clock of a DAQ, and a Neuropixels probe has a clock of its own; spikes from a "
            "probe will be shifted unless their times are converted to the DAQ's clock, as TPrime does",
            path,
        )
    if suffix in AUDIO_SUFFIXES or suffix in BINARY_SUFFIXES or layout.channels:
        rate, blocks = _audio(path, layout) if suffix in AUDIO_SUFFIXES else _binary(path, layout)
        finder, edges, count = EdgeFinder(), [NO_EDGES], 0
        for block in blocks:
            edges.append(finder.add(block))
            _check_count(path, (count := count + len(edges[-1])) // 2)
        onsets, duration_s = pulse_onsets(np.concatenate(edges)), finder.end / rate
        unit: float | None = rate
    else:
        values, unit = read_times(path, layout.rate)
        _check_count(path, len(values))
        onsets = _listed_onsets(path, values, layout)
    zero = layout.zero or 0
    onsets = [(each - zero) / (unit or 1) for each in onsets]
    start_s = -zero / (unit or 1)
    if duration_s is not None:
        return NeuralPulses(onsets, (start_s, start_s + duration_s), unit, unit)
    span = (onsets[0][0], onsets[0][-1]) if len(onsets[0]) else (0, 0)
    return NeuralPulses(onsets, span, unit, layout.rate)


def read_times(path: Path, rate: float | None) -> tuple[Times, float | None]:
    """The numbers of a .npy file, a plain list or a table, and their rate, which is None for seconds."""
    if path.suffix.lower() == ".npy":
        array = read_npy(path)
        if not np.isfinite(array).all():
            raise SongboxError(f"{path}: has values that are not numbers")
        if array.dtype.kind != "f" and not rate:
            raise SongboxError(f"{path}: holds whole numbers, which must be samples; give their --rate")
        return array.astype(np.float64), rate
    name = time_column(path)
    (values,) = read_columns(path, [name or "time_s"]).numbers.values()
    return values, column_rate(path, name or "", rate)


def time_column(path: Path) -> str | None:
    return next((name for name in TIME_COLUMNS if has_columns(path, [name])), None)


def column_rate(path: Path, name: str, rate: float | None) -> float | None:
    """A column whose name gives its unit keeps that unit."""
    if name.endswith("_ms"):
        return 1000
    if name in SAMPLE_COLUMNS and not rate:
        raise SongboxError(f"{path}: the column `{name}` holds samples; give their --rate")
    return None if name in SECONDS_COLUMNS or name.endswith("_s") else rate


def names_unit(name: str) -> bool:
    return name in (*SECONDS_COLUMNS, *SAMPLE_COLUMNS) or name.endswith(("_s", "_ms"))


def _check_count(path: Path, pulses: int) -> None:
    if pulses > MAX_PULSES:
        raise SongboxError(f"{path}: has over {MAX_PULSES:,} pulses; check that these are the sync pulses")


def _listed_onsets(path: Path, values: Times, layout: NeuralFileOptions) -> list[Times]:
    states_path = next(filter(Path.exists, (path.with_name(name) for name in STATE_FILES)), None)
    if states_path and path.name in EVENT_FILES:
        return _open_ephys_onsets(path, values, read_npy(states_path), layout)
    _check_order(path, values)
    if len(values := np.unique(values)) < 3:
        return [values]
    # A list of both edges has the pulses' width as every second interval.
    intervals = np.diff(values)
    is_width = np.abs(intervals / np.quantile(intervals, 0.25) - 1) < 0.1
    if is_width.mean() > 0.4 and (is_width[1:] & is_width[:-1]).mean() < 0.02:
        return [values[:-1][is_width]]
    return [values]


def _check_order(path: Path, values: Times) -> None:
    if len(falls := np.flatnonzero(np.diff(values) < 0)):
        earlier, later = values[falls[0] : falls[0] + 2]
        raise SongboxError(
            f"{path}: the times go back from {earlier:.10g} to {later:.10g}; give the pulses of one line and "
            "one recording, in order"
        )


def _open_ephys_onsets(
    path: Path, values: Times, states: NDArray[Any], layout: NeuralFileOptions
) -> list[Times]:
    """A state is the number of a line, with a minus for a falling edge."""
    if len(states) != len(values):
        raise SongboxError(f"{path}: has {len(values)} events, but the states beside it have {len(states)}")
    lines = np.unique(np.abs(states)).tolist()
    if (line := layout.channel or (lines[0] if len(lines) == 1 else None)) not in lines and lines:
        raise SongboxError(f"{path}: has events of the lines {lines}; choose the sync line with --channel")
    edges = np.column_stack([values, np.sign(states)])[np.abs(states) == line]
    _check_order(path, edges[:, 0])
    return [_in_continuous_file(path, np.unique(each), layout.zero) for each in pulse_onsets(edges)]


def _in_continuous_file(path: Path, onsets: Times, zero: float | None) -> Times:
    """Open Ephys counts events from the start of acquisition, and a sorter counts the samples of a file."""
    folders = path.absolute().parents
    if len(folders) < 4 or folders[2].name != "events":
        return onsets
    beside = folders[3] / "continuous" / folders[1].name / path.name
    if not (beside.exists() and len(numbers := read_npy(beside))) or (zero == 0 and numbers[0]):
        return onsets
    if numbers.dtype.kind == "f":
        if not numbers[0]:
            return onsets
        raise SongboxError(
            f"{path}: counts seconds from the start of acquisition. If your spike times count the samples of "
            "continuous.dat, as Kilosort's do, give sample_numbers.npy instead; or else give --zero 0"
        )
    if zero is None and numbers[0]:
        raise SongboxError(
            f"{path}: counts from the start of acquisition, but continuous.dat starts at {numbers[0]}. "
            f"Give --zero {numbers[0]} if your spike times count the samples of that file, as Kilosort's do, "
            "or else --zero 0"
        )
    # Samples that the file lacks become a gap like any other.
    places = np.searchsorted(numbers, onsets.astype(numbers.dtype)).clip(max=len(numbers) - 1)
    return np.asarray(numbers[0] + places[numbers[places] == onsets], np.float64)


def _audio(path: Path, layout: NeuralFileOptions) -> tuple[float, Iterator[NDArray[np.float32]]]:
    header = read_header(path)
    if layout.bit is not None:
        raise SongboxError(f"{path}: --bit applies only to a flat binary file")
    channel = _choose_channel(path, layout, header.channels)
    return layout.rate or header.rate, read_as_recorded(path, BLOCK_SAMPLES, channel)


def _binary(path: Path, layout: NeuralFileOptions) -> tuple[float, Iterator[NDArray[np.float32]]]:
    with file_errors(path):
        size = path.stat().st_size
    if not (layout.channels and layout.rate):
        raise SongboxError(f"{path}: a flat binary file needs --channels and --rate")
    if size % (2 * layout.channels):
        log.warning("%s: does not hold a whole number of samples of %d channels", path, layout.channels)
    column = _choose_channel(path, layout, layout.channels) - 1
    return layout.rate, _binary_blocks(path, layout.channels, column, layout.bit)


def _choose_channel(path: Path, layout: NeuralFileOptions, channels: int) -> int:
    if (channel := layout.channel or (1 if channels == 1 else 0)) not in range(1, channels + 1):
        raise SongboxError(f"{path}: has channels 1 to {channels}; choose the sync channel with --channel")
    return channel


def _binary_blocks(path: Path, channels: int, column: int, bit: int | None) -> Iterator[NDArray[np.float32]]:
    kind = "<u2" if UNSIGNED_FILES.search(path.name) else "<i2"
    frames = np.empty((min(max(1, READ_BYTES // (2 * channels)), BLOCK_SAMPLES), channels), kind)
    parts: list[NDArray[np.float32]] = []
    with file_errors(path), path.open("rb") as file:
        while count := file.readinto(frames.data) // (2 * channels):
            samples = frames[:count, column]
            parts.append((samples if bit is None else samples >> bit & 1).astype(np.float32))
            if len(parts) * len(frames) >= BLOCK_SAMPLES:
                yield np.concatenate(parts)
                parts = []
    yield from parts
