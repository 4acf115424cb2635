"""Each target's renditions as columns, with the phases of its experiment."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from songbox.analysis.acoustic.arrays import Flags, Floats, Integers, encode, encode_rows, run_starts
from songbox.analysis.acoustic.syllables import Syllables
from songbox.config.schedule import Schedule
from songbox.config.tables import Target
from songbox.errors import SongboxError

TEXTS = ("target", "pattern", "outcome", "phase", "pitch_window_ms", "pitch_range_hz", "settings")
NUMBERS = ("onset_time", "pitch_hz", "pitch_above_hz", "pitch_below_hz")
EARLIER, BASELINE, TRAINING, WASHOUT = "earlier", "baseline", "training", "washout"
MIN_INFERRED_BOUTS = 10  # A shorter time without feedback may be a run of catch trials.
BOUT_GAP_S = 2  # This divides renditions into bouts where the other syllables are not known.
ONSET_SLACK_S = 0.1  # A rendition's onset is an early guess at its syllable's.


class PhaseSpan(NamedTuple):
    name: str
    rows: slice
    start_time: float
    end_time: float


class Renditions(NamedTuple):
    """All the renditions of one target, the triggers and the escapes, in order of time."""

    target: str
    pattern: str
    window_ms: str
    """The pitch window as JSON, or empty if there is none or it was not stored."""
    times: Floats
    bouts: Integers
    pitches_hz: Floats
    above_hz: Floats
    below_hz: Floats
    is_trigger: Flags
    is_catch: Flags
    has_feedback: Flags
    phases: list[PhaseSpan]
    dates: dict[str, float]
    """When each phase was set to begin. A bird that avoids the target may not sing it until much later."""
    drawn_from: float
    """From this time on the daemon drew a trial for each bout with feedback. Earlier releases drew none."""
    notes: list[str]


def split_targets(columns: Mapping[str, NDArray[Any]], syllables: Syllables | None) -> list[Renditions]:
    """`columns` has `TEXTS`, which are empty if unknown, and `NUMBERS`. An escape's outcome is `escape`.

    A target whose pattern or pitch window was changed counts as another, as its pitches cannot be compared.
    """
    order = np.argsort(columns["onset_time"], kind="stable")
    keys, codes = encode_rows(*(columns[name][order] for name in ("target", "pattern", "pitch_window_ms")))
    # Format 2 did not store the window, so its rows join the first window that is known.
    first_known = {key[:2]: key for key in reversed(keys) if key[2]}
    keys, merged = encode(key if key[2] else first_known.get(key[:2], key) for key in keys)
    return [
        _renditions(
            key, {name: cells[order[merged[codes] == code]] for name, cells in columns.items()}, syllables
        )
        for code, key in enumerate(keys)
    ]


def _renditions(
    key: tuple[Any, ...], columns: dict[str, NDArray[Any]], syllables: Syllables | None
) -> Renditions:
    target, pattern, window_ms = key
    times, outcomes = columns["onset_time"], columns["outcome"]
    bouts = _bouts(times, syllables)
    settings, codes = encode(columns["settings"])
    is_external = np.array(['"external_feedback":true' in each for each in settings])[codes]
    has_feedback = (
        (outcomes == "played") | (outcomes == "interrupted") | (is_external & (outcomes == "silent"))
    )
    is_trigger, names, notes = outcomes != "escape", columns["phase"], []
    if (is_baseline := names == BASELINE).any():
        names = np.where((names == "") & (times < times[is_baseline.argmax()]), EARLIER, names)
    if (is_undated := names == "").any():
        names = np.where(is_undated, _infer_phases(bouts, outcomes, has_feedback), names)
        if has_feedback[is_undated].any():
            notes.append(
                "Where no phase was stored, training is taken to run from the first feedback to the last."
            )
        elif is_undated.all():
            notes.append("No rendition is known to have had feedback, so they are all taken as the baseline.")
    starts = run_starts(names)
    phases = [
        PhaseSpan(str(names[start]), slice(start, stop), times[start], times[stop - 1])
        for start, stop in zip(starts, [*starts[1:], len(names)], strict=True)
    ]
    if window_ms and len(set(zip(columns["pitch_window_ms"], columns["pitch_range_hz"], strict=True))) > 1:
        notes.append(
            "The pitch range or the release of songbox changed on the way, which may move the pitch."
        )
    hertz = (columns[name] for name in ("pitch_hz", "pitch_above_hz", "pitch_below_hz"))
    pitches, above, below = hertz
    dates = _dates(columns["settings"][-1])
    drawn_from = times[columns["settings"] != ""].min(initial=math.inf)
    return Renditions(
        target, pattern, window_ms, times, bouts, pitches, above, below,
        is_trigger, outcomes == "catch", has_feedback, phases, dates, drawn_from, notes,
    )  # fmt: skip


def _dates(settings: str) -> dict[str, float]:
    with suppress(msgspec.DecodeError, SongboxError):
        keys = msgspec.json.decode(settings, type=dict) | {"name": "any", "pattern": "any"}
        return {str(phase): time for phase, time in Schedule.of(msgspec.convert(keys, Target)).starts.items()}
    return {}


def _bouts(times: Floats, syllables: Syllables | None) -> Integers:
    is_first = np.diff(times, prepend=-np.inf) > BOUT_GAP_S
    if syllables and len(syllables.start_times):
        bouts = np.searchsorted(syllables.start_times, times + ONSET_SLACK_S) - 1
        is_inside = (bouts >= 0) & (times <= syllables.end_times[bouts])
        is_first = (np.diff(bouts, prepend=-2) != 0) | (is_first & ~is_inside)
    return np.cumsum(is_first) - 1


def _infer_phases(bouts: Integers, outcomes: NDArray[Any], has_feedback: Flags) -> NDArray[np.object_]:
    """Triggers without feedback show that it was off. Escapes do not, as the bird may have learnt."""
    names = np.full(len(bouts), TRAINING if has_feedback.any() else BASELINE, object)
    if len(trained := bouts[has_feedback]):
        for name, rows, signs in (
            (BASELINE, bouts < trained[0], ("silent", "catch", "withheld")),
            (WASHOUT, bouts > trained[-1], ("silent", "catch")),  # `withheld` is only outside its hours.
        ):
            if len(np.unique(bouts[rows & np.isin(outcomes, signs)])) >= MIN_INFERRED_BOUTS:
                names[rows] = name
    return names
