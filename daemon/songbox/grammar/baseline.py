"""A bird's usual grammar: its tree, its probabilities, and how much they normally vary."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from songbox.errors import SongboxError
from songbox.grammar.bouts import Song
from songbox.grammar.contexts import Floats, Ints
from songbox.grammar.counts import Counts, add_counts, tally
from songbox.grammar.figures import common_labels, is_branch
from songbox.grammar.periods import hour_start, local_day
from songbox.grammar.search import fit_plain_tree
from songbox.grammar.tree import SuffixTree, context_name, join_labels
from songbox.song import UNKNOWN

BASELINE_DAYS = 2
MAX_FILE_BYTES = 100 * 10**6
MIN_SONGS = 20
MIN_VISITS = 50
# Two days give one difference between days, which can be anything. So each variance is drawn toward that
# of a probability of a half that varies by 0.03, with the weight of four hours or days.
PRIOR_SD, PRIOR_WEIGHT = 0.03, 4


class TransitionStats(Struct, frozen=True):
    """One transition in the baseline. The `sd`s are standard deviations of its probability.

    `bout_dispersion` is how many times more its count varies between bouts than independent draws would.
    """

    probability: float
    bout_dispersion: float
    hour_sd: float
    day_sd: float
    estimate_sd: float
    visits_per_hour: float


class Baseline(Struct, frozen=True, dict=True):
    """`usual` is by context name, then next label. The `id` is a hash of the JSON, which must not change."""

    start_time: float
    end_time: float
    tree: SuffixTree
    tally: Counts
    usual: dict[str, dict[str, TransitionStats]]

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:16]

    @cached_property
    def branches(self) -> dict[str, list[str]]:
        """The branch points, each with its common next labels."""
        following = self.tally.following
        return {name: common_labels(counts) for name, counts in following.items() if is_branch(name, counts)}

    def surprise_bits(self, name: str, counts: Mapping[str, int]) -> float:
        """Sums over these syllables after a context. One visit is spread over all labels, seen or not."""
        seen = self.tally.following.get(name, {})
        visits, spread = sum(seen.values()) + 1, 1 / (len(self.tree.labels) + 1)
        return sum(n * math.log2(visits / (seen.get(label, 0) + spread)) for label, n in counts.items())


def read_baseline(path: Path, bird: str | None = None) -> Baseline:
    """Reads the output of `songbox grammar --json`. If that names a bird, it must be this one."""
    advice = "give the output of `songbox grammar --json`"
    if not path.is_file():
        raise SongboxError(f"{path}: no such file; {advice}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SongboxError(f"{path}: is over {MAX_FILE_BYTES // 10**6} MB, so it is not a baseline")
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
        baseline = msgspec.json.decode(document.get("baseline", b"null"), type=Baseline)
        owner = msgspec.json.decode(document.get("bird", b"null"))
    except (msgspec.DecodeError, RecursionError) as error:
        raise SongboxError(f"{path}: holds no baseline ({error}); {advice}") from error
    if bird and owner and owner != bird:
        raise SongboxError(
            f"{path}: is the baseline of {owner}, not {bird}; give each bird its own, "
            'or change "bird" in the file if that is the same bird'
        )
    return baseline


def pooled_names(tree: SuffixTree, total: Counts) -> dict[str, str]:
    """Maps branch points that end in the same label to one name for them all, such as `* f`."""
    groups = defaultdict(list)
    for node in tree.nodes:
        name = context_name(node.context)
        if is_branch(name, total.following.get(name, {})):
            groups[f"* {join_labels(node.context[-1:])}"].append(name)
    return {name: pooled for pooled, names in groups.items() if len(names) > 1 for name in names}


def with_pooled(following: dict[str, dict[str, int]], pooled: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """A change that is shared by all of a label's branch points shows sooner in their sum."""
    sums: dict[str, dict[str, int]] = {}
    for name in filter(pooled.__contains__, following):
        add_counts(sums.setdefault(pooled[name], {}), following[name])
    return following | sums


def fit_baseline(songs: Sequence[Song], seed: int = 0) -> Baseline:
    """Two days of song or more are best, as one cannot show how days differ."""
    if len(songs) < MIN_SONGS:
        raise SongboxError(f"a baseline needs at least {MIN_SONGS} songs, and there are {len(songs)}")
    tree = fit_plain_tree([song.labels for song in songs], seed)
    total = tally(tree, songs)
    pooled = pooled_names(tree, total)
    bouts: defaultdict[str, list[tuple[int, int, dict[str, int]]]] = defaultdict(list)
    for song in songs:
        own, when = tally(tree, [song]), (hour_start(song.start_time), local_day(song.start_time))
        for name, counts in with_pooled(own.following, pooled).items():
            bouts[name].append((*when, counts))

    usual: dict[str, dict[str, TransitionStats]] = {}
    for name, counts in sorted(with_pooled(total.following, pooled).items()):
        if name != UNKNOWN and sum(counts.values()) >= MIN_VISITS:
            hours, days, by_bout = zip(*bouts[name], strict=True)
            visits = np.array([sum(bout.values()) for bout in by_bout], float)
            hour, day = (np.unique(each, return_inverse=True)[1] for each in (hours, days))
            usual[name] = {}
            for label in common_labels(counts):
                hits = np.array([bout.get(label, 0) for bout in by_bout], float)
                usual[name][label] = _fit_transition(hits, visits, hour, day)
    times = [song.start_time for song in songs]
    return Baseline(min(times), max(times), tree, total, usual)


def _fit_transition(counts: Floats, visits: Floats, hour: Ints, day: Ints) -> TransitionStats:
    """A nested analysis of variance by the method of moments: bouts within hours within days."""
    total = float(visits.sum())
    probability = float(counts.sum()) / total
    binomial = probability * (1 - probability)
    hour_visits, day_visits = np.bincount(hour, visits), np.bincount(day, visits)
    by_hour = np.bincount(hour, counts)[hour] / hour_visits[hour]
    by_day = np.bincount(day, counts)[day] / day_visits[day]
    bouts, hours, days = len(visits), len(hour_visits), len(day_visits)
    per_hour, per_day = float(hour_visits @ hour_visits) / total, float(day_visits @ day_visits) / total
    hours_in_days = float(visits @ (hour_visits[hour] / day_visits[day]))

    def excess(differences: Floats, expected: float, weight: float) -> float:
        return max(0.0, (float(visits @ differences**2) - expected) / weight) if weight >= 1 else 0.0

    def shrunk(variance: float, visits_each: float) -> float:
        weight = total / visits_each - 1  # An hour or day with little song counts for little.
        return (weight * variance + PRIOR_WEIGHT * 4 * binomial * PRIOR_SD**2) / (weight + PRIOR_WEIGHT)

    noise = binomial + excess(counts / visits - by_hour, binomial * (bouts - hours), bouts - hours)
    hourly = shrunk(excess(by_hour - by_day, noise * (hours - days), total - hours_in_days), per_hour)
    expected = noise * (days - 1) + hourly * (hours_in_days - per_hour)
    daily = shrunk(excess(by_day - probability, expected, total - per_day), per_day)
    estimate = (noise + hourly * per_hour + daily * per_day) / total
    hour_sd, day_sd, estimate_sd = map(math.sqrt, (hourly, daily, estimate))
    dispersion = noise / binomial if binomial else 1.0
    return TransitionStats(probability, dispersion, hour_sd, day_sd, estimate_sd, per_hour)
