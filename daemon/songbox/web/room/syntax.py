"""The syntax diagram of a bird's latest bouts."""

import time
from itertools import islice
from pathlib import Path

from msgspec import Struct

from songbox.analysis.automaton import MIN_VISITS, fit_automaton
from songbox.analysis.layout import Layout, lay_out
from songbox.grammar.songs import Song
from songbox.store.database.records import FILE_NAME, reading
from songbox.web.room.bird import Bird, stored_bouts
from songbox.web.routes import Response, json_response

MIN_BOUTS, MAX_BOUTS, MAX_SYLLABLES = 2 * MIN_VISITS, 300, 20_000
SEARCHED = 5000  # of the latest bouts, so that a new model costs no long search
REST = 100  # a diagram is kept for this many times the CPU time that it took

_kept: dict[Bird, tuple[float, Response]] = {}


class Syntax(Struct):
    """Without a layout, there are too few bouts, no states, or too many."""

    bouts: int
    min_bouts: int = MIN_BOUTS
    since_time: float | None = None
    states: int = 0
    coverage: float = 0.0
    layout: Layout | None = None


def diagram(state_dir: Path, bird: Bird) -> Response:
    if bird not in _kept or time.monotonic() > _kept[bird][0]:
        before_s = time.thread_time()
        answer = json_response(_fit(_songs(state_dir, bird)))
        _kept[bird] = time.monotonic() + REST * (time.thread_time() - before_s), answer
    return _kept[bird][1]


def _songs(state_dir: Path, bird: Bird) -> list[Song]:
    songs, syllables = [], 0
    with reading(state_dir / FILE_NAME) as database:
        latest = islice(stored_bouts(database, bird), SEARCHED)
        own = (bout for bout in latest if bout.model == bird.model and not bout.wrong_bird)
        for bout in islice(own, MAX_BOUTS):
            if (syllables := syllables + len(labels := bout.labels)) <= MAX_SYLLABLES:
                # The automaton goes by the labels alone.
                songs.append(Song(labels, [bout.start_time], [bout.end_time]))
    return songs[::-1]


def _fit(songs: list[Song]) -> Syntax:
    if len(songs) < MIN_BOUTS:
        return Syntax(len(songs))
    automaton = fit_automaton(songs)
    layout = lay_out(automaton, sorted({label for song in songs for label in song.labels}))
    return Syntax(
        len(songs), MIN_BOUTS, songs[0].start_time, len(automaton.states), automaton.coverage, layout
    )
