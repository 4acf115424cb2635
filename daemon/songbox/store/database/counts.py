"""The counts of song by the hour and by the minute."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from songbox.events import Repeats
from songbox.grammar.baseline import Baseline
from songbox.grammar.counts import Counts, count_songs
from songbox.grammar.periods import HOUR_S, hour_start, minute_start
from songbox.grammar.windows import count_listening
from songbox.song import SAMPLE_RATE
from songbox.store.database.baselines import baseline_by_id, latest_baseline
from songbox.store.database.schema import insert
from songbox.store.database.songs import LONGEST_BOUT_S, counted_songs

DAMAGED = "damaged"  # This stands for a row's baseline. It matches none, so the row is counted again.
PERIODS = {"hours": (HOUR_S, hour_start), "minutes": (60, minute_start)}

log = logging.getLogger(__name__)


class CountsKey(NamedTuple):
    """Counts of different birds or models are never added up."""

    box: str
    bird: str
    model: str


class CountsIncrement(NamedTuple):
    """Counts to add to a minute and to its hour. Rows are only added to, so no restart overwrites one."""

    key: CountsKey
    minute: int
    counts: Counts
    baseline: Baseline | None = None


class _StoredRepeats(msgspec.Struct):
    """The only part of the stored figures that is a count."""

    repeats: list[Repeats]


def write_increments(database: sqlite3.Connection, increments: Sequence[CountsIncrement]) -> None:
    for name, (_, period_of) in PERIODS.items():
        by_row = defaultdict(list)
        for each in increments:
            by_row[each.key, period_of(each.minute)].append(each)
        for (key, start), own in by_row.items():
            CountsTable(database, name, key).add(start, own)
    database.executemany(
        "DELETE FROM minutes WHERE (box, bird, model) = (?, ?, ?) AND start_time < ?",
        {(*each.key, each.minute - HOUR_S) for each in increments},
    )


def recount_since(database: sqlite3.Connection, box: str, bird: str, since: float, until: float) -> None:
    """Counts a box's rows in a time range again, from its stored bouts."""
    for name in PERIODS:
        rows = database.execute(
            f"SELECT model, start_time, baseline, heard_s FROM {name} "
            "WHERE (box, bird) = (?, ?) AND end_time > ? AND start_time < ?",
            (box, bird, since, until),
        ).fetchall()
        for model, start, baseline_id, heard_s in rows:
            table = CountsTable(database, name, CountsKey(box, bird, model))
            baseline = baseline_by_id(database, baseline_id)
            table.write(start, table.recount(start, heard_s, baseline), baseline)


def move_counts(database: sqlite3.Connection, key: CountsKey, hour: int, baseline: Baseline | None) -> None:
    """Counts an hour again after a relabelling. Each earlier model gives up `heard_s` as it has bouts."""
    box, bird, model = key
    for name in PERIODS:
        heard = {hour: 0.0} if name == "hours" else {}
        for other, start, baseline_id, bouts, heard_s in database.execute(
            f"SELECT model, start_time, baseline, bouts, heard_s FROM {name} "
            "WHERE (box, bird) = (?, ?) AND start_time >= ? AND start_time < ?",
            (box, bird, hour, hour + HOUR_S),
        ).fetchall():
            heard[start] = heard.get(start, 0) + heard_s
            if other != model:
                table = CountsTable(database, name, CountsKey(box, bird, other))
                left = table.recount(start, 0, own := baseline_by_id(database, baseline_id))
                left.heard_s = heard_s * min(left.bouts / bouts, 1) if bouts else 0
                heard[start] -= left.heard_s
                table.write(start, left, own) if left.following else table.delete(start)
        table = CountsTable(database, name, key)
        for start, heard_s in heard.items():
            table.write(start, table.recount(start, heard_s, baseline), baseline)


