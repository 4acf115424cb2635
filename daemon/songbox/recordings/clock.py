"""Find when a recording began, from its name or from the .rec file beside it."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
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


def start_time(path: Path) -> float | None:
    """Unix seconds of a recording's first sample, or None if neither gives them.

    `path` is the recording or its label file, and need not exist. Only songbox's own names have a time zone;
    the others are taken to be in this computer's.
    """
    audio = recording_of(path)
    stem = audio.stem
    moment = (
        _songbox_time(stem) or _sap_time(stem) or rec_start_time(audio) or _evtaf_time(stem, is_cbin(audio))
    )
    return moment.timestamp() if moment else None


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


def _evtaf_time(stem: str, from_evtaf: bool) -> datetime | None:
    if not (match := _EVTAF.search(stem)):
        return None
    date, minute, second = match.groups()
    day_first, year_first = (
        _if_past(date + minute + (second or "00"), order) for order in ("%d%m%y", "%y%m%d")
    )
    if from_evtaf or year_first in (None, day_first):
        return day_first
    if second or not day_first:  # other recorders have such names too, with the year first
        warn_once(
            "names like BIRD_YYMMDD_HHMMSS.N give no clock time, as the day or the year may be first; "
            "keep each recording's .rec file beside it"
        )
        return None
    warn_once("reading names like BIRD_DDMMYY_HHMM.N as EvTAF writes them, with the day first")
    return day_first


def _if_past(digits: str, date_order: str) -> datetime | None:
    with suppress(ValueError):
        moment = datetime.strptime(digits, f"{date_order}%H%M%S")
        if datetime(1990, 1, 1) < moment < datetime.now() + timedelta(1):
            return moment
    return None
