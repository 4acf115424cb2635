"""Finds a neural recording's pulses among the stored ones, and maps times between the two clocks."""

import math
import sqlite3
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from songbox.acoustics.pulses import are_regular
from songbox.analysis.align.fitting import MAX_INTERVAL_S, ClockMap, fit_clocks
from songbox.analysis.align.matching import (
    MIN_PULSES,
    AmbiguousError,
    MatchedPulses,
    MismatchError,
    Places,
    Times,
    match_pulses,
)
from songbox.analysis.align.neural import NeuralFileOptions, NeuralPulses, read_neural_pulses
from songbox.errors import SongboxError
from songbox.events import Direction
from songbox.song import SAMPLE_RATE
from songbox.store.database.pulses import RunPulses, has_inexact_pulses, pulse_series, read_gaps, read_pulses
from songbox.store.database.records import database_path, reading
from songbox.support.times import format_time

MAX_ERROR_MS = 0.1
INEXACT_MS = 10  # how far off a sound may be that was placed by the computer's clock
PAIRING_TOLERANCE = 10  # times the error that is allowed
MAX_RATE_ERROR = 1e-3  # crystals are ten times better, so more than this is a wrong setting
STREAM_SPACING_S = 1000.0
SAME_ORIGIN_S = 1.0
JUDGED_PULSES = 25  # on each side of a match


class SongboxTimes(NamedTuple):
    """Where a time cannot be mapped, the run is empty and the numbers are NaN."""

    run: NDArray[np.str_]
    sample: Times
    time: Times


class _Searched(NamedTuple):
    """What a message needs to know of stored pulses that did not match."""

    box: str
    pulses: int
    first_time: float
    last_time: float
    latest_s: Times


class StoredPulses:
    """The pulses of one box and direction. `seconds` is their samples on one axis, without the wall clock.

    A stream is a count of samples from 0: a run, or a part of one if a reload gave the box another input.
    """

    def __init__(self, runs: Sequence[RunPulses]) -> None:
        self.samples = np.concatenate([each.samples for each in runs])
        self.times = np.concatenate([each.times for each in runs])
        run_starts = np.cumsum([0, *(len(each.samples) for each in runs[:-1])])
        self.starts = np.union1d(run_starts, np.flatnonzero(np.diff(self.samples) <= 0) + 1)
        self.runs = np.array([runs[n].run for n in np.searchsorted(run_starts, self.starts, "right") - 1])
        lengths_s = self.samples[np.append(self.starts[1:], 0) - 1] / SAMPLE_RATE + STREAM_SPACING_S
        self.zeros_s = np.cumsum(lengths_s) - lengths_s
        counts = np.diff(self.starts, append=len(self.samples))
        self.seconds = self.samples / SAMPLE_RATE + np.repeat(self.zeros_s, counts)

    def streams(self, places: Places) -> Places:
        return np.searchsorted(self.starts, places, "right") - 1


class PulseMap:
    """The map that one direction's pulses give. The arrays have a value for each pulse that it uses."""

    def __init__(self, stored: StoredPulses, places: Places, clocks: ClockMap, neural_count: int) -> None:
        self.clocks, self.neural_count = clocks, neural_count
        self.samples, self.times = stored.samples[places], stored.times[places]
        self._streams, self._zeros_s = stored.streams(places), stored.zeros_s
        self.runs = stored.runs[self._streams]

    def to_neural(self, run: str, samples: Times, times: Times | None) -> tuple[Times, Places]:
        """Also gives the stretch that each sample is in, or -1."""
        clocks, origins = self.clocks, self.times - self.samples / SAMPLE_RATE
        neural, stretches = np.full(samples.shape, np.nan), np.full(samples.shape, -1)
        streams = np.unique(self._streams[self.runs == run])
        if len(streams) > 1 and times is None:
            raise SongboxError(f"the box's samples began again from 0 in the run {run}; give the Unix times")
        for stream in streams:
            seconds = samples / SAMPLE_RATE + self._zeros_s[stream]
            before = clocks.intervals(clocks.own, seconds)
            is_mapped = (before >= 0) & (self._streams[before] == stream)
            if times is not None:  # The wall clock may have been set between the two pulses.
                origin = times - samples / SAMPLE_RATE
                away = np.minimum(np.abs(origin - origins[before]), np.abs(origin - origins[before + 1]))
                is_mapped &= away < SAME_ORIGIN_S
            neural = np.where(is_mapped, np.interp(seconds, clocks.own, clocks.neural), neural)
            stretches = np.where(is_mapped, clocks.stretches[before], stretches)
        return neural, stretches

    def to_songbox(self, neural: Times) -> SongboxTimes:
        before = self.clocks.intervals(self.clocks.neural, neural)
        samples, times = (
            np.where(before >= 0, np.interp(neural, self.clocks.neural, each), np.nan)
            for each in (self.samples, self.times)
        )
        return SongboxTimes(np.where(before >= 0, self.runs[before], ""), samples, times)


