"""A process for slow work on stored song, which on a thread would starve the tick of the interpreter."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from songbox.errors import SongboxError
from songbox.support import windows
from songbox.support.processes import PROCESSES, ChildProcess, Report

IDLE_S = 60.0
NICENESS = 5

Result = TypeVar("Result")


class JobProcess:
    """Starts with the first call, and ends when there has been none for `idle_s`. Not for the live loop."""

    def __init__(self, patience_s: float | None = None, idle_s: float = IDLE_S) -> None:
        self._patience_s, self._idle_s, self._is_closed = patience_s, idle_s, False
        self._turn = threading.Lock()
        self._running: tuple[ChildProcess, Connection] | None = None

    def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Waits for the function's result or its error. Callers take turns."""
        with self._turn:
            answer: Result | Exception = self._exchange((function, arguments))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._is_closed = True
        if running := self._running:
            running[0].kill()

    def _exchange(self, message: object) -> Any:
        for _ in range(2):  # the process may have ended since the last call
            if self._is_closed:
                return SongboxError("the daemon is stopping")
            worker, pipe = self._running = self._running or self._start()
            is_slow = False
            with suppress(OSError, EOFError):
                if not self._is_closed:  # as it may be by now
                    pipe.send(message)
                    if not (is_slow := not pipe.poll(self._patience_s)):
                        return pipe.recv()
            worker.kill()
            pipe.close()
            self._running = None
            if is_slow:
                return SongboxError("the stored song could not be read in time")
        return SongboxError("the process that reads the stored song has died")

    def _start(self) -> tuple[ChildProcess, Connection]:
        ours, theirs = PROCESSES.Pipe()
        with theirs:
            return ChildProcess(partial(_serve, theirs, self._idle_s)), ours


def lower_priority() -> None:
    """Makes this process give way to the daemon."""
    if sys.platform == "win32":
        windows.lower_priority()
    else:
        os.nice(NICENESS)


def _serve(pipe: Connection, idle_s: float, _: Report) -> None:
    lower_priority()
    with suppress(OSError, EOFError):  # the daemon has gone
        while pipe.poll(idle_s):
            function, arguments = pipe.recv()
            try:
                answer = function(*arguments)
            except SongboxError as error:
                answer = error
            except Exception:
                answer = RuntimeError(traceback.format_exc())  # for the daemon's log
            pipe.send(answer)
