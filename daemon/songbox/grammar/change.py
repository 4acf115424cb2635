"""Says, bout by bout, when a transition has left the range that it kept in the baseline.

Each common transition has cumulative-sum tests, up and down. They weigh a move against the edge of the
bird's usual range, not against its mean, so ordinary hours and days add up to nothing.
"""

import math
from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from songbox.grammar.baseline import Baseline, TransitionStats, pooled_names, with_pooled
from songbox.grammar.bouts import Song
from songbox.grammar.counts import add_counts, tally
from songbox.grammar.figures import common_labels

ALARM_NATS = 8.0
MAX_BOUT_NATS = ALARM_NATS / 4  # One odd or mislabelled bout is not a change.
MIN_MARGIN = 0.04
MOVES = ((1.0, 0.18), (2.5, 0.08))
"""A fast and a slow test each have a usual range in standard deviations, and a move beyond its edge."""
HOUR_CAUTION = 1.25
NEW_LEVEL_VISITS = 500
MAX_PROBABILITY = 0.995


class GrammarChange(Struct, frozen=True):
    """After `context`, the probability of `label` went from `old` to `new`, at about `since_time`.

    `new` is the share in the `visits` that raised the alarm, so it tends to overstate the move.
    """

    time: float
    since_time: float
    context: str
    label: str
    old: float
    new: float
    visits: int


class _CusumTest(Struct):
    label: str
    old: float
    hit_nats: float
    miss_nats: float
    nats: float = 0.0
    since_time: float = 0.0
    hits: int = 0
    visits: int = 0


class DetectorState(Struct):
    """All that a detector remembers, by context name. The database holds it as JSON."""

    tests: dict[str, list[_CusumTest]]
    after_alarm: dict[str, dict[str, int]] = field(default_factory=dict, name="settling")


class ChangeDetector:
    """After an alarm, a context's next visits set its new level, so one change is reported once."""

    def __init__(self, baseline: Baseline, state: DetectorState | None = None) -> None:
        self.baseline = baseline
        self.state = state or DetectorState({name: list(_tests(own)) for name, own in baseline.usual.items()})
        self._pooled = pooled_names(baseline.tree, baseline.tally)

    def add(self, song: Song) -> list[GrammarChange]:
        """Takes songs in the order that they were sung, and returns the changes that this one confirms."""
        changes = []
        # A playback hides some of a pool's contexts and not others, which would look like a change.
        pooled = {} if song.masked else self._pooled
        for name, counts in with_pooled(tally(self.baseline.tree, [song]).following, pooled).items():
            if name in self.state.after_alarm:
                self._learn_new_level(name, counts)
            elif change := self._test(name, counts, song.start_time):
                changes.append(change)
                self.state.after_alarm[name] = {}
                if self._pooled.get(name) in self.state.tests:  # Their sum would report the same change.
                    self.state.after_alarm[self._pooled[name]] = {}
        return changes

    def _test(self, name: str, counts: dict[str, int], time: float) -> GrammarChange | None:
        visits, alarm = sum(counts.values()), None
        for test in self.state.tests.get(name, ()):
            hits = counts.get(test.label, 0)
            nats = test.nats + min(hits * test.hit_nats + (visits - hits) * test.miss_nats, MAX_BOUT_NATS)
            if nats <= 0:
                test.nats = 0.0
                continue
            if not test.nats:
                test.since_time, test.hits, test.visits = time, 0, 0
            test.nats = nats
            test.hits += hits
            test.visits += visits
            if nats >= (alarm.nats if alarm else ALARM_NATS):
                alarm = test
        if alarm is None:
            return None
        new = alarm.hits / alarm.visits
        return GrammarChange(time, alarm.since_time, name, alarm.label, alarm.old, new, alarm.visits)

    def _learn_new_level(self, name: str, counts: dict[str, int]) -> None:
        seen = self.state.after_alarm[name]
        add_counts(seen, counts)
        visits = sum(seen.values())
        if visits < NEW_LEVEL_VISITS:
            return
        before = self.baseline.usual[name]
        widest = max(before.values(), key=_sd)
        now = {}
        for label in common_labels(seen):
            usual, share = before.get(label, widest), seen[label] / visits
            sampling_sd = math.sqrt(usual.bout_dispersion * share * (1 - share) / visits)
            # These visits lie in a few hours of one day, so they share that time's variation.
            estimate_sd = _sd(replace(usual, estimate_sd=sampling_sd))
            now[label] = replace(usual, probability=share, estimate_sd=estimate_sd)
        self.state.tests[name] = list(_tests(now))
        del self.state.after_alarm[name]


def _sd(usual: TransitionStats, visits: float = NEW_LEVEL_VISITS) -> float:
    """How far the true probability strays from the estimate, on average over this many visits."""
    hours = max(1.0, visits / usual.visits_per_hour)
    return math.hypot(usual.hour_sd / math.sqrt(hours), usual.day_sd, usual.estimate_sd)


def _dispersion(usual: TransitionStats, margin_in_moves: float) -> float:
    """How many visits are worth one independent draw.

    An hour's visits share that hour's variation. A margin already makes false alarms rarer, as if the
    threshold were 1 + 2 * margin / move times higher, so only the rest of the variation need slow the test.
    """
    binomial = max(usual.probability * (1 - usual.probability), 1 - MAX_PROBABILITY)
    hourly = usual.bout_dispersion + usual.visits_per_hour * usual.hour_sd**2 / binomial
    return max(usual.bout_dispersion, HOUR_CAUTION * hourly / (1 + 2 * margin_in_moves))


def _tests(transitions: dict[str, TransitionStats]) -> Iterator[_CusumTest]:
    for label, usual in transitions.items():
        for deviations, move in MOVES:
            needed_visits = ALARM_NATS / (2 * move**2)
            margin = max(MIN_MARGIN, deviations * _sd(usual, needed_visits))
            dispersion = _dispersion(usual, margin / move)
            for side in (-1, 1):
                edge = usual.probability + side * margin
                if 1 - MAX_PROBABILITY < edge < MAX_PROBABILITY and 0 <= usual.probability + side * move <= 1:
                    moved = min(max(edge + side * move, 1 - MAX_PROBABILITY), MAX_PROBABILITY)
                    hit, miss = math.log(moved / edge), math.log((1 - moved) / (1 - edge))
                    yield _CusumTest(label, usual.probability, hit / dispersion, miss / dispersion)
