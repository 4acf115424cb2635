"""Holds the measuring of syllables until the live loop has time to spare, so that no label waits for it."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from itertools import count

from songbox.acoustics.measuring import warm_up
from songbox.song import SAMPLE_RATE, Audio

SLICE_S = 0.0003  # After this, the loop looks for the results of real-time processes again.
GATHER_S = 0.1  # Many syllables in a row cost less, as the code and its tables stay in the processor's cache.
JOB_S, JOB_S_PER_SAMPLE = 2e-4, 1.5e-8  # about twice as long as measuring takes
OVERDUE_AFTER_S, OVERDUE_SLICE_S, MAX_LAG_S = 1.0, 0.01, 0.3
MAX_WAITING_SAMPLES = 500 * SAMPLE_RATE  # 64 MB, or about 5,000 syllables
WARNING_INTERVAL_S = 600

Job = Callable[[Audio | None], None]
"""Measures a syllable in this audio, and stores the result."""

log = logging.getLogger(__name__)


class MeasuringQueue:
    def __init__(self) -> None:
        self.sound_serials = count(1)
        self._jobs: deque[tuple[float, Job, Audio]] = deque()
        self._waiting_samples, self._gathered_by = 0, -math.inf
        self._warned: dict[str, float] = {}
        warm_up()

    def add(self, job: Job, audio: Audio | None) -> None:
        if audio is None:
            self._run(job, None)
        elif self._waiting_samples < MAX_WAITING_SAMPLES:
            self._jobs.append((time.perf_counter(), job, audio))
            self._waiting_samples += len(audio)
        else:
            self._warn("the computer is too busy, so some syllables have no measures but duration and gap")
            self._run(job, None)

    def run_briefly(self, spare_s: float) -> bool:
        """Starts only what will end before the next tick is due. Returns whether it did anything."""
        start, elapsed_s, has_run = time.perf_counter(), 0.0, False
        if self._jobs and self._jobs[0][0] <= start - GATHER_S:
            self._gathered_by = start
        while self._jobs and self._jobs[0][0] <= self._gathered_by and elapsed_s < SLICE_S:
            if elapsed_s + JOB_S + JOB_S_PER_SAMPLE * len(self._jobs[0][2]) > spare_s:
                break
            self._run_next()
            elapsed_s, has_run = time.perf_counter() - start, True
        return has_run

    def run_overdue(self, lag_s: float) -> None:
        """A loop that never has time to spare still measures, unless it is in danger of losing audio."""
        start = time.perf_counter()
        while self._jobs and self._jobs[0][0] <= start - OVERDUE_AFTER_S and lag_s < MAX_LAG_S:
            self._run_next()
            if time.perf_counter() > start + OVERDUE_SLICE_S:
                break

    def run_all(self) -> None:
        while self._jobs:
            self._run_next()

    def _run_next(self) -> None:
        _, job, audio = self._jobs.popleft()
        self._waiting_samples -= len(audio)
        self._run(job, audio)

    def _run(self, job: Job, audio: Audio | None) -> None:
        try:
            job(audio)
        except Exception as error:  # The labels matter more than their measures.
            self._warn("a syllable could not be measured", error)

    def _warn(self, message: str, error: Exception | None = None) -> None:
        if (now := time.perf_counter()) > self._warned.get(message, -math.inf) + WARNING_INTERVAL_S:
            self._warned[message] = now
            log.warning("%s", message, exc_info=error)
