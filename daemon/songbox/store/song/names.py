"""The names of the folders and files that hold saved song."""

import hashlib
import re
import sys
from datetime import datetime
from functools import lru_cache

from songbox.config import Box

MAX_NAME_BYTES = 80
SONG_FOLDER, UNFINISHED_FOLDER = "song", "unfinished"
UNLABELLED, LABELLED = "_unlabelled", "_model-labelled-"
NAME = r"(?P<name>(?P<bird>[\w%~-]+)_(?P<start>\d{4}-\d\d-\d\dT\d{6}_\d{3}[-+]\d{4})_(?P<box>[\w%~-]+))"
_ENDING = rf"(?:{UNLABELLED}|(?P<labelled>{LABELLED}[0-9a-f]{{8}}))\.(?P<suffix>wav|csv)"
FINISHED_NAME = re.compile(NAME + _ENDING)
UNFINISHED_NAME = re.compile(rf"[\d-]+ {NAME}\.part")

# Windows keeps some names for devices, and makes no folder of them.
_DEVICE = r"|^(?=(?:con|prn|aux|nul|(?:com|lpt)[0-9¹²³])\Z)."
_UNSAFE = re.compile(r"[^\w-]" + (_DEVICE if sys.platform == "win32" else ""), re.IGNORECASE)


def recording_name(box: Box, start_time: float) -> str:
    """A recording's name, up to the part that says whether it has labels."""
    start = datetime.fromtimestamp(start_time).astimezone()
    stamp = f"{start:%Y-%m-%dT%H%M%S}_{start.microsecond // 1000:03}{start:%z}"
    return f"{safe_name(box.bird)}_{stamp}_{safe_name(box.name)}"


def start_time_of(name: re.Match[str]) -> float:
    """Raises ValueError if there is no such time."""
    stamp = name["start"].replace("-", "", 2).replace("_", ".")  # This is ISO 8601's basic form.
    return datetime.fromisoformat(stamp).timestamp()


@lru_cache(maxsize=4096)
def safe_name(text: str) -> str:
    """A bird's or box's name as one part of a path. Different names stay different."""
    name = re.sub(_UNSAFE, lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    start = name.encode()[: MAX_NAME_BYTES - 13].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"
