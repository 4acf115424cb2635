"""Summarise a rehearsal, for `--json` and for the table of `--out`."""

import csv
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from songbox.config import Target
from songbox.offline.rehearsal.contours import Contours, WindowFigures
from songbox.offline.rehearsal.following import ThresholdSummary
from songbox.offline.rehearsal.run import TRIAL_WINDOW_MS, Reference, Rehearsal
from songbox.song import SAMPLE_RATE
from songbox.support.atomic import atomic_write
from songbox.support.spreadsheets import text_cell

PERCENTILES = (5, 10, 20, 25, 30, 40, 50, 60, 70, 75, 80, 90, 95)
BINS = 12
JUMP_FACTOR = 1.3
"""A pitch further from the median than by this factor has jumped. The range between is under an octave."""
COLUMNS = (
    "box",
    "target",
    "recording",
    "onset_s",
    "label",
    "verdict",
    "decided_s",
    "pitch_hz",
    "outcome",
    "threshold_hz",
)


class Pitches(Struct):
    """The renditions' pitches. The histogram has one more edge than counts, and leaves out far outliers."""

    window_ms: tuple[float, float]
    measured: int
    percentiles_hz: dict[int, float]
    edges_hz: list[float]
    counts: list[int]
    jumps: int


class TargetSummary(Struct):
    """A hit is an occurrence that was recognised in time. It triggers, or escapes by its pitch.

    The renditions are the hits and the matches on sound labelled `?`. In song that had feedback, those are
    the ones that met the old threshold, and leaving them out would skew the choice of the new.
    """

    box: str | None
    target: str
    pattern: str
    recordings: dict[Reference, int]
    occurrences: int
    hits: int
    misses: int
    renditions: int
    escapes: int
    other_syllables: int
    false_triggers: int
    unlabelled_triggers: int
    outcomes: dict[str, int]
    delay_ms: float | None
    jitter_ms: float | None
    pitch: Pitches | None
    steadiest: WindowFigures | None
    following: ThresholdSummary | None


def summarise(rehearsal: Rehearsal, target: Target, contours: Contours | None) -> TargetSummary:
    cases = [case for case in rehearsal.cases if case.target == target.name]
    verdicts = Counter(case.verdict for case in cases)
    triggers = [(case.verdict, case.trial.outcome) for case in cases if case.trial and case.trial.outcome]
    triggered = Counter(verdict for verdict, _ in triggers)
    delays_ms = [
        1000 * (case.trial.decided_sample - case.syllable.onset_sample) / SAMPLE_RATE
        for case in cases
        if case.verdict == "hit" and case.trial and case.syllable
    ]
    renditions = [case for case in cases if case.verdict in ("hit", "unlabelled")]
    pitches_hz = [case.pitch_hz for case in renditions if case.pitch_hz]
    occurrences = verdicts["hit"] + verdicts["miss"]
    return TargetSummary(
        box=rehearsal.box,
        target=target.name,
        pattern=target.pattern,
        recordings=rehearsal.recordings,
        occurrences=occurrences,
        hits=verdicts["hit"],
        misses=verdicts["miss"],
        renditions=len(renditions),
        escapes=len(renditions) - triggered["hit"] - triggered["unlabelled"],
        other_syllables=rehearsal.syllables - occurrences,
        false_triggers=triggered["false"],
        unlabelled_triggers=triggered["unlabelled"],
        outcomes=Counter(outcome for _, outcome in triggers),
        delay_ms=round(float(np.median(delays_ms)), 2) if delays_ms else None,
        jitter_ms=round(float(np.std(delays_ms, ddof=1)), 2) if len(delays_ms) > 1 else None,
        pitch=_pitches(pitches_hz, target.pitch_window_ms or TRIAL_WINDOW_MS) if pitches_hz else None,
        steadiest=contours.steadiest() if contours else None,
        following=rehearsal.thresholds[target.name].figures if target.shift else None,
    )


def write_cases(path: Path, rehearsals: Sequence[Rehearsal]) -> None:
    """Write a row for each occurrence and each trial."""
    with (
        atomic_write(path) as partial,
        partial.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        for rehearsal in rehearsals:
            for recording, target, verdict, syllable, trial, pitch_hz in rehearsal.cases:
                row: list[object] = list(map(text_cell, (rehearsal.box or "", target, str(recording))))
                row += [_seconds(syllable.onset_sample), text_cell(syllable.label)] if syllable else ["", ""]
                row += [verdict, trial and _seconds(trial.decided_sample), pitch_hz and round(pitch_hz, 1)]
                threshold_hz = trial and (trial.rule.above_hz or trial.rule.below_hz)
                writer.writerow([*row, trial and (trial.outcome or "escape"), threshold_hz])


def _seconds(sample: int) -> str:
    return f"{sample / SAMPLE_RATE:.6f}"


def _pitches(pitches_hz: Sequence[float], window_ms: tuple[float, float]) -> Pitches:
    at = dict(zip(PERCENTILES, np.percentile(pitches_hz, PERCENTILES).round(1).tolist(), strict=True))
    reach = max(2 * (at[75] - at[25]), 1)
    span = max(at[25] - reach, min(pitches_hz)), min(at[75] + reach, max(pitches_hz))
    counts, edges = np.histogram(pitches_hz, BINS, span)
    jumps = sum(not 1 / JUMP_FACTOR < hz / at[50] < JUMP_FACTOR for hz in pitches_hz)
    return Pitches(window_ms, len(pitches_hz), at, edges.round(1).tolist(), counts.tolist(), jumps)