class Alignment(NamedTuple):
    """A box's clock beside a neural recording's. Neural times are in seconds."""

    database: Path
    box: str
    maps: dict[Direction, PulseMap]
    neural_span: tuple[float, float]
    neural_rate: float | None
    only_exact: bool

    def map_for(self, played: bool) -> PulseMap:
        """A card's output and input each have a delay, which pulses that go the same way share."""
        return self.maps.get("sent" if played else "received") or next(iter(self.maps.values()))

    def to_neural(
        self, run: str, samples: ArrayLike, times: ArrayLike | None = None, played: bool = False
    ) -> Times:
        """The neural times of a run's samples, with NaN for those that cannot be mapped.

        `times` are the samples' Unix times. `played` says that these are sounds from an output.
        """
        unix = None if times is None else np.asarray(times, np.float64)
        return self.map_for(played).to_neural(run, np.asarray(samples, np.float64), unix)[0]

    def to_songbox(self, neural_times: ArrayLike, played: bool = False) -> SongboxTimes:
        """The run, the sample and the Unix time of each neural time."""
        return self.map_for(played).to_songbox(np.asarray(neural_times, np.float64))


def align(
    source: str | PathLike[str],
    neural: str | PathLike[str],
    *,
    rate: float | None = None,
    channels: int | None = None,
    channel: int | None = None,
    bit: int | None = None,
    zero: float | None = None,
    box: str | None = None,
    since: float = -math.inf,
    until: float = math.inf,
    max_error_ms: float = MAX_ERROR_MS,
) -> Alignment:
    """Match the pulses that are stored for `source`, a config or a state folder, with those in `neural`."""
    path, neural_path = database_path(Path(source)), Path(neural)
    for name, value in {"rate": rate, "max-error-ms": max_error_ms}.items():
        if value is not None and not 0 < value < math.inf:
            raise SongboxError(f"--{name}: must be a number above 0, not {value}")
    if not math.isfinite(zero or 0):
        raise SongboxError(f"--zero: must be a number, not {zero}")
    with reading(path) as database:  # This comes first, as the neural file can take minutes to read.
        series = _choose_series(path, pulse_series(database), box)
    pulses = read_neural_pulses(neural_path, NeuralFileOptions(rate, channels, channel, bit, zero))
    found: dict[str, dict[Direction, PulseMap]] = {}
    searched: list[_Searched] = []
    only_exact = max_error_ms < INEXACT_MS
    try:
        _check_irregular(pulses.onsets[0], "it has")
        for (name, direction), runs in series.items():
            with reading(path) as database:
                own = [read_pulses(database, name, direction, run, since, until, only_exact) for run in runs]
            if not (own := [each for each in own if len(each.samples)]):
                continue
            stored = StoredPulses(own)
            searched.append(
                _Searched(
                    name, len(stored.times), stored.times[0], stored.times[-1], stored.seconds[-1000:].copy()
                )
            )
            if pulse_map := _search(path, name, stored, pulses, max_error_ms / 1000):
                found.setdefault(name, {})[direction] = pulse_map
        if not found:
            raise _no_match(path, len(pulses.onsets[0]), searched, only_exact)
    except MismatchError as error:
        raise SongboxError(f"{neural_path}: {error}") from error
    if len(found) > 1:
        raise SongboxError(f"{neural_path}: matches several boxes; choose with --box from {', '.join(found)}")
    return Alignment(path, *found.popitem(), pulses.span, pulses.sample_rate, only_exact)


def _choose_series(
    path: Path, series: dict[tuple[str, Direction], list[str]], box: str | None
) -> dict[tuple[str, Direction], list[str]]:
    if not series:
        raise SongboxError(
            f"{path}: has no sync pulses; a box needs `sync_output_channel` or `sync_input_channel`"
        )
    if not (chosen := {key: runs for key, runs in series.items() if box in (None, key[0])}):
        boxes = ", ".join(dict.fromkeys(repr(name) for name, _ in series))
        raise SongboxError(f"{path}: has no sync pulses of the box {box!r}, but only of {boxes}")
    return chosen


