"""Exports stored events, hours or losses as CSV."""

import csv
import json
import logging
import re
import sqlite3
import tempfile
from operator import add, countOf, itemgetter
from pathlib import Path
from typing import Any, TextIO

from songbox.errors import SongboxError
from songbox.store.database.losses import read_losses, summarise
from songbox.store.database.records import DamagedDatabaseError, choose_birds, explaining_errors, reading
from songbox.store.database.repair import UNREADABLE, salvage
from songbox.store.database.schema import INDEXED_TABLES, REPLACED_TABLES, TIME_COLUMNS
from songbox.store.song.places import PLACE_COLUMNS, ROW_COLUMNS, PlaceFinder
from songbox.support.spreadsheets import text_cell

USERS_TEXT = (
    "box", "bird", "label", "context", "detail", "sounds_like", "heard_as", "target", "pattern", "cause",
    "playlist", "stimulus",
)  # fmt: skip
ESCAPE_CELLS = {"catch": "0", "outcome": "'escape'", "played_sample": "NULL"}
PAGE_ROWS = 20_000

log = logging.getLogger(__name__)


def export(
    path: Path, what: str, bird: str | None, since: float, until: float, out: TextIO, labels: str = "present"
) -> int:
    """Writes the rows with an onset from `since` to just before `until`, or the spans that overlap that.

    `labels` is `present`, `live` for the rows that the daemon published, or the start of a model's hash.
    From a damaged database it writes all that can be read, and then raises an error.
    """
    table = _Export(what, bird, since, until, out, _labels_condition(what, labels), path.parent)
    try:
        with explaining_errors(path):
            table.write_from(path)
    except DamagedDatabaseError as error:
        with tempfile.TemporaryDirectory() as folder, explaining_errors(path):
            losses = salvage(path, copy := Path(folder, path.name))
            if not any(loss.cause == UNREADABLE for loss in losses):
                table.write_from(copy)
        raise SongboxError(
            f"{path}: is damaged, so the output has only the rows that can still be read"
            f"{''.join(f'; {loss.message}' for loss in losses[:3])}. `songbox run` repairs the file"
        ) from error
    return table.count


def _labels_condition(what: str, labels: str) -> str:
    """Returns an SQL condition that picks among the present and the replaced rows, or nothing."""
    if (labels := labels.lower()) == "present":
        return ""
    if what not in REPLACED_TABLES:
        raise SongboxError(f"--labels: applies only to {', '.join(REPLACED_TABLES)}")
    if labels == "live":
        return "serial > 0"
    if not re.fullmatch("[0-9a-f]{4,}", labels):
        raise SongboxError(f"--labels: give `present`, `live` or the start of a model's hash, not {labels!r}")
    return f"model GLOB '{labels}*'"


