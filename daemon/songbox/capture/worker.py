"""A process for a card or a closed loop, which dies with the daemon and can always be killed."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import TypeVar

from songbox.capture.ring import PROCESSES, Ring
from songbox.errors import SongboxError

ALL_ROWS = -1
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
RELOAD_SIGNALS = () if sys.platform == "win32" else (signal.SIGHUP,)

Shared = TypeVar("Shared")
Report = Callable[[int, str], None]
"""Says why one row has failed."""
Fill = Callable[[Ring, Report], None]


class Worker:
    def __init__(self, work: Callable[[Shared, Report], None], shared: Shared) -> None:
        self._faults: dict[int, str] = {}
        # The child's end stays open here too, so that its death is no error in reading.
        self._pipe, self._childs_end = PROCESSES.Pipe(duplex=False)
        self._process = PROCESSES.Process(target=_work, args=(work, shared, self._childs_end), daemon=True)
        self._process.start()

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def fault(self, row: int = ALL_ROWS) -> str:
        """What the process has reported about this row, if anything."""
        while self._pipe.poll():
            self._faults.update([self._pipe.recv()])
        return self._faults.get(row, "")

    def kill(self, grace_s: float = 0) -> None:
        if grace_s:
            self._process.join(grace_s)
        self._process.kill()


def _work(work: Callable[[Shared, Report], None], shared: Shared, pipe: Connection) -> None:
    # These signals reach the whole process group, but the daemon decides when capture ends.
    for number in (*STOP_SIGNALS, *RELOAD_SIGNALS):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        work(shared, lambda row, fault: pipe.send((row, fault)))
    except SongboxError as error:
        pipe.send((ALL_ROWS, str(error)))
    # A normal exit would shut PortAudio down, which can hang or abort once a card is gone.
    os._exit(0)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
