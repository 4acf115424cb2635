"""Keeps a child process running."""

import logging
import time
from collections.abc import Callable

from songbox.support.processes import RETRY_S, ChildProcess

log = logging.getLogger(__name__)


class Supervisor:
    """Starts the process, and starts it again when it dies or makes no progress. No method waits."""

    def __init__(self, name: str, start: Callable[[], ChildProcess], start_timeout_s: float) -> None:
        self.name, self.fault = name, ""
        self.process: ChildProcess | None = None
        self._start, self._start_timeout_s = start, start_timeout_s
        self._deadline = 0.0  # for the next progress, or with no process for the next attempt

    @property
    def seconds_left(self) -> float:
        """Until the process counts as stuck."""
        return max(0.0, self._deadline - time.monotonic())

    def expect_progress(self, timeout_s: float) -> None:
        self._deadline = time.monotonic() + timeout_s

    def check(self, if_stuck: str, if_dead: str) -> bool:
        """Call it often. Returns whether there is a new fault, for which these are the default messages."""
        is_due = not self.seconds_left
        if not self.process:
            if is_due:
                self.process = self._start()
                self.expect_progress(self._start_timeout_s)
            return False
        is_alive = self.process.is_alive()
        if is_alive and not is_due:
            return False
        return self.restart(self.process.fault() or (if_stuck if is_alive else if_dead))

    def restart(self, fault: str, after_s: float = RETRY_S) -> bool:
        """Returns whether the fault is a new one."""
        self.stop()
        self._deadline = time.monotonic() + after_s
        is_new, self.fault = fault != self.fault, fault
        if is_new:
            log.error("%s: %s", self.name, fault)
        return is_new

    def stop(self, grace_s: float = 0) -> None:
        if self.process:
            self.process.kill(grace_s)
        self.process = None
