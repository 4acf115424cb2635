"""Carries a bird's baseline and its changes of grammar over to the relabelled song."""

import logging
import math
import sqlite3
import time
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import asdict

from songbox.events import VERSION, ChangeEvent, SyllableEvent
from songbox.grammar.baseline import Baseline
from songbox.grammar.change import ChangeDetector
from songbox.grammar.periods import local_day
from songbox.live.baselines import fit_first_days
from songbox.offline.relabel.rows import same_syllables
from songbox.song import UNKNOWN
from songbox.store.database.baselines import baseline_by_id
from songbox.store.database.changes import find_changes, is_same_change, stored_changes
from songbox.store.database.counts import CountsKey
from songbox.store.database.passages import WITHIN, Passage, models_in, stored_passages
from songbox.store.database.records import read_events
from songbox.store.database.songs import counted_songs
from songbox.support.times import format_time

COMPARED_SYLLABLES = 5000
MIN_OF_CLASS = 20
MIN_AGREEMENT = 0.9  # Below this, a class has been split, merged or renamed.

log = logging.getLogger(__name__)


def choose_baseline(database: sqlite3.Connection, bird: str, model: str) -> Baseline | None:
    """The bird's first days under the new labels, or their earlier baseline if that song has been deleted."""
    first = next(counted_songs(database, bird, model, -math.inf, math.inf), None)
    rows = database.execute("SELECT model, id FROM baselines WHERE bird = ? AND is_fitted", [bird]).fetchall()
    earlier = [
        (baseline, owner)
        for owner, baseline_id in rows
        if (baseline := baseline_by_id(database, baseline_id))
        and (not first or local_day(baseline.start_time) < local_day(first.start_time))
    ]
    for baseline, owner in sorted(earlier, key=lambda each: each[0].start_time):
        if owner == model or _keeps_classes(database, bird, owner, model):
            return baseline
    if earlier:
        log.warning(
            "the baseline starts again, since its song from %s is no longer saved, and the new model "
            "does not name the same classes as the model that labelled it",
            format_time(min(baseline.start_time for baseline, _ in earlier)),
        )
    return fit_first_days(database, bird, model, time.time())


def _keeps_classes(database: sqlite3.Connection, bird: str, old_model: str, model: str) -> bool:
    """Compares the two models on the earliest song that both have labelled, where it has drifted least."""
    pairs: Counter[tuple[str, str]] = Counter()
    where = f"{WITHIN} AND model = :model AND NOT wrong_bird ORDER BY serial"

    def rows_of(passage: Passage, model: str, table: str) -> list[SyllableEvent]:
        return list(read_events(database, SyllableEvent, where, passage._asdict() | {"model": model}, table))

    for passage, present in stored_passages(database, bird).items():
        if present == model and (old := rows_of(passage, old_model, "replaced_syllables")):
            new = rows_of(passage, model, "syllables")
            pairs.update((row.label, other.label) for row, other in same_syllables(old, new))
        if pairs.total() >= COMPARED_SYLLABLES:
            break
    counts = Counter(label for label, _ in pairs.elements() if label != UNKNOWN)
    common = [label for label, count in counts.items() if count >= MIN_OF_CLASS]
    return bool(common) and all(pairs[label, label] >= MIN_AGREEMENT * counts[label] for label in common)


def check_changes(
    database: sqlite3.Connection, key: CountsKey, other_boxes: Sequence[str], baseline: Baseline
) -> tuple[list[ChangeEvent], list[ChangeEvent]]:
    """Returns the changes under the present labels, and the stored ones that these do not bear out."""
    found, _ = find_changes(database, key, other_boxes, ChangeDetector(baseline), baseline.end_time)
    passages = stored_passages(database, key.bird)

    def is_relabelled(change: ChangeEvent) -> bool:
        own = (each for each in passages if each.start_time <= change.time <= each.end_time)
        return any(each.box == change.box and change.model not in models_in(database, each) for each in own)

    own = VERSION, key.box, key.bird, "", 0, 0
    return [ChangeEvent(*own, **asdict(change), baseline=baseline.id, model=key.model) for change in found], [
        stored
        for stored in stored_changes(database, key.bird, other_boxes)
        if stored.since_time > baseline.end_time  # A later baseline cannot judge it.
        and is_relabelled(stored)
        and not any(is_same_change(change, stored) for change in found)
    ]
