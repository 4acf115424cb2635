"""Find when a recording began, from its name or from the .rec file beside it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path

from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.evtaf import is_cbin, rec_start_time
from songbox.recordings.formats import named_after
from songbox.recordings.notices import warn_once

_SONGBOX = re.compile(r"(?<!\d)(\d{4}-\d\d-\d\dT\d{6}_\d{3}[-+]\d{4})_")
# The day's serial number, the milliseconds since midnight, then month, day, hour, minute and second.
_SAP = re.compile(r"_(\d{5})[._](\d{1,8})" + 5 * r"_(\d\d?)" + r"(?!\d)")
_SAP_DAY_0 = datetime(1899, 12, 30)
# The date, the time with or without seconds, and the file's number.
_EVTAF = re.compile(r"_(\d{6})_(\d{4})(\d\d)?[._]-?\d+$")
_DAY_FIRST, _YEAR_FIRST = "%d%m%y", "%y%m%d"
_MIN_SPAN_RATIO = 4  # In the wrong order, dates that are days apart lie years apart.


def start_time(path: Path, dates: frozenset[str] = frozenset()) -> float | None:
    """Unix seconds of a recording's first sample, or None if neither gives them.

    `path` is the recording or its label file, and need not exist. Only songbox's own names have a time zone;
    the others are taken to be in this computer's. `dates` are the `dates_in` the names of the recordings that
    are read together, which show whether the day or the year is first.
    """
    audio = recording_of(path)
    stem = audio.stem
    moment = _songbox_time(stem) or _sap_time(stem) or rec_start_time(audio) or _evtaf_time(audio, dates)
    return moment.timestamp() if moment else None


def dates_in(paths: Iterable[Path]) -> frozenset[str]:
    return frozenset(match[1] for path in paths if (match := _EVTAF.search(recording_of(path).stem)))


def recording_of(path: Path) -> Path:
    """The recording that a file is named after, as if it lay beside it. Without a suffix it is a WAV."""
    name = named_after(path)[-1]
    return path.parent / (name if name.lower().endswith(AUDIO_SUFFIXES) else f"{name}.wav")


def _songbox_time(stem: str) -> datetime | None:
    if match := _SONGBOX.search(stem):
        with suppress(ValueError):
            return datetime.strptime(match[1], "%Y-%m-%dT%H%M%S_%f%z")
    return None


def _sap_time(stem: str) -> datetime | None:
    if not (match := _SAP.search(stem)):
        return None
    serial, ms, month, day, hour, minute, second = map(int, match.groups())
    midnight = _SAP_DAY_0 + timedelta(serial)
    if (midnight.month, midnight.day) != (month, day) or hour > 23 or max(minute, second) > 59:
        return None
    seconds = 3600 * hour + 60 * minute + second
    # Some names drop the final zeros of the milliseconds, so these count only where they agree.
    return midnight + timedelta(seconds=ms / 1000 if ms // 1000 == seconds else seconds)


def _evtaf_time(audio: Path, dates: frozenset[str]) -> datetime | None:
    """Other recorders have such names too, with the year first."""
    if not (match := _EVTAF.search(audio.stem)):
        return None
    date, minute, second = match.groups()
    order = _DAY_FIRST if is_cbin(audio) else _date_order(dates or frozenset([date]), bool(second))
    return _if_past(date + minute + (second or "00"), order) if order else None


@lru_cache(maxsize=64)
def _date_order(dates: frozenset[str], has_seconds: bool) -> str | None:
    readings = {
        order: [day for date in sorted(dates) if (day := _if_past(f"{date}000000", order))]
        for order in (_DAY_FIRST, _YEAR_FIRST)
    }
    day_first, year_first = readings.values()
    if day_first == year_first:
        return _DAY_FIRST
    spans = {order: max(days) - min(days) for order, days in readings.items() if len(days) == len(dates)}
    if len(spans) == 1 or (spans and _MIN_SPAN_RATIO * min(spans.values()) < max(spans.values())):
        return min(spans, key=spans.__getitem__)
    if len(dates) == 1 and not has_seconds:  # Within one day, the order changes no hour and no interval.
        warn_once(
            f"taking {min(dates)} in the recordings' names for {day_first[0]:%Y-%m-%d}, as EvTAF writes it; "
            f"if it means {year_first[0]:%Y-%m-%d}, the times of day are right but the date is not"
        )
        return _DAY_FIRST
    warn_once(
        f"names with dates like {min(dates)} give no clock time, as the day or the year may be first; "
        "keep each recording's .rec file beside it, or give the table a column `start`"
    )
    return None


def _if_past(digits: str, date_order: str) -> datetime | None:
    with suppress(ValueError):
        moment = datetime.strptime(digits, f"{date_order}%H%M%S")
        if datetime(1990, 1, 1) < moment < datetime.now() + timedelta(1):
            return moment
    return None
