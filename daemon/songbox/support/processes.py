"""A child process, which dies with the daemon and can always be killed."""

import atexit
import ctypes
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Generic, TypeVar

from songbox.errors import SongboxError

PROCESSES = multiprocessing.get_context("spawn")
RETRY_S = 1.5
if sys.platform == "win32":
    STOP_SIGNALS, RELOAD_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGBREAK), ()
    KILL_SIGNAL = signal.SIGTERM
else:
    STOP_SIGNALS, RELOAD_SIGNALS = (signal.SIGTERM, signal.SIGINT), (signal.SIGHUP,)
    KILL_SIGNAL = signal.SIGKILL

Content = TypeVar("Content")
Report = Callable[[Hashable, str], None]
"""Says why one part of the work has failed, while the rest goes on."""


class ChildProcess:
    """Its life is read off its own pipe, as multiprocessing loses track of it if the fork server dies."""

    def __init__(self, work: Callable[[Report], None]) -> None:
        self._faults: dict[Hashable, str] = {}
        self._pipe, childs_end = PROCESSES.Pipe(duplex=False)
        with childs_end:
            self._process = _start(work, childs_end)

    def is_alive(self) -> bool:
        self._listen()
        return not self._pipe.closed

    def fault(self, part: Hashable = None) -> str:
        """What the process has reported about this part, or by default why it ended."""
        self._listen()
        return self._faults.get(part, "")

    def kill(self, grace_s: float = 0) -> None:
        deadline = time.monotonic() + grace_s
        while self.is_alive() and (left_s := deadline - time.monotonic()) > 0:
            self._pipe.poll(left_s)
        if self.is_alive() and self._process.pid:
            with suppress(ProcessLookupError, PermissionError):  # Windows refuses if it is already ending.
                os.kill(self._process.pid, KILL_SIGNAL)

    def _listen(self) -> None:
        try:
            while not self._pipe.closed and self._pipe.poll():
                self._faults.update([self._pipe.recv()])
        except (EOFError, OSError):
            self._pipe.close()


class SharedPickle(Generic[Content]):
    """Something large for a child process. As a plain argument, it would hold up the parent."""

    def __init__(self, content: Content) -> None:
        packed = pickle.dumps(content)
        self._bytes = PROCESSES.RawArray(ctypes.c_char, len(packed))
        ctypes.memmove(self._bytes, packed, len(packed))

    def load(self) -> Content:
        content: Content = pickle.loads(self._bytes)
        return content


@atexit.register
def _kill_children() -> None:
    """They ignore SIGTERM, so Python would wait for ever for one that an unfinished reload has left."""
    for child in multiprocessing.active_children():
        child.kill()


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


def _work(work: Callable[[Report], None], pipe: Connection) -> None:
    ignore_signals()
    threading.Thread(target=die_with_parent, daemon=True).start()
    try:
        work(lambda part, fault: pipe.send((part, fault)))
    except SongboxError as error:
        pipe.send((None, str(error)))
    # A normal exit would shut PortAudio down, which can hang or abort once a card is gone.
    os._exit(0)


def die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
