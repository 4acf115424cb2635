"""Each unit's responses to the stimuli that were played."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from threadpoolctl import threadpool_limits

from songbox.analysis.spikes.presentations import Presentations, Stimulus, find_file
from songbox.analysis.spikes.recorded import SoundTimes, group_by_recorded
from songbox.analysis.spikes.regression import HistoryRegression, can_regress, check_size, regress_heard
from songbox.analysis.spikes.responses import (
    MARGIN_S,
    Trials,
    choose_trials,
    d_prime,
    is_crowded,
    rates_hz,
    t_test,
)
from songbox.analysis.spikes.timing import Timing, timing
from songbox.analysis.spikes.units import Unit
from songbox.errors import SongboxError
from songbox.grammar.bouts import Song
from songbox.grammar.contexts import Floats
from songbox.recordings.matching import list_first

ALPHA = 0.05
MIN_D_PRIME = 0.5


class StimulusResponse(Struct):
    """To one stimulus. The rates are means over the trials."""

    trials: int
    evoked_hz: float
    spontaneous_hz: float
    response_hz: float
    response_sd_hz: float | None
    p: float | None
    timing: Timing | None
    history: HistoryRegression | None


class HeardUnit(Struct):
    selective: bool | None
    """This is None where the stimuli or the trials do not allow the test."""
    selective_for: list[str]
    d_prime: dict[str, float | None]
    spikes: int
    group: str | None
    stimuli: dict[str, StimulusResponse]


class PlaybackAnalysis(NamedTuple):
    stimuli: list[Stimulus]
    references: dict[str, str]
    """The stimulus that each one in `d_prime` is compared with."""
    tau_s: float
    units: dict[str, HeardUnit]
    trials: dict[str, Trials]
    """By unit. Units that were recorded at the same times share theirs."""
    analysed: int
    left_out: dict[str, int]
    notes: list[str]

    @property
    def titles(self) -> dict[str, str]:
        """By name, what a reader sees. Files' names are long, and the kind is enough if there is one song."""
        kinds = [stimulus.kind or stimulus.name for stimulus in self.stimuli]
        is_enough = len({own.song for own in self.stimuli if own.kind}) == 1 and len(set(kinds)) == len(kinds)
        return {
            own.name: kind if is_enough else own.name for own, kind in zip(self.stimuli, kinds, strict=True)
        }


def song_in(stimulus: Stimulus) -> Song:
    segments = stimulus.segments
    return Song([s.label for s in segments], [s.onset_s for s in segments], [s.offset_s for s in segments])


def analyse_heard(
    presentations: Presentations,
    spikes_path: Path,
    units: Sequence[Unit],
    reference: str | None,
    tau_s: float,
    seed: int,
) -> PlaybackAnalysis:
    stimuli, whole = presentations.stimuli, presentations.is_whole
    if 2 * (crowded := is_crowded(presentations).sum()) > whole.sum():
        raise SongboxError(
            f"{presentations.path}: {crowded} of {whole.sum()} presentations overlap another, or come within "
            f"{MARGIN_S} s of it; are the times in seconds, and are these the stimuli that were played?"
        )
    for count, stimulus in zip(np.bincount(presentations.codes[whole]).tolist(), stimuli, strict=False):
        check_size(
            presentations.path, count, count * len(stimulus.segments), f"presentations of {stimulus.name}"
        )
    pairs = _pair_stimuli(stimuli, reference)
    spans_s = presentations.onsets_s[whole] - MARGIN_S, presentations.offsets_s[whole] + MARGIN_S
    sounds = SoundTimes(*spans_s, presentations.codes[whole])
    results, trials = dict[str, HeardUnit](), dict[str, Trials]()
    for recorded_s, group in group_by_recorded(spikes_path, units, sounds, "presentations"):
        own = choose_trials(presentations, recorded_s)
        with threadpool_limits(1):  # More threads would only slow products this small.
            results |= _analyse_units(group, stimuli, pairs, own, tau_s, seed)
        trials |= {unit.name: own for unit in group}
    fullest = max(trials.values(), key=lambda own: len(own.codes))
    if not len(fullest.codes):
        raise SongboxError(f"{presentations.path}: no presentation has recorded silence around it")
    return PlaybackAnalysis(
        stimuli,
        {stimuli[other].name: stimuli[first].name for other, first in pairs.items()},
        tau_s,
        {unit.name: results[unit.name] for unit in units},
        trials,
        len(fullest.codes),
        presentations.not_whole | fullest.left_out,
        _notes(stimuli, pairs, fullest, list(trials.values())),
    )


