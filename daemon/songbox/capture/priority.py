"""Has the system run a thread as soon as it wakes, as far as this user may ask for that."""

import ctypes
import gc
import os
import platform
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from songbox.support import windows

SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # Python has no function for this system call
SHORTEST_SLICE_NS = 100_000


def use_real_time_priority() -> None:
    """Put this thread, and those that it starts, ahead of ordinary work."""
    gc.freeze()  # collecting the libraries' objects would take many blocks
    if sys.platform == "win32":
        windows.raise_priority()
    elif not _go_real_time():
        _use_short_slices()


def has_real_time_priority() -> bool:
    """Found out on a thread that ends at once, as the limits alone do not tell."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_go_real_time).result()


def _go_real_time() -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) != os.SCHED_FIFO:  # as JACK's thread is, with a higher priority
                os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
            return True
    return False


def _use_short_slices() -> None:
    """Since Linux 6.12, any thread may ask for short time slices, and is then run sooner after it wakes."""
    if sys.platform == "linux" and sys.maxsize > 2**32 and (call := SCHED_SETATTR.get(platform.machine())):
        nice = os.getpriority(os.PRIO_PROCESS, 0)
        # struct sched_attr: size, policy, flags, nice, priority, runtime, deadline, period
        attributes = struct.pack("IIQiIQQQ", 48, os.SCHED_OTHER, 0, nice, 0, SHORTEST_SLICE_NS, 0, 0)
        ctypes.CDLL(None).syscall(call, 0, attributes, 0)
