"""The grammar analyses on days of real song: likelihoods, change detection, false alarms and time.

python benchmarks/grammar.py [likelihood] [changes] [false_alarms] [time]
"""

import json
import math
import random
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from common import SONG, SONGBOX, run

from songbox.analysis import ChangeDetector, Song, compare_models, fit_baseline, fit_history, read_songs
from songbox.grammar.contexts import FOLDS, song_folds
from songbox.grammar.periods import local_day
from songbox.grammar.tree import START, context_name

BIRDS = ("gy6or6", "gr41rd51")
ORDERS = (3, 5, 9)
MOVE, VISITS = 0.2, 200
MONTHS, SONGS_AN_HOUR = 6, 30  # about 45 minutes of song a day
NOISE = 0.1  # a probability of a half then wanders by 0.035 between hours, and as much between days


def table(bird):
    return SONG / "days" / f"{bird}.csv"


def ngram_likelihood(songs, order):
    """A Witten-Bell interpolated n-gram, on the folds of the other models."""
    folds, nats = song_folds(len(songs)), 0.0
    grams = [Counter() for _ in range(FOLDS)]
    for song, fold in zip(songs, folds, strict=True):
        padded = (START,) * (order - 1) + tuple(song.labels)
        grams[fold].update(padded[first : first + order] for first in range(len(song.labels)))
    classes = len({label for song in songs for label in song.labels})
    for held_out in grams:
        seen = defaultdict(Counter)
        for gram, count in sum((fold for fold in grams if fold is not held_out), Counter()).items():
            for first in range(order):
                seen[gram[first:-1]][gram[-1]] += count
        for gram, count in held_out.items():
            chance = 1 / classes
            for first in reversed(range(order)):
                if after := seen.get(gram[first:-1]):
                    chance = (after[gram[-1]] + len(after) * chance) / (after.total() + len(after))
            nats += count * math.log(chance)
    return math.exp(nats / sum(fold.total() for fold in grams))


def likelihood(birds):
    return {
        bird: {f"{order}-gram": ngram_likelihood(songs, order) for order in ORDERS}
        | {model.name: model.likelihood for model in compare_models(songs)}
        | {"History network": msgspec.to_builtins(fit_history(songs))}
        for bird, songs in birds.items()
    }


def split_baseline(songs, skip=0):
    """A baseline of two days with song, and the songs after it."""
    days = sorted({local_day(song.start_time) for song in songs})[skip : skip + 2]
    baseline = fit_baseline([song for song in songs if local_day(song.start_time) in days])
    return baseline, [song for song in songs if song.start_time > baseline.end_time]


def visits_until_alarm(baseline, songs, name, source, target, chance, seed):
    """Turns `source` into `target` after a context, with this chance, and counts visits until the alarm.

    The song goes on as a real song went on after such a `target`, so the bird keeps its own variation.
    """
    tree, rng = baseline.tree, random.Random(seed)

    def visits(labels, first=0):
        return (at for at, context in tree.walk(labels) if at >= first and context_name(context) == name)

    endings = [song.labels[at:] for song in songs for at in visits(song.labels) if song.labels[at] == target]
    detector, seen = ChangeDetector(baseline), 0
    for song in songs:
        labels, at = tuple(song.labels), -1
        while (at := next(visits(labels, at + 1), None)) is not None:
            seen += 1
            if labels[at] == source and rng.random() < chance:
                labels = labels[:at] + tuple(rng.choice(endings))
        onsets = [song.onsets_s[0]] * len(labels)
        for change in detector.add(Song(labels, onsets, onsets, song.origin_time)):
            if change.context in (name, f"* {name.split()[-1]}"):
                return seen
    return math.inf


def replay(baseline, later):
    detector, started = ChangeDetector(baseline), time.process_time()
    alarms = [change for song in later for change in detector.add(song)]
    cpu_us = 1e6 * (time.process_time() - started) / len(later)
    following = defaultdict(Counter)
    for song in later:
        for at, context in baseline.tree.walk(song.labels):
            following[context_name(context)][song.labels[at]] += 1
    # A bird can drift against the planted move, so that is made from its own level and from the baseline's.
    detected = {"from_later_song": {}, "from_baseline": {}}
    for name in baseline.branches:
        visits, before = following[name].total(), Counter(baseline.tally.following[name])
        two = following[name].most_common(2)
        for (source, count), (target, others) in (two, two[::-1]) if visits >= VISITS else ():
            drift = others / visits - before[target] / before.total()
            for delays, move in zip(detected.values(), (MOVE, MOVE - drift), strict=True):
                if 0 < (chance := move * visits / count) <= 1:
                    delays[f"{name}: {source} to {target}"] = statistics.median(
                        visits_until_alarm(baseline, later, name, source, target, chance, seed)
                        for seed in range(3)
                    )
    return {
        "alarms": [
            f"{c.context} > {c.label}: {c.old:.2f} to {c.new:.2f}, {time.ctime(c.time)}" for c in alarms
        ],
        "visits_to_catch": {
            kind: {
                move: None if math.isinf(n) else n
                for move, n in (delays | {"median": statistics.median(delays.values())}).items()
            }
            for kind, delays in detected.items()
        },
        "detector_cpu_us_per_song": cpu_us,
    }


