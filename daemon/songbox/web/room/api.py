"""The requests of the room's page."""

import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from songbox.errors import SongboxError
from songbox.web.monitoring import DaemonServer
from songbox.web.room.limits import CpuBudget, QueryWorker
from songbox.web.room.strip import BoxSnapshot, next_strip
from songbox.web.routes import Response, Route, as_response, static_routes
from songbox.web.tokens import TokenFile

ROWS_CACHE_S = 0.5
MAX_HOURS = 14 * 24

UnixTime = Annotated[float, Meta(ge=0, le=1e10)]


class RoomPage:
    """Adds the page to the daemon's server. It costs nothing until a page is open."""

    def __init__(self, http: DaemonServer, state_dir: Path) -> None:
        self.snapshot_of: Callable[[str], BoxSnapshot | None] = lambda _: None
        self._http, self._state_dir = http, state_dir
        self._worker, self._budget = QueryWorker(), CpuBudget()
        self._rows_lock, self._rows, self._rows_expiry = threading.Lock(), as_response(None), -math.inf
        self._token_file = TokenFile(state_dir)
        http.token = self._token_file.token
        api = (self.rows, self.strip, self.bouts, self.syntax, self.hours, self.experiment, self.sound)
        http.routes |= static_routes(Path(__file__).with_name("static"))
        http.routes |= {f"/api/{handler.__name__}": Route(handler) for handler in api}

    def close(self) -> None:
        self._worker.close()
        self._token_file.close()

    def rows(self) -> Response:
        """All pages that ask at about the same time share one answer."""
        with self._rows_lock:
            if time.monotonic() > self._rows_expiry:
                clock = {"time": time.time(), "utc_offset_s": time.localtime().tm_gmtoff}
                self._rows = as_response(self._http.overview() | clock)
                self._rows_expiry = time.monotonic() + ROWS_CACHE_S
            return self._rows

    def strip(self, box: str, after: Annotated[int, Meta(ge=0, le=2**53)] = 0) -> Response:
        with self._budget.spending():
            return as_response(next_strip(self._snapshot(box), after))

    def bouts(self, box: str) -> Response:
        return self._query("bouts:recent", box)

    def syntax(self, box: str) -> Response:
        return self._query("syntax:diagram", box)

    def hours(self, box: str, count: Annotated[int, Meta(ge=1, le=MAX_HOURS)] = 24) -> Response:
        return self._query("hours:plots", box, count)

    def experiment(self, box: str, hours: Annotated[int, Meta(ge=1, le=MAX_HOURS)] = 72) -> Response:
        return self._query("experiment:plots", box, hours)

    def sound(self, box: str, start_time: UnixTime, end_time: UnixTime) -> Response:
        return self._query("bouts:sound", box, start_time, end_time)

    def _query(self, function: str, box: str, *arguments: object) -> Response:
        return self._worker.query(function, self._state_dir, self._snapshot(box).bird, *arguments)

    def _snapshot(self, box: str) -> BoxSnapshot:
        if not (snapshot := self.snapshot_of(box)):
            raise SongboxError(f"the daemon has no box named {box[:64]!r}")
        return snapshot
