"""Read the .rec file in which EvTAF describes each .cbin, a recording without a header."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.support.times import parse_datetime

CBIN_SUFFIX = ".cbin"
_MAX_CHANNELS = 256
_MAX_RATE_HZ = 10**7
_HEAD_BYTES = 1 << 16  # the rest is a log of feedback
_CREATED = re.compile(r"^File created:(?: *\w+,)?(.{0,60}?\d:\d\d:\d\d(?: ?[AP]M)?)", re.I | re.M)


class CbinHeader(NamedTuple):
    rate: int
    channels: int
    frames: int
    """This is 0 if the file does not say."""


def is_cbin(path: Path) -> bool:
    return path.suffix.lower() == CBIN_SUFFIX


def read_rec(cbin: Path) -> CbinHeader:
    path = rec_path(cbin)
    try:
        text = _head(path)
    except OSError as error:
        raise SongboxError(
            f"{cbin}: needs {path.name} beside it, for its sample rate and channels ({error.strerror})"
        ) from error

    def field(name: str, most: float) -> int:
        match = re.search(
            rf"\b{name}[ \t]*=[ \t]*(\d{{1,15}}([.,]\d*)?(e[-+]?\d\d?\d?)?)[ \t]*$", text, re.I | re.M
        )
        value = float(match[1].replace(",", ".")) if match else 0
        return round(value) if value <= most else 0

    rec = CbinHeader(field("ADFREQ", _MAX_RATE_HZ), field("Chans", _MAX_CHANNELS), field("Samples", 2**53))
    if not (rec.rate and rec.channels):
        missing = "`Chans = 2`, for the channels" if rec.rate else "`ADFREQ = 32000`, for the sample rate"
        raise SongboxError(f"{path}: needs a line like {missing} of {cbin.name}")
    # With the wrong count the channels would be read as one, at the wrong speed.
    if rec.frames and (size := cbin.stat().st_size) >= 2 * rec.frames * (rec.channels + 1):
        raise SongboxError(
            f"{path}: gives {rec.frames} samples in {rec.channels} channel(s), but {cbin.name} holds "
            f"{size // 2} in all; correct `Chans` or `Samples`"
        )
    return rec


def rec_start_time(audio: Path) -> datetime | None:
    """The local time at which the recording began, if a .rec file beside it gives one."""
    with suppress(OSError, ValueError):
        match = _CREATED.search(_head(rec_path(audio)))
        if match and 1970 < (moment := parse_datetime(match[1])).year < 3000:
            return moment
    return None


def is_from_moove(notmat: Path) -> bool:
    """Moove writes a .rec too, with lines of its own, for the recording that a .not.mat file labels."""
    audio = notmat.parent / (notmat.name[: -len(".not.mat")] or notmat.name)
    return (path := rec_path(audio)).is_file() and "Hand Classified" in _head(path)


def rec_path(audio: Path) -> Path:
    names = [audio.with_suffix(".rec"), audio.with_suffix(".REC"), audio.with_name(f"{audio.name}.rec")]
    return next(filter(Path.exists, names), names[0])


def _head(path: Path) -> str:
    with path.open(encoding="latin-1") as file:
        return file.read(_HEAD_BYTES)