def changes(birds):
    # The first of gy6or6's days holds 576 syllables and lies nine days before the rest, so both are given.
    return {
        f"{bird}, baseline days {skip + 1} and {skip + 2}": replay(*split_baseline(songs, skip))
        for bird, songs in birds.items()
        for skip in (0, 1)
    }


def synthetic(songs, days, seed, noise):
    """Songs of real lengths from a fifth-order model of the bird.

    Each day and each hour adds noise, with the deviation `noise`, to the log weight of each transition.
    """
    rng, following = random.Random(seed), defaultdict(Counter)
    for song in songs:
        padded = (START,) * 5 + tuple(song.labels)
        for at, label in enumerate(song.labels):
            following[padded[at : at + 5]][label] += 1
    pairs = sorted({(past[-1], label) for past, counts in following.items() for label in counts})
    for day in range(days):
        daily = {pair: rng.gauss(0, noise) for pair in pairs}
        for hour in range(7, 21):
            factor = {pair: math.exp(daily[pair] + rng.gauss(0, noise)) for pair in pairs}
            choices = {
                past: (list(counts), [count * factor[past[-1], label] for label, count in counts.items()])
                for past, counts in following.items()
            }
            start = datetime(2024, 1, 1, hour) + timedelta(day)
            for number in range(SONGS_AN_HOUR):
                labels = (START,) * 5
                for _ in rng.choice(songs).labels:
                    if choice := choices.get(labels[-5:]):
                        labels += tuple(rng.choices(*choice) if len(choice[0]) > 1 else choice[0])
                onsets = [number * 3600 / SONGS_AN_HOUR] * (len(labels) - 5)
                yield Song(labels[5:], onsets, onsets, start.timestamp())


def false_alarms(birds):
    """The alarms in each month of 30 days. Each has its own baseline of two days."""

    def month(songs, seed, noise):
        baseline, later = split_baseline(list(synthetic(songs, 32, seed, noise)))
        detector = ChangeDetector(baseline)
        return sum(len(detector.add(song)) for song in later)

    return {
        bird: {
            "stationary": [month(songs, seed, 0) for seed in range(MONTHS)],
            "wandering": [month(songs, seed, NOISE) for seed in range(MONTHS // 2)],
        }
        for bird, songs in birds.items()
    }


def write_table(path, songs, syllables):
    """The songs again and again, a week later each time, up to this many syllables."""
    with path.open("w") as file:
        file.write("start,recording,onset_s,offset_s,label\n")
        for number in range(syllables):
            week, index = divmod(number, len(songs))
            song = songs[index]
            start = (datetime.fromtimestamp(song.origin_time) + timedelta(weeks=week)).isoformat()
            for row in zip(song.onsets_s, song.offsets_s, song.labels, strict=True):
                print(start, number, *row, sep=",", file=file)
            if (syllables := syllables - len(song.labels)) <= 0:
                return


def report_time(birds):
    """The whole command with its report, on one core, for the bird with the larger tree."""
    result = {}
    with tempfile.TemporaryDirectory() as folder:
        path, page = Path(folder, "song.csv"), Path(folder, "report.html")
        for syllables in (50_000, 500_000):
            write_table(path, birds["gr41rd51"], syllables)
            done = run(*SONGBOX, "grammar", path, "--json", "--out", page, one_core=True)
            result[str(syllables)] = {"wall_s": done.wall_s, "cpu_s": done.cpu_s}
    return result


PARTS = {"likelihood": likelihood, "changes": changes, "false_alarms": false_alarms, "time": report_time}


def measure(parts=tuple(PARTS)):
    birds = {bird: read_songs(table(bird)) for bird in BIRDS}
    return {part: PARTS[part](birds) for part in parts}


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"no part named {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    print(json.dumps(measure(sys.argv[1:] or PARTS), indent=2))
