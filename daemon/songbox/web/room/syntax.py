"""The syntax diagram of a bird's latest bouts."""

import time
from itertools import islice
from pathlib import Path

from songbox.analysis.automaton import MIN_VISITS, fit_automaton
from songbox.analysis.layout import lay_out
from songbox.grammar.bouts import Song
from songbox.store.database.records import FILE_NAME, reading
from songbox.web.room.bird import BirdInBox, stored_bouts

MIN_BOUTS, MAX_BOUTS, MAX_SYLLABLES = 2 * MIN_VISITS, 300, 20_000
MAX_SEARCHED_BOUTS = 5000  # Without this limit, a new model would cause a search of every bout.
CACHE_FACTOR = 100  # A diagram is cached for this many times the CPU time that it took.

_cache: dict[BirdInBox, tuple[float, dict[str, object]]] = {}


def diagram(state_dir: Path, bird: BirdInBox) -> dict[str, object]:
    if bird not in _cache or time.monotonic() > _cache[bird][0]:
        start_s = time.thread_time()
        fitted = _fit(_latest_songs(state_dir, bird))
        _cache[bird] = time.monotonic() + CACHE_FACTOR * (time.thread_time() - start_s), fitted
    return _cache[bird][1]


def _latest_songs(state_dir: Path, bird: BirdInBox) -> list[Song]:
    songs, syllables = [], 0
    with reading(state_dir / FILE_NAME) as database:
        latest = islice(stored_bouts(database, bird), MAX_SEARCHED_BOUTS)
        own = (bout for bout in latest if bout.model == bird.model and not bout.wrong_bird)
        for bout in islice(own, MAX_BOUTS):
            if (syllables := syllables + len(labels := bout.labels)) <= MAX_SYLLABLES:
                # The automaton needs only the labels, so the times are those of the whole bout.
                songs.append(Song(labels, [bout.start_time], [bout.end_time]))
    return songs[::-1]


def _fit(songs: list[Song]) -> dict[str, object]:
    """The layout is None if there are too few bouts, no states, or too many states."""
    if len(songs) < MIN_BOUTS:
        return {"bouts": len(songs), "min_bouts": MIN_BOUTS, "layout": None}
    automaton = fit_automaton(songs)
    return {
        "bouts": len(songs),
        "since_time": songs[0].start_time,
        "states": len(automaton.states),
        "coverage": automaton.coverage,
        "layout": lay_out(automaton, sorted({label for song in songs for label in song.labels})),
    }
