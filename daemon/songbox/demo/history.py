"""Stores made-up hours of song, so that the page has a day to plot."""

import itertools
import math
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from songbox.demo import synth
from songbox.events import VERSION, BoutEvent
from songbox.grammar.bouts import Song
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, hour_start
from songbox.song import SAMPLE_RATE
from songbox.store.database.counts import CountsIncrement, CountsKey
from songbox.store.database.records import FILE_NAME, Record, open_for_writing, write

SYLLABLE_S = 0.1
BUSIEST_BOUTS = 45


def make_up_hours(state_dir: Path, subject: CountsKey, hours: int, seed: int) -> None:
    """Store bouts of synthetic bird 0, without sound, in this many whole hours before the present one."""
    rng, names, run = np.random.default_rng(seed), synth.labels(0), f"made-up-{seed}"
    records: list[Record] = []
    serials = itertools.count(1)
    for hours_ago in range(hours, 0, -1):
        start = hour_start(time.time() - hours_ago * HOUR_S)
        activity = 0.55 + 0.45 * math.cos(2 * math.pi * (time.localtime(start).tm_hour - 8) / 24)
        songs = []
        for onset in np.sort(rng.uniform(0, HOUR_S - 60, rng.poisson(BUSIEST_BOUTS * activity))).tolist():
            labels = [names[index] for index in synth.bout_classes(len(names), rng)]
            onset_time, length_s, serial = start + onset, SYLLABLE_S * len(labels), next(serials)
            span = (0, round(length_s * SAMPLE_RATE), onset_time, onset_time + length_s)
            records.append(
                BoutEvent(VERSION, *subject[:2], run, serial, serial, labels, *span, subject.model)
            )
            songs.append(Song(labels, [onset_time] * len(labels), [onset_time] * len(labels)))
        counts = count_songs(None, songs, hour_start).get(start, Counts())
        records.append(CountsIncrement(subject, start, counts.add(Counts(heard_s=HOUR_S))))
    state_dir.mkdir(0o770, exist_ok=True)
    with closing(open_for_writing(state_dir / FILE_NAME)) as database:
        write(database, records)
