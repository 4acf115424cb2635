"""Answers the page from the disk, in a process of its own."""

import threading
from collections.abc import Callable
from pathlib import Path

from songbox.support.jobs import IDLE_S, JobProcess
from songbox.web.routes import Busy, Response

PATIENCE_S = 30.0
MAX_WAITING = 32


class QueryWorker:
    def __init__(self, state_dir: Path, idle_s: float = IDLE_S) -> None:
        self._state_dir, self._process = state_dir, JobProcess(PATIENCE_S, idle_s)
        self._places = threading.Semaphore(MAX_WAITING)

    def ask(self, question: str, *details: object) -> Response:
        if not self._places.acquire(blocking=False):
            raise Busy("too many pages are asking; close some")
        try:
            return self._process.call(_answer, question, self._state_dir, *details)
        finally:
            self._places.release()

    def close(self) -> None:
        self._process.close()


def _answer(question: str, *details: object) -> Response:
    # Imported here, so that the daemon itself never loads the analyses.
    from songbox.web.room import bouts, hours, syntax

    answers: dict[str, Callable[..., Response]] = {
        "bouts": bouts.recent,
        "sound": bouts.sound,
        "syntax": syntax.diagram,
        "hours": hours.plots,
    }
    return answers[question](*details)
