"""Decides what a bird's playlists play next. All of it follows from the seeds and the past presentations."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Literal, NamedTuple

from songbox.config.tables import MAX_MINUTES_PER_DAY
from songbox.events import PresentationEvent
from songbox.feedback.playlists import LoadedPlaylist, StimulusFile
from songbox.song import SAMPLE_RATE

MAX_ATTEMPTS = 3
"""A stimulus that has been interrupted this often in one repeat is passed over."""
LATENESS_S = 0.1
"""The live loop can lengthen a gap by about this much."""

PlaylistState = Literal["due", "finished", "not due", "capped"]


class Presentation(NamedTuple):
    """One that is still to be played. The gap comes before it."""

    playlist: LoadedPlaylist
    stimulus: StimulusFile
    day: str
    number: int
    repeat: int
    gap_s: float


class Standing(NamedTuple):
    """`done` counts the presentations that are behind it, and `next` is given only if it is `due`."""

    state: PlaylistState
    done: int
    next: Presentation | None = None


@dataclass
class _Progress:
    """A playlist's latest presentation, and what it has played in that repeat."""

    day: str = ""
    number: int = 0
    repeat: int = 1
    attempts: Counter[str] = field(default_factory=Counter)
    done: set[str] = field(default_factory=set)


class PlaylistHistory:
    """What one bird has heard. It knows playlists by name, so it outlasts a change to their keys.

    `other_names` has the seconds that its box has played to birds of other names, by day. They count against
    the cap, as that may be this bird before its name was corrected.
    """

    def __init__(self, stored: Iterable[PresentationEvent] = ()) -> None:
        self.other_names: dict[date, float] = {}
        self.last_offset_time: float | None = None
        self._progress: dict[str, _Progress] = {}
        self._seconds: dict[date, dict[str, float]] = {}
        for event in stored:
            self.add(event)

    def add(self, event: PresentationEvent) -> bool:
        """Returns whether the playlist is done with this stimulus for this repeat."""
        progress = self._progress.get(event.playlist)
        if not progress or event.number == 1 or event.repeat != progress.repeat:
            progress = self._progress[event.playlist] = _Progress(repeat=event.repeat)
        progress.day, progress.number = event.day, event.number
        progress.attempts[event.stimulus] += 1
        if event.outcome == "played" or progress.attempts[event.stimulus] >= MAX_ATTEMPTS:
            progress.done.add(event.stimulus)
        seconds = self._seconds.setdefault(date.fromtimestamp(event.onset_time), {})
        length_s = (event.offset_sample - event.onset_sample) / SAMPLE_RATE
        seconds[event.playlist] = seconds.get(event.playlist, 0) + length_s
        self.last_offset_time = event.offset_time
        return event.stimulus in progress.done

    def seconds_on(self, time: float) -> dict[str, float]:
        """Each playlist's sound on the day of this time."""
        return self._seconds.get(date.fromtimestamp(time), {})

    def standing(self, loaded: LoadedPlaylist, now: float) -> Standing:
        playlist, today = loaded.playlist, loaded.schedule.day_of(now)
        day, tomorrow = str(today), str(today + timedelta(days=1))
        progress = self._progress.get(playlist.name)
        # A change of `hours` can move the day back by one. A wrong clock must not silence it for years.
        if not progress or (playlist.daily and progress.day not in (day, tomorrow)):
            progress = _Progress()
        repeat, left = progress.repeat, [each for each in loaded.stimuli if each.name not in progress.done]
        if not left:
            repeat, left = repeat + 1, list(loaded.stimuli)
        if repeat > playlist.repeats:
            return Standing("finished", playlist.repeats * len(loaded.stimuli))
        done = repeat * len(loaded.stimuli) - len(left)
        if not loaded.schedule.contains(now):
            return Standing("not due", done)

        seed = f"{loaded.seed}/{day if playlist.daily else ''}"
        stimulus = min(left, key=lambda each: _draw(f"{seed}/order/{repeat}/{each.name}"))
        seconds = self.seconds_on(now)
        left_s = min(
            60 * playlist.max_minutes_per_day - seconds.get(playlist.name, 0),
            60 * MAX_MINUTES_PER_DAY
            - sum(seconds.values(), self.other_names.get(date.fromtimestamp(now), 0)),
        )
        if stimulus.duration_s > left_s + 0.5 / SAMPLE_RATE:
            return Standing("capped", done)
        (shortest_s, longest_s), number = playlist.gap_s, progress.number + 1
        gap_s = shortest_s + max(0, longest_s - LATENESS_S - shortest_s) * _draw(f"{seed}/gap/{number}")
        return Standing("due", done, Presentation(loaded, stimulus, day, number, repeat, gap_s))


def _draw(key: str) -> float:
    """A random number from 0 to 1 that depends on the key alone, on every system and in every version."""
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8]) / 2**64
