"""Bounds the work that pages do inside the daemon, where it competes with the tick for the interpreter."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from songbox.web.routes import Busy

SHARE = 0.1  # of one core
SAVED_S = 0.05  # the most that builds up while nobody asks


class CpuBudget:
    """Work is done one piece at a time, and refused once it has used up its share of CPU time."""

    def __init__(self) -> None:
        self._lock, self._left_s, self._topped_up = threading.Lock(), SAVED_S, time.monotonic()

    @contextmanager
    def spending(self) -> Iterator[None]:
        with self._lock:
            now = time.monotonic()
            self._left_s, self._topped_up = min(SAVED_S, self._left_s + SHARE * (now - self._topped_up)), now
            if self._left_s <= 0:
                raise Busy("too many pages are watching; close some")
            before_s = time.thread_time()
            try:
                yield
            finally:
                self._left_s -= time.thread_time() - before_s
