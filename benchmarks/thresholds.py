"""How near a following threshold keeps the share of triggers to the 70% asked for, on simulated pitches."""

from datetime import datetime

import numpy as np

from songbox.config import Target
from songbox.feedback.threshold import RenditionPitch, ThresholdFollower

TARGET = Target("t", "a", pitch_window_ms=(12, 28), shift="up")
SD, A_DAY, IN_A_BOUT, LIT_S = 0.02, 1000, 5, 14 * 3600
MORNING = datetime(2026, 1, 5, 7).timestamp()
BIRDS = 20
CASES = {
    "does not learn": {},
    "does not learn, no baseline": {"baseline": 0},
    "does not learn, no baseline, 150 renditions": {"baseline": 0, "training": 150},
    "does not learn, outliers": {"outliers": 0.05},
    "does not learn, daily cycle": {"cycle": 0.7},
    "does not learn, opposite daily cycle": {"cycle": -0.7},
    "does not learn, daily cycle, no baseline": {"cycle": 0.7, "baseline": 0},
    "learns 1 SD a day": {"rate": 0.001},
    "learns 1 SD a day, daily cycle": {"rate": 0.001, "cycle": 0.7},
    "learns 1 SD a day, daily cycle, no baseline": {"rate": 0.001, "cycle": 0.7, "baseline": 0},
    "learns 1 SD a day, no baseline, first day": {"rate": 0.001, "baseline": 0, "training": A_DAY},
    "learns 1 SD in 200 renditions": {"rate": 0.005, "training": 600, "baseline": 100, "lit_s": 1000},
    "learns 1 SD in 100 renditions": {"rate": 0.01, "training": 400, "baseline": 100, "lit_s": 1000},
}


def simulate(seed, rate=0.0, cycle=0.0, outliers=0.0, baseline=2 * A_DAY, training=5 * A_DAY, lit_s=LIT_S):
    """Returns whether each rendition of the training triggered. `rate` and `cycle` are in SDs."""
    rng, places = np.random.default_rng(seed), np.arange(baseline + training)
    of_day = places % A_DAY / A_DAY
    times = MORNING + 86_400 * (places // A_DAY) + lit_s * of_day
    values = 0.92 * rng.normal(size=len(places)) + 0.4 * rng.normal(size=len(places))[places // IN_A_BOUT]
    values += rate * np.maximum(places - baseline, 0) - cycle * np.cos(2 * np.pi * of_day)
    octaves = rng.choice([0, -1, 1], len(places), p=[1 - outliers, outliers / 2, outliers / 2])
    follower, threshold_hz, triggers = ThresholdFollower(TARGET), None, []
    for place, time, hz in zip(places, times, 2000 * np.exp(SD * values) * 2.0**octaves, strict=True):
        if place >= baseline and (estimate := follower.propose(threshold_hz)):
            threshold_hz = estimate.threshold_hz
        if threshold_hz:
            triggers.append(hz < threshold_hz)
        follower.add(RenditionPitch(time, hz, triggers[-1] if threshold_hz else None))
    return triggers


def measure(_work=None):
    """The birds' mean share over all the training, and their mean, lowest and highest in its second half."""
    figures = {}
    for name, case in CASES.items():
        runs = [simulate(seed, **case) for seed in range(BIRDS)]
        shares = [np.mean(triggers[len(triggers) // 2 :]) for triggers in runs]
        figures[name] = {"whole": round(float(np.concatenate(runs).mean()), 2)} | {
            each.__name__: round(float(each(shares)), 2) for each in (np.mean, np.min, np.max)
        }
    return figures