def _pair_stimuli(stimuli: list[Stimulus], reference: str | None) -> dict[int, int]:
    """By the place of each stimulus that is compared, the place of the one that it is compared with."""
    forward = [place for place, stimulus in enumerate(stimuli) if stimulus.kind == "forward"]
    if reference is not None:
        files = [stimulus.path for stimulus in stimuli]
        forward = [files.index(find_file("--reference", reference, files))]
    return {
        other: first
        for other, stimulus in enumerate(stimuli)
        for first in forward
        if other != first and (len(forward) == 1 or (stimulus.kind and stimulus.song == stimuli[first].song))
    }


def _selectivity_pairs(stimuli: list[Stimulus], pairs: dict[int, int]) -> dict[int, int]:
    return {
        other: first
        for other, first in pairs.items()
        if (stimuli[first].kind, stimuli[other].kind) == ("forward", "both-reversed")
        and stimuli[first].song == stimuli[other].song
    }


def _analyse_units(
    units: list[Unit], stimuli: list[Stimulus], pairs: dict[int, int], trials: Trials, tau_s: float, seed: int
) -> dict[str, HeardUnit]:
    played = {code: onsets_s for code in range(len(stimuli)) if len(onsets_s := trials.onsets_of(code))}
    histories = {
        code: regress_heard([unit.times_s for unit in units], song, onsets_s, tau_s, seed)
        for code, onsets_s in played.items()
        if can_regress([song := song_in(stimuli[code])])
    }
    results = {}
    for number, unit in enumerate(units):
        evoked_hz, spontaneous_hz = rates_hz(unit.times_s, trials)
        responses_hz = [(evoked_hz - spontaneous_hz)[trials.codes == code] for code in range(len(stimuli))]
        responses = {
            stimuli[code].name: StimulusResponse(
                len(onsets_s),
                float(evoked_hz[trials.codes == code].mean()),
                float(spontaneous_hz[trials.codes == code].mean()),
                float(responses_hz[code].mean()),
                float(responses_hz[code].std(ddof=1)) if len(onsets_s) > 1 else None,
                t_test(responses_hz[code]),
                timing(unit.times_s, onsets_s, stimuli[code].duration_s + MARGIN_S, seed),
                histories[code][number] if code in histories else None,
            )
            for code, onsets_s in played.items()
        }
        verdicts = {
            stimuli[first].name: _is_selective(responses_hz[first], responses_hz[other])
            for other, first in _selectivity_pairs(stimuli, pairs).items()
            if min(len(responses_hz[first]), len(responses_hz[other])) > 1
        }
        results[unit.name] = HeardUnit(
            any(verdicts.values()) if verdicts else None,
            [name for name, is_selective in verdicts.items() if is_selective],
            {stimuli[b].name: d_prime(responses_hz[a], responses_hz[b]) for b, a in pairs.items()},
            len(unit.times_s),
            unit.group,
            responses,
        )
    return results


def _is_selective(forward_hz: Floats, reversed_hz: Floats) -> bool:
    p, difference = t_test(forward_hz), d_prime(forward_hz, reversed_hz)
    return bool(p is not None and p < ALPHA and np.mean(forward_hz) > 0 and (difference or 0) > MIN_D_PRIME)


def _notes(
    stimuli: list[Stimulus], pairs: dict[int, int], fullest: Trials, trials: list[Trials]
) -> list[str]:
    notes = []
    if fullest.shortened:
        notes.append(
            f"The spontaneous windows of {fullest.shortened} presentation(s) were cut short, where they met "
            "another presentation or an end of the recording."
        )
    if fewer := sum(len(own.codes) < len(fullest.codes) for own in trials):
        notes.append(f"{fewer} unit(s) were recorded during only some of the presentations.")
    if not (songs := len(_selectivity_pairs(stimuli, pairs))):
        notes.append("Selectivity is not tested, as it needs one song both forward and both-reversed.")
    elif songs > 1:
        notes.append(
            f"The stimuli come from {songs} songs, and a unit counts as selective if it is for any of them. "
            "If only one is the bird's own, name it with --reference."
        )
    if unlabelled := [stimulus.name for stimulus in stimuli if not stimulus.segments]:
        notes.append(f"There is no regression for {list_first(unlabelled)}, for lack of a label file.")
    if short := [own.name for own in stimuli if own.segments and not can_regress([song_in(own)])]:
        notes.append(
            f"There is no regression for {list_first(short)}. It needs at least two more syllables than "
            "classes, or the traces would fit any rates."
        )
    return notes
