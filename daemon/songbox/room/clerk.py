"""Answers the page from the disk, in a process of its own."""

import threading
from collections.abc import Callable
from pathlib import Path

from songbox.sideline import IDLE_S, Sideline
from songbox.web.routes import Busy, Response

PATIENCE_S = 30.0
MAX_WAITING = 32


class Clerk:
    def __init__(self, state_dir: Path, idle_s: float = IDLE_S) -> None:
        self._state_dir, self._sideline = state_dir, Sideline(PATIENCE_S, idle_s)
        self._places = threading.Semaphore(MAX_WAITING)

    def ask(self, question: str, *details: object) -> Response:
        if not self._places.acquire(blocking=False):
            raise Busy("too many pages are asking; close some")
        try:
            return self._sideline.call(_answer, question, self._state_dir, *details)
        finally:
            self._places.release()

    def close(self) -> None:
        self._sideline.close()


def _answer(question: str, *details: object) -> Response:
    # Imported here, so that the daemon itself never loads the analyses.
    from songbox.room import bouts, hours, syntax

    answers: dict[str, Callable[..., Response]] = {
        "bouts": bouts.recent,
        "sound": bouts.sound,
        "syntax": syntax.diagram,
        "hours": hours.plots,
    }
    return answers[question](*details)
