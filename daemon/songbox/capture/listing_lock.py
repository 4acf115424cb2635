"""Lets one process at a time list the sound cards.

Listing opens each card for a moment, and a card that is open is missing from another process's list.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

WAIT_S = 8.0
POLL_S = 0.01
# Every account can lock this folder, and so can the service, whose /tmp is private.
HARDWARE_FOLDER = "/dev/snd"


@contextmanager
def listing_lock() -> Iterator[None]:
    """Goes on without the lock after WAIT_S, as its holder may have hung."""
    with ExitStack() as stack:
        with suppress(OSError):
            _acquire(stack)
        yield


def _locked_folder() -> str:
    """A computer without sound hardware has no card that two accounts could share."""
    folders = HARDWARE_FOLDER, os.environ.get("XDG_RUNTIME_DIR", "")
    return next(filter(os.path.isdir, folders), "/dev")


def _acquire(stack: ExitStack) -> None:
    if sys.platform == "linux":
        import fcntl

        folder = os.open(_locked_folder(), os.O_RDONLY)
        stack.callback(os.close, folder)
        deadline = time.perf_counter() + WAIT_S
        while time.perf_counter() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(POLL_S)
    else:
        from filelock import FileLock

        stack.enter_context(FileLock(Path(tempfile.gettempdir(), "songbox-cards.lock"), timeout=WAIT_S))
