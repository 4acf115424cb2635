"""Puts the measurement into words."""

from typing import NamedTuple

import numpy as np

from songbox.live.loopback.measuring import SAMPLES_PER_MS, Leakage, Measurement
from songbox.live.loopback.plan import Plan
from songbox.live.loopback.recording import CardRecording

MAX_LEAKAGE_DB = -40


class Report(NamedTuple):
    lines: list[str]
    problems: list[str]


def make_report(plan: Plan, recordings: list[CardRecording], found: Measurement) -> Report:
    delays = found.delays_ms
    gaps = [gap for card in recordings for gap in card.gaps]
    broken = "an unknown number" if found.broken is None else found.broken
    lines = [
        f"Cable:    to input {found.channel} of {found.card!r}, with a gain of {round(found.gain_db):+} dB",
        f"Delay:    {np.median(delays):.1f} ms for the whole loop (median); "
        f"{np.median(found.unstated_ms):.1f} ms of it comes after the time that songbox records for a sound",
        f"Jitter:   {delays.std():.1f} ms (standard deviation); "
        f"the delays ran from {delays.min():.1f} to {delays.max():.1f} ms",
        f"Dropouts: {found.missing} of {len(delays) + found.missing} sounds missing, {broken} broken; "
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
    if plan.owner and (late := _count_late(recordings, found, plan.target.max_delay_ms)):
        problems.append(
            f"{late} of the sounds started later than `max_delay_ms`, which is {plan.target.max_delay_ms:g}, "
            "so the target would have dropped them"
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


def _count_late(recordings: list[CardRecording], found: Measurement, max_delay_ms: float) -> int:
    """By the time that the card states, as a target decides it."""
    [card] = (card for card in recordings if card.name == found.card)
    return sum(
        played is None or played - decided > max_delay_ms * SAMPLES_PER_MS
        for _, decided, played in card.sounds
    )
