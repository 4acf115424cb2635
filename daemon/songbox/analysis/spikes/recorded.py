"""When the neural recording ran, and whether it is on the same clock as the sounds.

Most files of spikes do not say when the recording began, paused and ended. Time that was not recorded must
not count as a silent neuron, so it is inferred from the silences that all units share.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from songbox.analysis.spikes.units import Unit
from songbox.errors import SongboxError
from songbox.grammar.contexts import Flags, Floats, Ints

MIN_PAUSE_S = 5.0
MIN_MISSING_SPIKES = 100
MAX_UNIT_RATE_HZ = 5.0  # A few fast units can fall silent together, so each counts for no more than this.
EDGE_SILENCES = 3  # A silence at either end may be this many times the longest one between spikes.


def group_by_recorded(
    path: Path, units: Sequence[Unit], starts_s: Floats, ends_s: Floats, what: str
) -> list[tuple[Floats, list[Unit]]]:
    """Gives each set of recorded stretches with its units. Raises if the sounds are on another clock."""
    times_s = np.concatenate([unit.times_s for unit in units])
    times_s.sort()
    spans = (
        f"the spikes run from {times_s[0]:.10g} to {times_s[-1]:.10g}, "
        f"and the {what} from {starts_s.min():.10g} to {ends_s.max():.10g}"
    )
    if _is_not_seconds(units, times_s, ends_s.max() - starts_s.min()):
        raise SongboxError(f"{path}: the times seem to be milliseconds or samples, not seconds: {spans}")
    inferred = _infer_recorded(times_s, len(units), starts_s.min(), ends_s.max())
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


def _infer_recorded(times_s: Floats, units: int, first_sound_s: float, last_sound_s: float) -> Floats:
    probes_s = np.linspace(times_s[0], times_s[-1], 10_001)
    usual_hz = float(np.median(np.searchsorted(times_s, probes_s + 1) - np.searchsorted(times_s, probes_s)))
    silences_s = np.diff(times_s)
    long = np.flatnonzero(silences_s >= MIN_PAUSE_S)
    pauses = long[silences_s[long] * min(usual_hz, MAX_UNIT_RATE_HZ * units) >= MIN_MISSING_SPIKES]
    silences_s[pauses] = 0
    margin_s = EDGE_SILENCES * silences_s.max(initial=0)
    start_s = times_s[0] - margin_s if times_s[0] - first_sound_s <= margin_s else times_s[0]
    end_s = times_s[-1] + margin_s if last_sound_s - times_s[-1] <= margin_s else times_s[-1]
    start_s = max(start_s, 0) if times_s[0] >= 0 else start_s  # Most recorders count from their start.
    return np.column_stack([[start_s, *times_s[pauses + 1]], [*times_s[pauses], end_s]])
