"""Song drawn from grammars whose truth is known."""

import random
from datetime import datetime, timedelta

from songbox.grammar.songs import Song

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
