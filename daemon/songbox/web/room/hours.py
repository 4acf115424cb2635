"""The data for the plots of a bird's stored hours."""

import time
from pathlib import Path

import msgspec
from msgspec import Struct

from songbox.analysis.display import (
    MIN_PLOTTED_SYLLABLES,
    MIN_PLOTTED_VISITS,
    common_branches,
    short_contexts,
)
from songbox.events import Branch, BranchPoint, Figures
from songbox.grammar.counts import Counts
from songbox.grammar.figures import branch_point, figures
from songbox.grammar.periods import HOUR_S, hour_start
from songbox.grammar.tree import last_label
from songbox.store.database.records import FILE_NAME, reading
from songbox.web.room.bird import BirdInBox, boxes_of, stored_bouts

MAX_BRANCH_POINTS, MAX_BRANCHES = 4, 4

Contexts = dict[str, dict[str, int]]


class PlottedHour(Struct):
    start_time: int
    utc_offset_s: int
    heard_s: float = 0.0
    bouts: int = 0
    entropy_bits: float | None = None
    surprise_bits: float | None = None


def plots(state_dir: Path, bird: BirdInBox, count: int) -> dict[str, object]:
    """Bouts count in any box and under any model. All else is from the present baseline only.

    Another baseline has other contexts, so its entropy would look like a change in the song.
    """
    starts = [hour_start(time.time() - back * HOUR_S) for back in reversed(range(count))]
    hours = {start: PlottedHour(start, time.localtime(start).tm_gmtoff) for start in starts}
    contexts_by_hour: dict[int, Contexts] = {}
    with reading(state_dir / FILE_NAME) as database:
        boxes = boxes_of(database, bird)
        among = f"bird = ? AND box IN ({', '.join('?' * len(boxes))})"
        # If the bird spent an hour in two boxes, the row with more song comes last, and wins.
        rows = database.execute(
            "SELECT start_time, model, heard_s, baseline, contexts, figures FROM hours "
            f"WHERE {among} AND start_time >= ? AND model != '' ORDER BY start_time, bouts",
            (bird.name, *boxes, starts[0]),
        ).fetchall()
        changes = database.execute(
            f"SELECT time FROM changes WHERE {among} AND time >= ? AND measure ISNULL",
            (bird.name, *boxes, starts[0]),
        ).fetchall()
        for bout in stored_bouts(database, bird, starts[0]):
            if not bout.wrong_bird and (hour := hours.get(hour_start(bout.start_time))):
                hour.bouts += 1
    latest = next((baseline for _, model, _, baseline, *_ in reversed(rows) if model == bird.model), None)
    for start, model, heard_s, baseline, contexts, stored in rows:
        if hour := hours.get(start):
            hour.heard_s = min(hour.heard_s + heard_s, HOUR_S)
            if baseline == latest and (latest or model == bird.model):
                contexts_by_hour[start] = msgspec.json.decode(contexts, type=Contexts)
                own = msgspec.json.decode(stored, type=Figures)
                if own.syllables >= MIN_PLOTTED_SYLLABLES:
                    hour.entropy_bits, hour.surprise_bits = own.entropy_bits, own.surprise_bits
    return {
        "hours": list(hours.values()),
        "branch_points": _branch_points([contexts_by_hour.get(start, {}) for start in hours]),
        "change_times": [at for (at,) in changes],
    }


def _branch_points(hours: list[Contexts]) -> list[tuple[str, object]]:
    """Returns the busiest contexts, each with the hourly probabilities of its common next labels."""
    total = Counts()
    for contexts in hours:
        total.add(Counts(following=contexts))
    plotted = {}
    for point in sorted(figures(total).branch_points, key=_is_repeat):
        common = common_branches(point)
        labels = [branch.label for branch in point.branches if branch.label in common][:MAX_BRANCHES]
        counts = [contexts.get(point.context, {}) for contexts in hours]
        branches = {label: [_branch(label, own) for own in counts] for label in sorted(labels)}
        if any(map(any, branches.values())):
            plotted[point.context] = branches
        if len(plotted) == MAX_BRANCH_POINTS:
            break
    return list(zip(short_contexts(list(plotted)), plotted.values(), strict=True))


def _is_repeat(point: BranchPoint) -> bool:
    """A repeated syllable has many visits, but a choice between two other syllables says more."""
    return last_label(point.context) in common_branches(point)


def _branch(label: str, counts: dict[str, int]) -> Branch | None:
    if sum(counts.values()) < MIN_PLOTTED_VISITS:
        return None
    return next(each for each in branch_point("", {label: 0} | counts).branches if each.label == label)
