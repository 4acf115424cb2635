"""The memory that the closed loop's processes share. Times are time.monotonic()."""

import ctypes
import pickle
from typing import Generic, TypeVar

from songbox.support.processes import PROCESSES

Content = TypeVar("Content")


class Parcel(Generic[Content]):
    """Something large for a process. As a plain argument, it would hold up the daemon's start of it."""

    def __init__(self, content: Content) -> None:
        packed = pickle.dumps(content)
        self._bytes = PROCESSES.RawArray(ctypes.c_char, len(packed))
        ctypes.memmove(self._bytes, packed, len(packed))

    def open(self) -> Content:
        content: Content = pickle.loads(self._bytes)
        return content


class Vitals(ctypes.Structure):
    """Of one process."""

    _fields_ = (
        ("beat", ctypes.c_double),  # when it last went round; 0 until it works
        ("daemon_beat", ctypes.c_double),  # when the daemon last did
        ("is_stopping", ctypes.c_bool),
        ("card", ctypes.c_char * 1024),  # the card that a speaker opened first
    )


class Cue(ctypes.Structure):
    """A loop's request for one target's sound, and the speaker's answer. Each writes its count last."""

    _fields_ = (
        ("deadline", ctypes.c_double),  # the latest time for the sound to reach the output
        ("asked", ctypes.c_int64),
        ("start", ctypes.c_double),  # when it does, or 0 if it was too late
        ("answered", ctypes.c_int64),
    )
