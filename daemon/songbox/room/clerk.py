"""A process that answers from the disk, so that no query or fit shares an interpreter with the tick."""

import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from songbox.capture.ring import PROCESSES
from songbox.capture.worker import Report, Worker
from songbox.errors import SongboxError
from songbox.web.routes import Busy, Response

IDLE_S = 60.0
PATIENCE_S = 30.0
MAX_WAITING = 32
NICENESS = 5


class Clerk:
    """Starts with the first question, and ends when there has been none for `idle_s`."""

    def __init__(self, state_dir: Path, idle_s: float = IDLE_S) -> None:
        self._state_dir, self._idle_s, self._is_closed = state_dir, idle_s, False
        self._turn, self._places = threading.Lock(), threading.Semaphore(MAX_WAITING)
        self._running: tuple[Worker, Connection] | None = None

    def ask(self, question: str, *details: object) -> Response:
        if not self._places.acquire(blocking=False):
            raise Busy("too many pages are asking; close some")
        try:
            with self._turn:
                answer = self._exchange((question, self._state_dir, *details))
        finally:
            self._places.release()
        if isinstance(answer, Exception):
            raise answer
        return answer

    def close(self) -> None:
        self._is_closed = True
        if running := self._running:
            running[0].kill()

    def _exchange(self, message: tuple[object, ...]) -> Response | Exception:
        for _ in range(2):  # the process may have ended since the last question
            if self._is_closed:
                return Busy("the daemon is stopping")
            worker, pipe = self._running = self._running or self._start()
            is_slow = False
            with suppress(OSError, EOFError):
                pipe.send(message)
                if not (is_slow := not pipe.poll(PATIENCE_S)):
                    answer: Response | Exception = pipe.recv()
                    return answer
            worker.kill()
            pipe.close()
            self._running = None
            if is_slow:
                break
        return SongboxError("the stored song could not be read in time")

    def _start(self) -> tuple[Worker, Connection]:
        ours, theirs = PROCESSES.Pipe()
        with theirs:
            return Worker(_serve, (theirs, self._idle_s)), ours


def _serve(shared: tuple[Connection, float], _: Report) -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)
    # Imported here, so that the daemon itself never loads the analyses.
    from songbox.room import bouts, hours, syntax

    answers: dict[str, Callable[..., Response]] = {
        "bouts": bouts.recent,
        "sound": bouts.sound,
        "syntax": syntax.diagram,
        "hours": hours.plots,
    }
    pipe, idle_s = shared
    with suppress(OSError, EOFError):  # the daemon has gone
        while pipe.poll(idle_s):
            question, *details = pipe.recv()
            try:
                answer: Response | Exception = answers[question](*details)
            except SongboxError as error:
                answer = error
            except Exception:
                answer = RuntimeError(traceback.format_exc())  # for the daemon's log
            pipe.send(answer)
