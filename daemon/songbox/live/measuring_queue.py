"""Holds the measuring of syllables until the live loop has time to spare, so that no label waits for it."""

import logging
import time
from collections import deque
from collections.abc import Callable
from itertools import count

from songbox.acoustics.measuring import warm_up

SLICE_S = 0.0003  # After this, the loop looks for the results of real-time processes again.
MAX_WAIT_S = 1.0

log = logging.getLogger(__name__)


class MeasuringQueue:
    def __init__(self) -> None:
        self.sound_serials = count(1)
        self._jobs: deque[tuple[float, Callable[[], None]]] = deque()
        self._has_failed = False
        warm_up()

    def add(self, job: Callable[[], None]) -> None:
        self._jobs.append((time.perf_counter(), job))

    def run_briefly(self, spare_s: float) -> bool:
        """Returns whether there was anything to do."""
        had_jobs, end = bool(self._jobs), time.perf_counter() + min(spare_s, SLICE_S)
        while self._jobs and time.perf_counter() < end:
            self._run_next()
        return had_jobs

    def run_overdue(self, max_wait_s: float = MAX_WAIT_S) -> None:
        """A daemon with no time to spare must still measure, or the waiting audio would fill the memory."""
        queued_by = time.perf_counter() - max_wait_s
        while self._jobs and self._jobs[0][0] <= queued_by:
            self._run_next()

    def _run_next(self) -> None:
        try:
            self._jobs.popleft()[1]()
        except Exception:  # The labels matter more than their measures.
            if not self._has_failed:
                log.exception("a syllable could not be measured; any further failures are not reported")
            self._has_failed = True
