"""The false alarms and the delay of the test for lasting changes in a measure.

The birds in `days/` have labels without audio, so only the durations are real. The pitches are simulated.
"""

import statistics
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
from common import SONG
from msgspec.structs import replace

from songbox.acoustics.change import MIN_RENDITIONS, HourlyMedian, MeasureChangeDetector
from songbox.grammar.periods import hour_start, local_day
from songbox.recordings.days import read_recordings

RUNS, DAYS, LIGHT_HOURS = 200, 30, range(7, 21)
DAILY_CYCLE, HOUR_SD = 0.01, 0.005


def real_durations(bird):
    """The hourly medians of each class that has enough hours to be tested."""
    durations = defaultdict(lambda: defaultdict(list))
    for _, start_time, segments in read_recordings(SONG / "days" / f"{bird}.csv"):
        for onset_s, offset_s, label in segments:
            durations[label][hour_start(start_time + onset_s)].append(1000 * (offset_s - onset_s))
    classes = [
        [
            HourlyMedian(start, statistics.median(own), len(own))
            for start, own in sorted(hours.items())
            if len(own) >= MIN_RENDITIONS
        ]
        for hours in durations.values()
    ]
    return [hours for hours in classes if len(hours) >= 20]


def simulated_pitches(day_sd, dice):
    """Each day's pitch rises and falls, and every day and every hour is a little off."""
    hours = []
    for day, daily in enumerate(dice.normal(0, day_sd, DAYS)):
        for hour in LIGHT_HOURS:
            cycle = -DAILY_CYCLE * np.cos(2 * np.pi * (hour - LIGHT_HOURS.start) / len(LIGHT_HOURS))
            start = (datetime(2024, 1, 1, hour) + timedelta(day)).timestamp()
            hours.append(HourlyMedian(start, 2000 * (1 + daily + cycle + dice.normal(0, HOUR_SD)), 100))
    return hours


def alarms(hours, measure):
    """The place among the hours of each alarm."""
    detector = MeasureChangeDetector()
    return [place for place, hour in enumerate(hours) if detector.add({("a", measure): hour})]


def delay(series, measure, rise):
    """How soon a rise from the fourth day on is found, in hours with song."""
    delays = []
    for hours in series:
        days = [local_day(hour.start_time) for hour in hours]
        first = days.index(sorted(set(days))[3])
        raised = hours[:first] + [replace(hour, median=hour.median * (1 + rise)) for hour in hours[first:]]
        delays += [place + 1 - first for place in alarms(raised, measure) if place >= first][:1]
    return {"found": f"{len(delays)} of {len(series)}", "median_hours": delays and statistics.median(delays)}


def measure():
    figures = {}
    for bird in ("gy6or6", "gr41rd51"):
        series = real_durations(bird)
        figures[bird] = {
            "alarms": sum(len(alarms(hours, "duration_ms")) for hours in series),
            "classes": len(series),
            "+10%": delay(series, "duration_ms", 0.1),
        }
    dice = np.random.default_rng(0)
    for day_sd in (0.003, 0.006, 0.01):
        series = [simulated_pitches(day_sd, dice) for _ in range(RUNS)]
        figures[f"pitch, days differing by {day_sd:.1%}"] = {
            "alarms_a_month": statistics.mean(len(alarms(hours, "pitch_hz")) for hours in series),
            **{f"{rise:+.0%}": delay(series, "pitch_hz", rise) for rise in (0.03, 0.05)},
        }
    return figures
