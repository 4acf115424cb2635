"""Takes a bird's saved song through its present model, and into the database, a few passages at a time."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from filelock import FileLock, Timeout

from songbox.config import Box, Config, load_config
from songbox.errors import SongboxError
from songbox.events import ChangeEvent
from songbox.grammar.baseline import Baseline
from songbox.grammar.periods import HOUR_S, hour_start
from songbox.live.preflight import load_baselines
from songbox.model import Model, load_model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.batch import label_files
from songbox.offline.masked import SavedMasks
from songbox.offline.measure import SeriesSource
from songbox.offline.relabel.grammar import check_changes, choose_baseline
from songbox.offline.relabel.measures import measure_rows
from songbox.offline.relabel.recordings import BoxHistory, SavedPassage, find_recordings
from songbox.offline.relabel.rows import make_rows
from songbox.song import Syllable
from songbox.store.database import passages, schema
from songbox.store.database.baselines import BaselineRecord, latest_baseline, write_baseline
from songbox.store.database.counts import CountsKey, move_counts
from songbox.store.database.passages import Passage
from songbox.store.database.records import (
    FILE_NAME,
    choose_birds,
    explaining_errors,
    open_for_writing,
    reading,
)
from songbox.store.folder import LOCK_NAME
from songbox.store.models import ModelCopies
from songbox.store.song.names import safe_name

BATCH_S = 600  # of song. Its rows are stored at once, while the daemon's records wait.
BATCH_HOURS = 8
BUSY_S = 60

Item = TypeVar("Item")


class Outcome(NamedTuple):
    """`waiting` recordings are not in the database, or not yet. `other_bouts` keep another model's labels."""

    model: str
    labelled: int
    restored: int
    waiting: int
    other_bouts: int
    boxes_to_reload: list[str]
    baseline: Baseline | None = None
    changes: Sequence[ChangeEvent] = ()
    withdrawn: Sequence[ChangeEvent] = ()


def birds_with_models(config_path: Path) -> list[str]:
    if not (birds := sorted({box.bird for box in load_config(config_path).box if box.model})):
        raise SongboxError(f"{config_path}: no box has a `model`")
    return birds


def relabel(config_path: Path, bird: str, bad_inputs: BadInputHandler) -> Outcome:
    config = load_config(config_path)
    boxes, model = _present_model(config_path, config, bird)
    chosen, faults = load_baselines(boxes, dict.fromkeys((box.name for box in boxes), model))
    for name, fault in faults.items():
        raise SongboxError(f"box {name}: `baseline`: {fault}")
    state_dir = Path(config.state_dir)
    with reading(path := state_dir / FILE_NAME) as database:
        choose_birds(database, path, bird)
        is_old = schema.version_of(database, path, oldest=1) < schema.SCHEMA_VERSION
    with _locked(state_dir / f"relabel-{safe_name(bird)}.lock", f"{bird} is being relabelled already"):
        if is_old:
            refusal = "an older songbox is running there; start it again with this version, or stop it"
            with _locked(state_dir / LOCK_NAME, refusal), explaining_errors(path):
                open_for_writing(path).close()
        with closing(ModelCopies(state_dir)) as copies:
            copies.keep([model])
            copies.write()
        return _Relabelling(config, boxes, model, chosen, bad_inputs).run()


def _present_model(path: Path, config: Config, bird: str) -> tuple[list[Box], Model]:
    if not (boxes := [box for box in config.box if box.bird == bird]):
        birds = ", ".join(sorted({repr(box.bird) for box in config.box}))
        raise SongboxError(f"{path}: no box has the bird {bird!r}; its birds are {birds}")
    models = {model.hash: model for model in (load_model(box.model) for box in boxes if box.model)}
    if not models:
        raise SongboxError(f"{path}: {bird} has no model; give its box a `model`")
    if len(models) > 1:
        raise SongboxError(f"{path}: the boxes of {bird} have different models; give them the same one")
    return [box for box in boxes if box.model], next(iter(models.values()))


@contextmanager
def _locked(path: Path, refusal: str) -> Iterator[None]:
    try:
        lock = FileLock(path, timeout=0).acquire()
    except Timeout:
        raise SongboxError(f"{path.parent}: {refusal}") from None
    with lock:
        yield


