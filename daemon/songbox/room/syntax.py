"""The syntax diagram of a box's latest bouts."""

import time
from pathlib import Path

from msgspec import Struct

from songbox.analysis.automaton import MIN_VISITS, fit_automaton
from songbox.analysis.layout import Layout, lay_out
from songbox.grammar.songs import Song
from songbox.room.bouts import latest_bouts
from songbox.store.database import Subject
from songbox.web.routes import Response, json_response

MIN_BOUTS, MAX_BOUTS, MAX_SYLLABLES = 2 * MIN_VISITS, 300, 20_000
REST = 100  # a diagram is kept for this many times the CPU time that it took

_kept: dict[Subject, tuple[float, Response]] = {}


class Syntax(Struct):
    """Without a layout, there are too few bouts, no states, or too many."""

    bouts: int
    min_bouts: int = MIN_BOUTS
    since_time: float | None = None
    states: int = 0
    coverage: float = 0.0
    layout: Layout | None = None


def diagram(state_dir: Path, subject: Subject) -> Response:
    if subject not in _kept or time.monotonic() > _kept[subject][0]:
        before_s = time.thread_time()
        answer = json_response(_fit(_songs(state_dir, subject)))
        _kept[subject] = time.monotonic() + REST * (time.thread_time() - before_s), answer
    return _kept[subject][1]


def _songs(state_dir: Path, subject: Subject) -> list[Song]:
    songs, syllables = [], 0
    for start, end, labels in latest_bouts(state_dir, subject, MAX_BOUTS):
        if (syllables := syllables + len(labels)) <= MAX_SYLLABLES:
            songs.append(Song(labels, [start], [end]))  # the automaton goes by the labels alone
    return songs[::-1]


def _fit(songs: list[Song]) -> Syntax:
    if len(songs) < MIN_BOUTS:
        return Syntax(len(songs))
    automaton = fit_automaton(songs)
    layout = lay_out(automaton, sorted({label for song in songs for label in song.labels}))
    return Syntax(
        len(songs), MIN_BOUTS, songs[0].start_time, len(automaton.states), automaton.coverage, layout
    )
