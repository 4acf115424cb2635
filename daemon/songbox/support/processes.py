"""A process for a card or a closed loop, which dies with the daemon and can always be killed."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import TypeVar

from songbox.errors import SongboxError

PROCESSES = multiprocessing.get_context("spawn")
ALL_ROWS = -1
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
RELOAD_SIGNALS = () if sys.platform == "win32" else (signal.SIGHUP,)
KILL_SIGNAL = signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL

Shared = TypeVar("Shared")
Report = Callable[[int, str], None]
"""Says why one row has failed."""


class ChildProcess:
    """Its life is read off its own pipe, as multiprocessing loses track of it if the fork server dies."""

    def __init__(self, work: Callable[[Shared, Report], None], shared: Shared) -> None:
        self._faults: dict[int, str] = {}
        self._pipe, childs_end = PROCESSES.Pipe(duplex=False)
        with childs_end:
            self._process = _start(work, shared, childs_end)

    def is_alive(self) -> bool:
        self._listen()
        return not self._pipe.closed

    def fault(self, row: int = ALL_ROWS) -> str:
        """What the process has reported about this row, if anything."""
        self._listen()
        return self._faults.get(row, "")

    def kill(self, grace_s: float = 0) -> None:
        deadline = time.monotonic() + grace_s
        while self.is_alive() and (left_s := deadline - time.monotonic()) > 0:
            self._pipe.poll(left_s)
        if self.is_alive() and self._process.pid:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, KILL_SIGNAL)

    def _listen(self) -> None:
        try:
            while not self._pipe.closed and self._pipe.poll():
                self._faults.update([self._pipe.recv()])
        except (EOFError, OSError):
            self._pipe.close()


def ignore_signals() -> None:
    """These reach the whole process group, but the daemon decides when capture ends."""
    for number in (*STOP_SIGNALS, *RELOAD_SIGNALS):
        signal.signal(number, signal.SIG_IGN)


def _start(*arguments: object) -> BaseProcess:
    """Forked from a small server where possible, so that the cards share one copy of Python and numpy."""
    process: BaseProcess
    if sys.platform == "linux":
        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(["songbox.capture.preload"])
        with suppress(OSError, EOFError):  # the server needs a temporary folder, which a full disk refuses
            process = forks.Process(target=_work, args=arguments, daemon=True)
            process.start()
            return process
    process = PROCESSES.Process(target=_work, args=arguments, daemon=True)
    process.start()
    return process


def _work(work: Callable[[Shared, Report], None], shared: Shared, pipe: Connection) -> None:
    ignore_signals()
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