def _check_irregular(times: Times, who_has: str) -> None:
    if len(times) < MIN_PULSES:
        raise MismatchError(
            f"{who_has} {len(times)} pulses, and at least {MIN_PULSES} are needed; "
            "check the channel and the cable"
        )
    if are_regular(times):
        raise MismatchError(
            f"{who_has} regular pulses or barcodes, which would match at many shifts; "
            "the intervals must be random"
        )


def _search(
    path: Path, box: str, stored: StoredPulses, pulses: NeuralPulses, max_error_s: float
) -> PulseMap | None:
    for neural in pulses.onsets:
        try:
            pairs = match_pulses(stored.seconds, neural, PAIRING_TOLERANCE * max_error_s)
        except AmbiguousError as error:
            _check_stored(box, stored, error.own[0])
            first, second = (format_time(stored.times[place]) for place in error.own)
            raise MismatchError(
                f"{error}, as when a pulse generator repeats itself, so it matches both at {first} and at "
                f"{second}; choose the right time with --since and --until"
                if error.own[0] != error.own[1]
                else f"{error} in it, as when a pulse generator repeats itself"
            ) from error
        if pairs:
            _check_stored(box, stored, pairs.own[len(pairs.own) // 2])
            _check_scale(pairs, pulses.rate)
            with reading(path) as database:
                parts = _unbroken_parts(database, box, stored, pairs.own)
            clocks = fit_clocks(stored.seconds[pairs.own], neural[pairs.neural], parts, max_error_s)
            return PulseMap(stored, pairs.own[clocks.kept], clocks, len(neural))
    return None


def _check_stored(box: str, stored: StoredPulses, place: int) -> None:
    """A short neural recording has too few barcodes to show that they repeat."""
    near = stored.seconds[max(place - JUDGED_PULSES, 0) : place + JUDGED_PULSES]
    _check_irregular(near, f"cannot be matched, as box {box} has")


def _check_scale(pairs: MatchedPulses, rate: float | None) -> None:
    if abs(pairs.scale - 1) <= MAX_RATE_ERROR:
        return
    per_second = pairs.scale * (rate or 1)
    if abs(per_second - 1) <= MAX_RATE_ERROR:
        raise MismatchError(
            "its times are in seconds, and not in samples; leave out --rate, or name their column time_s"
        )
    about = f"{float(f'{per_second:.3g}'):.10g}"
    if rate:
        raise MismatchError(
            f"its pulses match only at a rate of about {about} Hz, and not at {rate:.10g}; "
            "give the right --rate. In a flat binary file, a wrong --channels has the same effect"
        )
    raise MismatchError(
        f"its times are not in seconds, as about {about} of them pass in a second; give their exact --rate, "
        "which is 1000 for milliseconds"
    )


def _unbroken_parts(database: sqlite3.Connection, box: str, stored: StoredPulses, places: Places) -> Places:
    """A number for each of these pulses, which changes at each gap. A gap's length is only an estimate."""
    streams, samples, times = stored.streams(places), stored.samples[places], stored.times[places]
    is_broken = np.diff(streams) != 0
    for stream in np.unique(streams):
        own = np.flatnonzero(streams == stream)
        span = times[own].min(), times[own].max() + MAX_INTERVAL_S
        for gap in read_gaps(database, box, str(stored.runs[stream]), *span):
            first, last = np.searchsorted(samples[own[0] : own[-1] + 1], [gap.start, gap.stop])
            is_broken[own[0] + max(first - 1, 0) : own[0] + last] = True
    return np.concatenate([[0], np.cumsum(is_broken)])


def _no_match(path: Path, count: int, searched: list[_Searched], only_exact: bool) -> MismatchError:
    if len(searched) == 1:
        _check_irregular(searched[0].latest_s, f"cannot be matched, as box {searched[0].box} has")
    stored = "; ".join(
        f"{each.pulses:,} of box {each.box} "
        f"from {format_time(each.first_time)} to {format_time(each.last_time)}"
        for each in searched
    )
    message = (
        f"its {count:,} pulses match none that songbox has stored ({stored or 'none in the chosen time'}). "
        "They may be from another session or another channel, or too few of them overlap with songbox's"
    )
    with reading(path) as database:
        if only_exact and has_inexact_pulses(database):
            message += (
                ". Pulses from an output that was not in its box's stream were left out, as they may be off "
                f"by milliseconds; --max-error-ms {INEXACT_MS} uses them"
            )
    return MismatchError(message)
