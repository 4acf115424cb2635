"""Describe a target's summary in words."""

from collections.abc import Iterator

from songbox.config.tables import HIGHEST_HZ, LOWEST_HZ
from songbox.feedback.threshold import MIN_PITCHES
from songbox.offline.rehearsal.following import ThresholdSummary
from songbox.offline.rehearsal.options import TRIED_PATTERN
from songbox.offline.rehearsal.summary import JUMP_FACTOR, Pitches, TargetSummary

BAR_WIDTH = 40


def describe(summary: TargetSummary) -> Iterator[str]:
    subject = "pattern" if summary.target == TRIED_PATTERN else f"target {summary.target}"
    subject = f"Box {summary.box}, {subject}" if summary.box else subject[0].upper() + subject[1:]
    yield f"{subject}: {summary.pattern}"
    against = "; ".join(f"{reference} in {n} recording(s)" for reference, n in summary.recordings.items())
    yield f"Scored against  {against}"
    yield f"Hits            {_share(summary.hits, summary.occurrences)} occurrences"
    yield f"Misses          {summary.misses}"
    yield f"False triggers  {_share(summary.false_triggers, summary.other_syllables)} other syllables"
    if summary.unlabelled_triggers:
        yield f"Not scored      {summary.unlabelled_triggers} triggers on sound that is labelled ?"
    if summary.escapes:
        yield f"Escapes         {_share(summary.escapes, summary.renditions)} do not meet the pitch rule"
    if withheld := [
        f"{n} {name}" for name, n in summary.outcomes.items() if name in ("gap", "capped", "withheld")
    ]:
        yield f"Not played      {', '.join(withheld)}"
    if summary.following:
        yield from _following(summary.following)
    if summary.jitter_ms is not None:
        delay = f"{summary.delay_ms:.1f} ms after the onset (median)"
        yield f"Timing          {delay}, jitter {summary.jitter_ms:.1f} ms (SD)"
    if summary.pitch:
        yield from _pitches(summary.pitch, summary.renditions)
    elif summary.renditions:
        yield "Pitch           none in that window"
    if best := summary.steadiest:
        yield "Steadiest       --pitch-window-ms {:g} {:g}".format(*best.window_ms)
        yield (
            f"  {best.median_hz:.0f} Hz in {best.measured_share:.0%} of the hits; it varies by "
            f"{best.spread_percent:.1f}% (SD), and changes by {best.change_percent:.1f}% within the window"
        )


def _following(following: ThresholdSummary) -> Iterator[str]:
    if not (thresholds := following.thresholds_hz):
        yield f"Threshold       none, as the first needs {MIN_PITCHES} renditions with a pitch"
        return
    moves = f"{len(thresholds) - 1} move(s), to {thresholds[-1]:.0f} Hz" if thresholds[1:] else "no move"
    yield f"Threshold       {thresholds[0]:.0f} Hz at first; {moves}"
    yield f"  it triggered on {_share(following.triggers, following.renditions)} renditions"


def _pitches(pitch: Pitches, renditions: int) -> Iterator[str]:
    start_ms, end_ms = pitch.window_ms
    yield f"Pitch           {start_ms:g} to {end_ms:g} ms after onset, in {pitch.measured} of {renditions}"
    yield "  percentile " + "".join(f"{share:>6}" for share in pitch.percentiles_hz)
    yield "  Hz         " + "".join(f"{hz:6.0f}" for hz in pitch.percentiles_hz.values())
    for low, high, count in zip(pitch.edges_hz, pitch.edges_hz[1:], pitch.counts, strict=False):
        bar = "#" * round(BAR_WIDTH * count / max(*pitch.counts, 1))
        yield f"  {low:5.0f}-{high:<5.0f} {count:5} {bar}".rstrip()
    if outliers := pitch.measured - sum(pitch.counts):
        yield f"  and {outliers} far outside"
    if pitch.jumps:
        median_hz = pitch.percentiles_hz[50]
        low, high = max(median_hz / JUMP_FACTOR, LOWEST_HZ), min(median_hz * JUMP_FACTOR, HIGHEST_HZ)
        yield f"  {pitch.jumps} may be in another octave; try --pitch-range-hz {low:.0f} {high:.0f}"


def _share(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.2%}) of {whole}" if whole else f"{part} of 0"