def _is_running_another(database: sqlite3.Connection, key: CountsKey) -> bool:
    """Whether the daemon is counting the box's song under another model."""
    query = "SELECT state FROM statuses WHERE (box, bird) = (?, ?) ORDER BY rowid DESC LIMIT 1"
    if database.execute(query, key[:2]).fetchone() not in (("listening",), ("gap",)):
        return False
    query = (
        "SELECT model FROM minutes WHERE (box, bird) = (?, ?) AND end_time > ? ORDER BY rowid DESC LIMIT 1"
    )
    return database.execute(query, (*key[:2], time.time() - 60)).fetchone() not in (None, (key.model,))


class _Relabelling:
    """Each transaction leaves the database whole, so an interruption loses at most the batch in hand."""

    def __init__(
        self,
        config: Config,
        boxes: list[Box],
        model: Model,
        chosen: dict[str, Baseline],
        bad_inputs: BadInputHandler,
    ) -> None:
        self._path, self._provider = Path(config.state_dir, FILE_NAME), config.provider
        self._bird, self._boxes = boxes[0].bird, [box.name for box in boxes]
        self._model, self._chosen, self._bad_inputs = model, chosen, bad_inputs
        self._free_until = 0.0

    def run(self) -> Outcome:
        bird, model = self._bird, self._model.hash
        with reading(self._path) as database:
            to_reload = [
                box for box in self._boxes if _is_running_another(database, CountsKey(box, bird, model))
            ]
        restored = self._restore()
        history, pending, waiting = self._find_pending()
        labelled, series = 0, SeriesSource(self._model, [self._path])
        for batch in _batches(self._label(pending), lambda each: each[0].passage):
            with reading(self._path) as database:
                live = [passages.live_syllables(database, saved.passage) for saved, _ in batch]
            rows = {
                saved.passage: make_rows(
                    saved, new, own, history.wrong_bird_spans(saved.passage), self._model
                )
                for (saved, new), own in zip(batch, live, strict=True)
            }
            songs = {saved.passage: saved for saved, _ in batch}
            measures = measure_rows(songs, rows, series, self._bad_inputs)
            with self._replacing(rows) as database:
                for passage, own in rows.items():
                    passages.replace_labels(database, passage, model, own, measures.get(passage))
            labelled += sum(len(saved.recordings) for saved, _ in batch)
        with reading(self._path) as database:
            query = "SELECT count(*) FROM bouts WHERE bird = ? AND model != ?"
            (other_bouts,) = database.execute(query, (bird, model)).fetchone()
            query = "SELECT 1 FROM relabellings WHERE (bird, model) = (?, ?) AND NOT is_finished"
            is_changed = bool(database.execute(query, (bird, model)).fetchone())
        outcome = Outcome(model, labelled, restored, waiting, other_bouts, to_reload)
        return self._finish(outcome) if is_changed else outcome

    def _restore(self) -> int:
        """Song that this model has labelled before needs no audio. Returns the number of its recordings."""
        model = self._model.hash
        with reading(self._path) as database:
            known = passages.restorable_passages(database, self._bird, model)
        for batch in _batches(known, lambda passage: passage):
            with self._replacing(batch) as database:
                for passage in batch:
                    passages.restore_labels(database, passage, model)
        return len({name for passage in known for name in passage.recordings.split()})

    def _find_pending(self) -> tuple[BoxHistory, list[SavedPassage], int]:
        model, pending, waiting = self._model.hash, [], 0
        groups = find_recordings(self._path.parent, self._bird, self._bad_inputs)
        with reading(self._path) as database:
            history = BoxHistory(database, self._bird)
            done = {
                each.recordings: own for each, own in passages.stored_passages(database, self._bird).items()
            }
            for recordings in groups:
                if done.get(" ".join(each.name for each in recordings), recordings[0].model) == model:
                    continue
                if not (saved := history.locate(database, recordings)):
                    waiting += len(recordings)
                elif passages.models_in(database, saved.passage) != {model}:
                    pending.append(saved)
        return history, pending, waiting

    def _label(self, pending: list[SavedPassage]) -> Iterator[tuple[SavedPassage, list[Syllable]]]:
        """Yields each passage of which every recording could be read."""
        places = {
            recording.path: (saved, start)
            for saved in pending
            for recording, start in zip(
                saved.recordings,
                accumulate((each.samples for each in saved.recordings), initial=saved.start.sample),
                strict=False,
            )
        }

        def in_stream(path: Path, syllables: Iterator[Syllable]) -> tuple[Path, list[Syllable]]:
            start, syllables = places[path][1], SavedMasks(path).without_presentations(syllables)
            return path, [Syllable(start + each[0], start + each[1], *each[2:]) for each in syllables]

        results = label_files(self._model, places, in_stream, None, self._provider, self._bad_inputs, False)
        parts: dict[Path, list[Syllable]] = {}
        with closing(results):
            for path, parts[path] in results:
                saved = places[path][0]
                if all(each.path in parts for each in saved.recordings):
                    yield saved, [row for each in saved.recordings for row in parts.pop(each.path)]

    def _finish(self, outcome: Outcome) -> Outcome:
        """Sets the baseline, counts the hours under it, and then tells the daemon."""
        bird, model = own = self._bird, self._model.hash
        with reading(self._path) as database:
            fitted = choose_baseline(database, *own)
        with self._writing() as database:  # The last row of a bird and model is the one in use.
            for baseline in filter(None, [fitted, *self._chosen.values()]):
                content = msgspec.json.encode(baseline)
                write_baseline(database, BaselineRecord(*own, baseline is fitted, baseline.id, content))
            database.execute(
                "UPDATE relabellings SET baseline = ? WHERE (bird, model) = (?, ?)",
                (fitted and fitted.id, *own),
            )
        changes, withdrawn = [], []
        with reading(self._path) as database:
            for box in self._boxes:
                if in_use := self._chosen.get(box, fitted):
                    others = [other for other in self._boxes if other != box]
                    found, wrong = check_changes(database, CountsKey(box, *own), others, in_use)
                    changes += found
                    withdrawn += wrong
            in_use = latest_baseline(database, *own)
            hours = database.execute(
                "SELECT DISTINCT box, start_time FROM hours WHERE bird = ?1 "
                "AND end_time > (SELECT min(start_time) FROM passages WHERE bird = ?1) "
                "AND iif(model = ?2, baseline IS NOT ?3, NOT bouts) ORDER BY start_time",
                (*own, in_use and in_use.id),
            ).fetchall()
        for first in range(0, len(hours), BATCH_HOURS):
            with self._writing() as database:
                self._count(database, hours[first : first + BATCH_HOURS], in_use)
        with self._writing() as database:
            for change in withdrawn:
                place = {"run": change.run, "serial": change.serial}
                passages.move_rows(
                    database, "changes", "replaced_changes", "run = :run AND serial = :serial", place
                )
            database.execute("DELETE FROM detectors WHERE (bird, model) = (?, ?)", own)
            database.execute(
                "UPDATE relabellings SET is_finished = 1, time = ? WHERE (bird, model) = (?, ?)",
                (time.time(), bird, model),
            )
        return outcome._replace(baseline=in_use, changes=changes, withdrawn=withdrawn)

    @contextmanager
    def _replacing(self, batch: Iterable[Passage]) -> Iterator[sqlite3.Connection]:
        """A transaction that also counts the passages' hours again."""
        own = self._bird, self._model.hash
        hours = {
            (each.box, hour)
            for each in batch
            for hour in range(hour_start(each.start_time - 1), int(each.end_time) + 2, HOUR_S)
        }
        with self._writing() as database:
            yield database
            self._count(database, sorted(hours), latest_baseline(database, *own))
            # This takes the place of any unfinished relabelling with another model.
            database.execute("UPDATE relabellings SET is_finished = 1 WHERE bird = ?", [self._bird])
            database.execute(
                "INSERT INTO relabellings (bird, model, is_finished) VALUES (?, ?, 0) "
                "ON CONFLICT (bird, model) DO UPDATE SET is_finished = 0",
                own,
            )

    def _count(
        self, database: sqlite3.Connection, hours: Iterable[tuple[str, int]], baseline: Baseline | None
    ) -> None:
        for box, hour in hours:
            move_counts(database, CountsKey(box, self._bird, self._model.hash), hour, baseline)

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        """Opens the file each time, as the daemon may repair it, and leaves it free for half of the time."""
        time.sleep(max(0.0, self._free_until - time.perf_counter()))
        with (
            explaining_errors(self._path, "written"),
            closing(schema.connect(self._path, "rw", timeout=BUSY_S)) as database,
        ):
            with database:
                database.execute("BEGIN IMMEDIATE")
                began = time.perf_counter()
                yield database
            self._free_until = 2 * time.perf_counter() - began


def _batches(items: Iterable[Item], passage_of: Callable[[Item], Passage]) -> Iterator[list[Item]]:
    batch, seconds, hours = [], 0.0, set()
    for item in items:
        batch.append(item)
        passage = passage_of(item)
        seconds += passage.end_time - passage.start_time
        hours.add(hour_start(passage.start_time))
        if seconds >= BATCH_S or len(hours) >= BATCH_HOURS:
            yield batch
            batch, seconds, hours = [], 0.0, set()
    if batch:
        yield batch