def recount_missing_hours(database: sqlite3.Connection) -> None:
    """Counts the hours without a row from the bouts, and takes their `heard_s` from the statuses."""
    heard: defaultdict[tuple[str, str, int], float] = defaultdict(float)
    for box, bird, start, end in database.execute(
        f"SELECT box, bird, time, until FROM (SELECT *, lead(time - lost_samples / {SAMPLE_RATE}.0, 1, "
        "latest_time) OVER (PARTITION BY run, box ORDER BY serial) AS until FROM statuses JOIN runs "
        "USING (run)) WHERE state IN ('listening', 'gap') AND sounds_like ISNULL AND until > time"
    ):
        for minute, counts in count_listening(start, end).items():
            heard[box, bird, hour_start(minute)] += counts.heard_s
    sung = defaultdict(set)
    for box, bird, model, *times in database.execute(
        "SELECT box, bird, model, onset_time, offset_time FROM bouts WHERE NOT wrong_bird"
    ):
        for time in times:
            sung[box, bird, hour_start(time)].add(model)
    intact = set(database.execute("SELECT box, bird, start_time FROM hours"))
    latest_models: dict[tuple[str, str], str] = {}  # A silent hour goes to the model of the song before it.
    for hour in sorted({*heard, *sung}):
        box, bird, start = hour
        for model in sorted(sung.get(hour) or [latest_models.get((box, bird), "")]):
            latest_models[box, bird] = model
            if hour not in intact:
                table = CountsTable(database, "hours", CountsKey(box, bird, model))
                baseline = latest_baseline(database, bird, model)
                table.write(start, table.recount(start, heard.pop(hour, 0), baseline), baseline)


class CountsTable:
    """One key's rows in `hours` or `minutes`, by their start time."""

    def __init__(self, database: sqlite3.Connection, name: str, key: CountsKey) -> None:
        self._database, self._name, self._key = database, name, key
        self._length_s, self._period_of = PERIODS[name]

    def read(self, first: float, last: float, baseline: Baseline | None) -> dict[int, Counts]:
        """Returns the rows that start in this range, counted under this baseline."""
        wanted_id = baseline and baseline.id
        return {
            start: counts if stored_id == wanted_id else self.recount(start, counts.heard_s, baseline)
            for start, stored_id, counts in self._rows(first, last)
        }

    def add(self, start: int, increments: Sequence[CountsIncrement]) -> None:
        total, baseline = Counts(), increments[-1].baseline
        baseline_ids = {each.baseline and each.baseline.id for each in increments}
        for _, stored_id, stored in self._rows(start, start):
            baseline_ids.add(stored_id)
            total = stored
        for each in increments:
            total.add(each.counts)
        if len(baseline_ids) > 1:  # Counts under different trees do not add up.
            total = self.recount(start, total.heard_s, baseline)
        self.write(start, total, baseline)

    def recount(self, start: int, heard_s: float, baseline: Baseline | None) -> Counts:
        """Counts a row's song again from the stored bouts."""
        box, bird, model = self._key
        end = start + self._length_s
        songs = counted_songs(self._database, bird, model, start - LONGEST_BOUT_S, end, box)
        own = (song for song in songs if song.onsets_s[-1] >= start)
        return count_songs(baseline, own, self._period_of).get(start, Counts()).add(Counts(heard_s=heard_s))

    def write(self, start: int, counts: Counts, baseline: Baseline | None) -> None:
        counts.heard_s = max(counts.heard_s, 0)  # Time that is taken back can differ by a clock's drift.
        span = {"start_time": start, "end_time": start + self._length_s}
        insert(self._database, self._name, [self._key._asdict() | span | counts.summary(baseline)])

    def delete(self, start: int) -> None:
        query = f"DELETE FROM {self._name} WHERE (box, bird, model, start_time) = (?, ?, ?, ?)"
        self._database.execute(query, (*self._key, start))

    def heard_since(self, first: float) -> dict[int, float]:
        query = f"SELECT start_time, heard_s FROM {self._name} WHERE (box, bird, model) = (?, ?, ?)"
        return dict(self._database.execute(f"{query} AND start_time >= ?", (*self._key, first)))

    def _rows(self, first: float, last: float) -> Iterator[tuple[int, str | None, Counts]]:
        rows = self._database.execute(
            f"SELECT start_time, baseline, bouts, contexts, figures, heard_s FROM {self._name} "
            "WHERE (box, bird, model) = (?, ?, ?) AND start_time BETWEEN ? AND ?",
            (*self._key, first, last),
        )
        for start, baseline_id, bouts, contexts, figures, heard_s in rows.fetchall():
            try:
                repeats = msgspec.json.decode(figures, type=_StoredRepeats).repeats
                following = msgspec.json.decode(contexts, type=dict[str, dict[str, int]])
            except (msgspec.DecodeError, TypeError):
                log.warning("a damaged row of `%s` for %s is counted again", self._name, self._key.bird)
                yield start, DAMAGED, Counts(heard_s=heard_s)
            else:
                runs = {each.label: each.lengths for each in repeats}
                yield start, baseline_id, Counts(bouts, following, runs, heard_s)
