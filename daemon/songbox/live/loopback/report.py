"""Puts the measurement into words."""

from typing import NamedTuple

import numpy as np

from songbox.live.loopback.measuring import SAMPLES_PER_MS, Leakage, Measurement
from songbox.live.loopback.plan import LoopbackPlan
from songbox.live.loopback.recording import CardRecording, SentSound

MAX_LEAKAGE_DB = -40
# The output delay is not lengthened for the rarest waits, so a few sounds meet one on a good rig too.
MAX_DROPPED = 5


class Report(NamedTuple):
    lines: list[str]
    problems: list[str]


def make_report(plan: LoopbackPlan, recordings: list[CardRecording], found: Measurement) -> Report:
    delays = found.delays_ms
    gaps = [gap for card in recordings for gap in card.gaps]
    [sounds] = (card.sounds for card in recordings if card.name == found.card)
    dropped = _count_dropped(sounds, plan.target.max_delay_ms)
    broken = "unknown" if found.broken is None else found.broken
    lines = [
        f"Cable:    to input {found.channel} of {found.card!r}, with a gain of {round(found.gain_db):+} dB",
        f"Delay:    {np.median(delays):.1f} ms for the whole loop (median); "
        f"{np.median(found.unstated_ms):.1f} ms of it comes after the time that songbox records for a sound",
        f"Jitter:   {delays.std():.1f} ms (standard deviation); "
        f"the delays ran from {delays.min():.1f} to {delays.max():.1f} ms",
        f"Playback: {dropped} of {len(sounds)} sounds were late or interrupted; up to {MAX_DROPPED} may be",
        f"Dropouts: sounds missing: {found.missing}; sounds broken: {broken}; "
        f"gaps in the recording: {len(gaps)}" + f" ({sum(gaps) / SAMPLES_PER_MS:.0f} ms)" * bool(gaps),
        f"Leakage:  {_describe(found.leakage)}",
    ]
    if not any(box.target for box in plan.boxes if box.device):
        lines.append("No box has a target. With one, its card is read in shorter blocks, for less delay.")
    problems = []
    if found.missing or found.broken or gaps:
        problems.append("audio was lost; close other programs, or try another USB port or cable")
    if found.broken is None:
        problems.append("the sounds came back too noisy or distorted to check; use a cable, with more gain")
    if found.is_clipped:
        problems.append("the input clipped; turn its gain down, and test again")
    if dropped > MAX_DROPPED:
        limit = f", or raise `max_delay_ms` from {plan.target.max_delay_ms:g}" if plan.owner else ""
        problems.append(
            "too many sounds were late or interrupted; close other programs, "
            f"or on Linux grant real-time priority{limit}"
        )
    boxes = {box.channel: box.name for box in plan.boxes if box.device == found.card}
    problems += [
        f"box {boxes[leak.channel]} hears the test sound at {leak.level_db:.0f} dB; "
        "check the wiring, and the card's own mixer"
        for leak in found.leakage
        if leak.is_heard and leak.level_db > MAX_LEAKAGE_DB and leak.channel in boxes
    ]
    return Report(lines, problems)


def _describe(leakage: list[Leakage]) -> str:
    if heard := [f"{leak.level_db:.0f} dB into input {leak.channel}" for leak in leakage if leak.is_heard]:
        return ", ".join(heard)
    if leakage:
        return f"none found; it is under {leakage[0].level_db:.0f} dB on every other input"
    return "not measured, as the card has one input"


def _count_dropped(sounds: list[SentSound], max_delay_ms: float) -> int:
    """The sounds that a target would have stored as `late` or `interrupted`."""
    return sum(
        not is_played or (start or 0) - decided > max_delay_ms * SAMPLES_PER_MS
        for _, decided, start, is_played in sounds
    )
