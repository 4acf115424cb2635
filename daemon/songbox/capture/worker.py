"""A capture process, which dies with the daemon and can always be killed."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable

from songbox.capture.ring import PROCESSES, Ring
from songbox.errors import SongboxError

ALL_ROWS = -1

Fill = Callable[[Ring, Callable[[int, str], None]], None]
"""Fills a ring. Its second argument reports why one row has failed."""


class Worker:
    def __init__(self, fill: Fill, ring: Ring) -> None:
        self._faults: dict[int, str] = {}
        self._pipe: multiprocessing.SimpleQueue[tuple[int, str]] = PROCESSES.SimpleQueue()
        self._process = PROCESSES.Process(target=_work, args=(fill, ring, self._pipe), daemon=True)
        self._process.start()

    def is_alive(self) -> bool:
        return self._process.is_alive()

    def fault(self, row: int = ALL_ROWS) -> str:
        """What the process has reported about this row, if anything."""
        while not self._pipe.empty():
            self._faults.update([self._pipe.get()])
        return self._faults.get(row, "")

    def kill(self) -> None:
        self._process.kill()


def _work(fill: Fill, ring: Ring, pipe: "multiprocessing.SimpleQueue[tuple[int, str]]") -> None:
    # These signals reach the whole process group, but the daemon decides when capture ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        fill(ring, lambda row, fault: pipe.put((row, fault)))
    except SongboxError as error:
        pipe.put((ALL_ROWS, str(error)))
    # A normal exit would shut PortAudio down, which can hang or abort once a card is gone.
    os._exit(0)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
