"""Keeps the work of open pages from delaying the daemon's tick, with which it shares the interpreter."""

import pkgutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from songbox.support.jobs import JobProcess
from songbox.web.routes import HttpError, Response, as_response

CPU_SHARE = 0.1  # This is a share of one core.
MAX_CREDIT_S = 0.05
QUERY_TIMEOUT_S = 30.0
MAX_WAITING_QUERIES = 32
_TOO_MANY_PAGES = "too many pages are open; close some"


class CpuBudget:
    """Lets one thread work at a time, and refuses work that exceeds CPU_SHARE."""

    def __init__(self) -> None:
        self._lock, self._credit_s, self._updated = threading.Lock(), MAX_CREDIT_S, time.monotonic()

    @contextmanager
    def spending(self) -> Iterator[None]:
        with self._lock:
            now = time.monotonic()
            self._credit_s = min(MAX_CREDIT_S, self._credit_s + CPU_SHARE * (now - self._updated))
            self._updated = now
            if self._credit_s <= 0:
                raise HttpError(503, _TOO_MANY_PAGES)
            start_s = time.thread_time()
            try:
                yield
            finally:
                self._credit_s -= time.thread_time() - start_s


class QueryWorker(JobProcess):
    """Answers the requests that read the disk or fit a grammar."""

    def __init__(self) -> None:
        super().__init__(QUERY_TIMEOUT_S)
        self._slots = threading.Semaphore(MAX_WAITING_QUERIES)

    def query(self, function: str, *arguments: object) -> Response:
        """The function is given by name, so that the daemon itself never imports the analyses."""
        if not self._slots.acquire(blocking=False):
            raise HttpError(503, _TOO_MANY_PAGES)
        try:
            return self.call(_run_query, function, *arguments)
        finally:
            self._slots.release()


def _run_query(function: str, *arguments: object) -> Response:
    return as_response(pkgutil.resolve_name(f"{__package__}.{function}")(*arguments))
