"""What the tests need from the operating system."""

import sys
import time
from contextlib import contextmanager

import psutil
import pytest


def require_linux(reason):
    """The one way to skip a test on another system. Call it in the test, or in a fixture or helper."""
    if sys.platform != "linux":
        pytest.skip(f"needs Linux: {reason}")


@contextmanager
def full_disk(room_bytes=0):
    """No file of this process can grow past this size."""
    require_linux("a limit on the size of files stands in for a full disk")
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@contextmanager
def time_zone(name):
    require_linux("a running process changes its time zone")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", name)
            time.tzset()
            yield
    finally:
        time.tzset()


@contextmanager
def frozen(pid):
    process = psutil.Process(pid)
    process.suspend()
    try:
        yield
    finally:
        process.resume()
