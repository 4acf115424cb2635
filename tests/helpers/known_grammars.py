"""Song drawn from grammars whose truth is known."""

import random
from datetime import datetime, timedelta

from songbox.events import SyllableEvent
from songbox.grammar.bouts import Song

FIRST_DAY = datetime(2024, 5, 1)


def song(labels, origin_time=0.0):
    onsets = [place / 10 for place in range(len(labels))]
    return Song(tuple(labels), onsets, [onset + 0.06 for onset in onsets], origin_time)


def finch(dice, chance=0.5, phrases=6):
    """After `i`, phrases `abxc` (with this chance) or `dbxe`, each closed by `f`. Only `f` and `i` branch."""
    return "i" + "".join("abxcf" if dice.random() < chance else "dbxef" for _ in range(phrases))


def days_of_song(days, chance=lambda day, hour: 0.5, songs_a_day=100, seed=0):
    """Sung from 07:00 to 21:00."""
    dice, songs = random.Random(seed), []
    for day in range(days):
        for number in range(songs_a_day):
            hour = 7 + 14 * (number + 0.5) / songs_a_day
            start = FIRST_DAY + timedelta(days=day, minutes=int(60 * hour))
            songs.append(song(finch(dice, chance(day, hour)), start.timestamp()))
    return songs


def table_text(songs):
    rows = [
        f"{datetime.fromtimestamp(own.origin_time).isoformat()},r{number},{onset:.2f},{offset:.2f},{label}\n"
        for number, own in enumerate(songs)
        for label, onset, offset in zip(own.labels, own.onsets_s, own.offsets_s, strict=True)
    ]
    return "start,recording,onset_s,offset_s,label\n" + "".join(rows)


def events_of(labels, start_s=0.0, gaps_ms=None):
    """Syllables of 50 ms, by default 50 ms apart."""
    syllables, onset = [], 0
    for label, gap_ms in zip(labels, gaps_ms or [50] * len(labels), strict=True):
        times = [start_s + sample / 32_000 for sample in (onset, onset + 1600)]
        syllables.append(
            SyllableEvent(1, "box", "bird", "run", 1, 1, label, 1.0, onset, onset + 1600, *times, "m")
        )
        onset += 1600 + 32 * gap_ms
    return syllables


def finches(count, seed=0):
    dice = random.Random(seed)
    return [finch(dice, 0.3) for _ in range(count)]


def wandering(hour_sd, day_sd):
    def chance(day, hour):
        own_hour, own_day = random.Random(f"{day} {int(hour)}"), random.Random(day)
        return 0.5 + own_hour.gauss(0, hour_sd) + own_day.gauss(0, day_sd)

    return chance
