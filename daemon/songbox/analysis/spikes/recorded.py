"""When the neural recording ran, and whether it is on the same clock as the sounds.

Most files of spikes do not say when the recording began, paused and ended. Time that was not recorded must
not count as a silent neuron, so it is inferred from the silences that all units share. A silence that the
units' tuning explains is a result, and must stay.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.analysis.spikes.units import Unit
from songbox.errors import SongboxError
from songbox.grammar.contexts import Flags, Floats, Ints

MIN_PAUSE_S = 5.0
MIN_MISSING_SPIKES = 100
MAX_UNIT_RATE_HZ = 5.0  # A few fast units can fall silent together, so each counts for no more than this.
PROBES, MANY_SOUNDS = 10_000, 10
EDGE_SILENCES = 3  # A silence at either end may be this many times the longest one between spikes.


class SoundTimes(NamedTuple):
    """The presentations or the songs, in time order."""

    starts_s: Floats
    ends_s: Floats
    codes: Ints
    """Sounds to which a unit should respond alike have the same number, from 0."""


def group_by_recorded(
    path: Path, units: Sequence[Unit], sounds: SoundTimes, what: str
) -> list[tuple[Floats, list[Unit]]]:
    """Gives each set of recorded stretches with its units. Raises if the sounds are on another clock."""
    starts_s, ends_s, _ = sounds
    times_s = np.concatenate([unit.times_s for unit in units])
    times_s.sort()
    spans = (
        f"the spikes run from {times_s[0]:.10g} to {times_s[-1]:.10g}, "
        f"and the {what} from {starts_s.min():.10g} to {ends_s.max():.10g}"
    )
    if _is_not_seconds(units, times_s, ends_s.max() - starts_s.min()):
        raise SongboxError(f"{path}: the times seem to be milliseconds or samples, not seconds: {spans}")
    inferred = _infer_recorded(times_s, len(units), sounds)
    groups: dict[bytes, tuple[Floats, list[Unit]]] = {}
    for unit in units:
        recorded_s = inferred if unit.recorded_s is None else unit.recorded_s
        groups.setdefault(recorded_s.tobytes(), (recorded_s, []))[1].append(unit)
    inside = np.any([is_recorded(own, starts_s, ends_s) for own, _ in groups.values()], axis=0)
    if 2 * inside.sum() < len(inside):
        raise SongboxError(
            f"{path}: only {inside.sum()} of {len(inside)} {what} lie within the recording: {spans}. Both "
            "must be in seconds on one clock, which `songbox align` gives. If the recording really is "
            f"shorter, delete the other {what} from their table"
        )
    return list(groups.values())


def stretch_of(recorded_s: Floats, times_s: Floats) -> Ints:
    """The last recorded stretch that starts at or before each time, or else the first."""
    return np.maximum(np.searchsorted(recorded_s[:, 0], times_s, "right") - 1, 0)


def is_recorded(recorded_s: Floats, starts_s: Floats, ends_s: Floats) -> Flags:
    first_s, last_s = recorded_s[stretch_of(recorded_s, starts_s)].T
    inside: Flags = (first_s <= starts_s) & (ends_s <= last_s)
    return inside


def _is_not_seconds(units: Sequence[Unit], times_s: Floats, sounds_span_s: float) -> bool:
    if len(times_s) >= 100 and (times_s[:10_000] % 1 == 0).all():
        return True
    if times_s[-1] - times_s[0] < 100 * sounds_span_s:
        return False
    # A long recording may hold a short experiment, but its neurons then still fire often.
    return bool(np.median(np.concatenate([np.diff(unit.times_s) for unit in units] + [[math.inf]])) > 1)


def _infer_recorded(times_s: Floats, units: int, sounds: SoundTimes) -> Floats:
    first_sound_s, last_sound_s = sounds.starts_s.min(), sounds.ends_s.max()
    silences_s = np.diff(times_s)
    long = np.flatnonzero(silences_s >= MIN_PAUSE_S)
    before, after = np.interp([times_s[long], times_s[long + 1]], *_expected_spikes(times_s, units, sounds))
    pauses = long[after - before >= MIN_MISSING_SPIKES]
    silences_s[pauses] = 0
    margin_s = EDGE_SILENCES * silences_s.max(initial=0)
    start_s = times_s[0] - margin_s if times_s[0] - first_sound_s <= margin_s else times_s[0]
    end_s = times_s[-1] + margin_s if last_sound_s - times_s[-1] <= margin_s else times_s[-1]
    start_s = max(start_s, 0) if times_s[0] >= 0 else start_s  # Most recorders count from their start.
    return np.column_stack([[start_s, *times_s[pauses + 1]], [*times_s[pauses], end_s]])


def _expected_spikes(times_s: Floats, units: int, sounds: SoundTimes) -> tuple[Floats, Floats]:
    """Times, and the running count of spikes that is usual by then.

    Each stimulus has its own usual rate, and so has the time between the sounds.
    """
    edges_s = np.column_stack([sounds.starts_s, sounds.ends_s]).ravel()
    edges_s = np.maximum.accumulate([min(times_s[0], edges_s[0]), *edges_s, times_s[-1]])
    codes = np.zeros(len(edges_s) - 1, int)
    codes[1::2] = sounds.codes + 1
    # Each probe counts the spikes of about a second, within one sound or one gap.
    first_s, last_s = np.clip(edges_s[[1, -2]], times_s[0], times_s[-1])
    probes_s = np.linspace(first_s, last_s, PROBES)
    # A pause that fills most of the recording must not make silence seem usual.
    later = np.searchsorted(times_s, probes_s)
    silences_s = times_s.take([later - 1, later], mode="clip")
    probes_s = probes_s[np.diff(np.searchsorted(sounds.starts_s, silences_s), axis=0)[0] < MANY_SOUNDS]
    parts = np.searchsorted(edges_s[1:-1], probes_s, "right")
    starts_s, ends_s = np.clip([probes_s - 0.5, probes_s + 0.5], edges_s[parts], edges_s[parts + 1])
    counts = np.searchsorted(times_s, ends_s) - np.searchsorted(times_s, starts_s)
    rates_hz = counts / np.maximum(ends_s - starts_s, 1e-3)
    usual_hz, probed = np.zeros(codes.max() + 1), codes[parts]
    for code in np.unique(probed):
        usual_hz[code] = min(np.median(rates_hz[probed == code]), MAX_UNIT_RATE_HZ * units)
    return edges_s, np.append(0, np.cumsum(usual_hz[codes] * np.diff(edges_s)))
