"""When a target gives feedback, and when a playlist plays: their dates, and their hours of the day."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple, Self, get_args

from songbox.config.tables import Playlist, Target
from songbox.errors import SongboxError
from songbox.events import Phase
from songbox.support.times import (
    AmbiguousDateError,
    DailySpan,
    day_comes_first,
    format_time,
    parse_datetime,
    parse_time,
)

NEVER = 3e10  # Unix seconds. A later date, such as 9999-12-31, is past what some systems can convert.


class Schedule(NamedTuple):
    starts: dict[Phase, float]
    """The phases that have a date, in order, with Unix times."""
    hours: DailySpan | None

    @classmethod
    def of(cls, target: Target) -> Self:
        dates = {phase: text for phase in get_args(Phase) if (text := getattr(target, f"{phase}_from"))}
        day_first = day_comes_first(dates.values())
        starts = {phase: _parse_date(f"{phase}_from", text, day_first) for phase, text in dates.items()}
        for earlier, later in pairwise(starts):
            if starts[earlier] >= starts[later]:
                raise SongboxError(f"`{later}_from` is not after `{earlier}_from`; correct one of the dates")
        return cls(starts, _parse_hours(target.hours))

    def phase_at(self, time: float) -> Phase | None:
        """It is None without dates, and before a dated baseline."""
        if begun := [phase for phase, start in self.starts.items() if start <= time]:
            return begun[-1]
        before: dict[Phase | None, Phase] = {"training": "baseline", "washout": "training"}
        return before.get(next(iter(self.starts), None))

    def next_phase(self, time: float) -> tuple[Phase, float] | None:
        return next(((phase, start) for phase, start in self.starts.items() if start > time), None)

    def is_training(self, time: float) -> bool:
        return not self.starts or self.phase_at(time) == "training"

    def is_in_hours(self, time: float) -> bool:
        return not self.hours or self.hours.contains(time)

    def is_on(self, time: float) -> bool:
        return self.is_training(time) and self.is_in_hours(time)

    def describe(self, time: float) -> str:
        """The present phase and the next, or nothing if the target is always on."""
        parts = []
        if self.starts:
            phase = self.phase_at(time)
            since = f" since {format_time(self.starts[phase])}" if phase in self.starts else ""
            parts.append(f"in {phase}{since}" if phase else "not begun")
            parts += ["so there is no feedback"] * (phase != "training")
        if self.hours and self.is_training(time):
            span = _format_hours(self.hours)
            parts.append(f"feedback only from {span}" + ", so not now" * (not self.is_in_hours(time)))
        if coming := self.next_phase(time):
            return f"{', '.join(parts)}; {coming[0]} begins {format_time(coming[1])}"
        return ", ".join(parts) + "; no later phase has a date" * (
            self.phase_at(time) not in (None, "washout")
        )


class PlaylistSchedule(NamedTuple):
    start_time: float
    end_time: float
    hours: DailySpan | None

    @classmethod
    def of(cls, playlist: Playlist) -> Self:
        first, last = playlist.play_from, playlist.play_until
        day_first = day_comes_first(filter(None, (first, last)))
        start = _parse_date("play_from", first, day_first) if first else -math.inf
        end = _parse_date("play_until", last, day_first) if last else math.inf
        start, end = (math.inf if time > NEVER else time for time in (start, end))
        is_date = last and ":" not in last and end < math.inf
        if is_date and (moment := datetime.fromtimestamp(end)).time() == moment.min.time():
            end = datetime.combine(moment, moment.max.time()).timestamp()  # a date alone includes its day
        if start >= end:
            raise SongboxError("`play_until` is not after `play_from`; correct one of the dates")
        return cls(start, end, _parse_hours(playlist.hours))

    def contains(self, time: float) -> bool:
        return self.start_time <= time < self.end_time and (not self.hours or self.hours.contains(time))

    def describe(self) -> str:
        parts = [f"each day from {_format_hours(self.hours)}" if self.hours else "at any hour"]
        ends = {"not before": self.start_time, "not after": self.end_time}
        return ", ".join(
            parts + [f"{word} {format_time(at)}" for word, at in ends.items() if math.isfinite(at)]
        )

    def day_of(self, time: float) -> date:
        """Hours that run over midnight belong to the day on which they begin."""
        is_overnight = self.hours and self.hours.start_s > self.hours.end_s
        start_s = self.hours.start_s if self.hours and is_overnight else 0
        return (datetime.fromtimestamp(time) - timedelta(seconds=start_s)).date()


def _format_hours(hours: DailySpan) -> str:
    return " to ".join("{:02.0f}:{:02.0f}".format(*divmod(seconds // 60, 60)) for seconds in hours)


def _parse_hours(text: str | None) -> DailySpan | None:
    try:
        return DailySpan.parse(text) if text else None
    except SongboxError as error:
        raise SongboxError(f"`hours`: {error}") from error


def _parse_date(key: str, text: str, day_first: bool | None) -> float:
    """Only a date with its whole year will do, as "today" would be another day at each restart."""
    if re.match(r"\s*\d{4}([-/.]\d|\d{4}(?!\d))", text):
        try:
            return parse_time(text)
        except SongboxError as error:
            if "clear date" not in str(error):
                raise SongboxError(f"`{key}`: {error}") from error
    elif re.search(r"\b(19|20)\d\d\b", text):
        for whole in (text, f"{text} 00:00"):
            with suppress(ValueError, OverflowError, OSError):
                try:
                    return parse_datetime(whole, day_first).timestamp()
                except AmbiguousDateError:
                    raise SongboxError(
                        f"`{key}`: in {text!r} the day or the month may come first; "
                        'put the year first, as in "2026-03-28"'
                    ) from None
    raise SongboxError(f'`{key}`: {text!r} is not a clear date; write "2026-03-28" or "2026-03-28 14:30"')