class _Export:
    """Reads a page of rows before it writes them, because an open read makes the daemon's log grow."""

    def __init__(
        self,
        what: str,
        bird: str | None,
        since: float,
        until: float,
        out: TextIO,
        chosen_labels: str,
        state_dir: Path,
    ) -> None:
        self.count = 0
        self._what, self._bird, self._since, self._until = what, bird, since, until
        self._tables = ["triggers", "escapes"] if what == "renditions" else [what]
        self._chosen_labels = chosen_labels
        if chosen_labels:
            self._tables.append(REPLACED_TABLES[what])
        self._writer = csv.writer(out, lineterminator="\n")
        self._columns: list[str] = []
        self._places = PlaceFinder(state_dir) if what in ("syllables", "sounds") else None
        self._wrong_birds, self._is_relabelling = 0, False
        self._pitch_rules: set[tuple[Any, ...]] = set()

    def write_from(self, path: Path) -> None:
        """Goes on from where an earlier call was interrupted."""
        with reading(path) as database:
            chosen = choose_birds(database, path, self._bird)
            losses = read_losses(database, self._bird, self._since, self._until)
            header = database.execute(f"SELECT * FROM {self._tables[0]} LIMIT 0")
            relabelled = self._relabelled(database, chosen)
            self._is_relabelling = not all(is_finished for _, is_finished, _ in relabelled)
        if not self._columns:
            self._columns = [name for name, *_ in header.description]
            self._writer.writerow([*self._columns, *(PLACE_COLUMNS if self._places else ())])
        while self._since < self._until:
            with reading(path) as database:
                end = self._page_end(database, chosen)
                rows = database.execute(self._query(), (json.dumps(chosen), self._since, end)).fetchall()
                self._is_relabelling |= self._relabelled(database, chosen) != relabelled
                if self._places:
                    keys = list(map(itemgetter(*map(self._columns.index, ROW_COLUMNS)), rows))
                    rows = list(map(add, rows, self._places.find(database, keys)))
            self._write(rows)
            self._since = end
        if losses and self._what != "losses":
            log.warning("%s", summarise(losses))
        self._warn_of_mixed_rows()

    def _relabelled(self, database: sqlite3.Connection, birds: list[str]) -> list[Any]:
        """Each page is read on its own, so a relabelling could replace a bout that is half written."""
        rows = database.execute("SELECT bird, is_finished, time FROM relabellings")
        return [row for row in rows if row[0] in birds]

    def _page_end(self, database: sqlite3.Connection, birds: list[str]) -> float:
        """Returns a time before which no bird has more than its share of a page."""
        share = max(PAGE_ROWS // max(len(birds), 1), 500)
        ends = [
            end
            for table in self._tables
            if table in INDEXED_TABLES
            for bird in birds
            for (end,) in database.execute(
                f"SELECT onset_time FROM {table} WHERE bird = ? AND onset_time > ? "
                "ORDER BY onset_time LIMIT 1 OFFSET ?",
                (bird, self._since, share),
            )
        ]
        if (page_end := float(min([*ends, self._until]))) <= self._since:
            raise ValueError("the index of times is out of order")
        return page_end

    def _query(self) -> str:
        source = self._what
        if source == "renditions":
            cells = ", ".join(ESCAPE_CELLS.get(name, name) for name in self._columns)
            source = f"(SELECT * FROM triggers UNION ALL SELECT {cells} FROM escapes)"
        elif self._chosen_labels:
            parts = (f"SELECT * FROM {table} WHERE {self._chosen_labels}" for table in self._tables)
            source = f"({' UNION ALL '.join(parts)})"
        time = TIME_COLUMNS[self._tables[0]]
        start = "end_time > ?" if "end_time" in self._columns else f"{time} >= ?"
        birds = "bird IN (SELECT value FROM json_each(?))" + " OR bird IS NULL" * (self._what == "losses")
        return f"SELECT * FROM {source} WHERE ({birds}) AND {start} AND {time} < ? ORDER BY {time}"

    def _write(self, rows: list[Any]) -> None:
        place = self._columns.index
        # A damaged cell raises its error here, before any of the page has been written.
        for at in map(place, set(USERS_TEXT).intersection(self._columns)):
            if any(cell and text_cell(cell) != cell for cell in set(map(itemgetter(at), rows))):
                rows = [(*row[:at], row[at] and text_cell(row[at]), *row[at + 1 :]) for row in rows]
        self._writer.writerows(rows)
        self.count += len(rows)
        if "wrong_bird" in self._columns:
            self._wrong_birds += countOf(map(itemgetter(place("wrong_bird")), rows), 1)
        if "pitch_window_ms" in self._columns:
            rule_of = itemgetter(*map(place, ("bird", "target", "pitch_window_ms", "pitch_range_hz")))
            self._pitch_rules.update(rule for rule in map(rule_of, rows) if rule[2])

    def _warn_of_mixed_rows(self) -> None:
        if self._is_relabelling and self._what in REPLACED_TABLES:
            log.warning("`songbox relabel` had not finished; let it finish, and export again")
        if self._wrong_birds:
            log.warning(
                "%d rows are another bird's song; leave out those with `wrong_bird` 1", self._wrong_birds
            )
        if len(self._pitch_rules) > len({rule[:2] for rule in self._pitch_rules}):
            log.warning(
                "a target's pitch was measured in more than one way; compare only rows with the same "
                "`pitch_window_ms` and `pitch_range_hz`"
            )
