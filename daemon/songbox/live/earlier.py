"""What each box's bird had sung before the box started, in another box, under another model or with none."""

import logging
import sqlite3
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.grammar.periods import day_start
from songbox.live.box import LiveBox
from songbox.live.daemon import Daemon
from songbox.store.database.records import reading
from songbox.web.room.bird import BirdInBox, songs_without_model, stored_bouts

PATIENCE_S = 2.0  # `/status` must answer even if the disk does not

log = logging.getLogger(__name__)


class EarlierSong(NamedTuple):
    """`bouts` are those since `midnight` that the box's own counts lack."""

    midnight: float = 0.0
    bouts: int = 0
    last_recording_time: float | None = None
    relabelling_time: float | None = None


def bird_of(daemon: Daemon, box: LiveBox) -> BirdInBox:
    name, bird, model = box.key
    others = (other.key for other in daemon.boxes.values() if other is not box)
    return BirdInBox(name, bird, model, tuple(other.box for other in others if other.bird == bird))


class EarlierSongReader:
    """Reads it on another thread, once for each box that starts or that takes up relabelled song."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._found: dict[LiveBox, EarlierSong] = {}
        self._reading: Future[None]
        self.update()

    def update(self) -> None:
        """Call it when the daemon has taken up a config. This never waits."""
        self._reading = self._daemon.outputs.background.submit(self._read)

    def by_box(self) -> dict[LiveBox, EarlierSong]:
        if self._reading.done() and not all(map(self._is_current, self._found)):
            self.update()
        wait([self._reading], PATIENCE_S)
        return self._found

    def _is_current(self, box: LiveBox) -> bool:
        return box in self._found and self._found[box].relabelling_time == box.grammar.relabelling_time

    def _read(self) -> None:
        store, boxes = self._daemon.outputs.database, list(self._daemon.boxes.values())
        with suppress(SongboxError):  # the store raises the alert, and what it has written will do
            store.wait_until_written()
        try:
            with reading(store.path) as database:
                self._found = {
                    box: self._found[box]
                    if self._is_current(box)
                    else _look_up(
                        database, store.path.parent, bird_of(self._daemon, box), box.grammar.relabelling_time
                    )
                    for box in boxes
                }
        except (SongboxError, OSError) as error:
            log.error("%s; today's songs will lack those from other boxes and models", error)


def _look_up(
    database: sqlite3.Connection, state_dir: Path, bird: BirdInBox, relabelling_time: float | None
) -> EarlierSong:
    since = day_start(time.time())
    total, own = database.execute(
        "SELECT count(*), total(box = ? AND model = ?) FROM bouts "
        "WHERE bird = ? AND onset_time >= ? AND NOT wrong_bird",
        (bird.box, bird.model, bird.name, since),
    ).fetchone()
    if total > own:  # seldom, so that most boxes need no row read here
        total = sum(not bout.wrong_bird for bout in stored_bouts(database, bird, since))
    latest = songs_without_model(database, state_dir, bird, 1)
    return EarlierSong(
        since, max(0, total - int(own)), latest[0].end_time if latest else None, relabelling_time
    )
