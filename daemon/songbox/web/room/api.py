"""What the page asks for."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from songbox.errors import SongboxError
from songbox.web.monitoring import HttpServer
from songbox.web.room.budget import CpuBudget
from songbox.web.room.queries import QueryWorker
from songbox.web.room.strip import BoxSnapshot, strip
from songbox.web.routes import Request, Response, Route, json_response, page_routes
from songbox.web.tokens import TokenFile

ROWS_FRESH_S = 0.5
MAX_HOURS = 14 * 24

UnixTime = Annotated[float, Meta(ge=0, le=1e10)]


class _Box(Struct):
    box: str


class _Strip(_Box):
    after: Annotated[int, Meta(ge=0, le=2**53)] = 0


class _Hours(_Box):
    count: Annotated[int, Meta(ge=1, le=MAX_HOURS)] = 24


class _Sound(_Box):
    start_time: UnixTime
    end_time: UnixTime


class RoomPage:
    """Adds the page to the daemon's server. It costs nothing until a page is open."""

    def __init__(self, http: HttpServer, state_dir: Path) -> None:
        self.watched: Callable[[str], BoxSnapshot | None] = lambda _: None
        self._http, self._clerk, self._allowance = http, QueryWorker(state_dir), CpuBudget()
        self._rows_lock, self._rows, self._rows_due = threading.Lock(), json_response(None), -math.inf
        self._token_file = TokenFile(state_dir)
        http.token = self._token_file.token
        api: dict[str, Callable[[Request], Response]] = {
            "/api/rows": self._shared_rows,
            "/api/strip": self._strip,
            "/api/bouts": partial(self._about_box, "bouts"),
            "/api/syntax": partial(self._about_box, "syntax"),
            "/api/hours": self._hours,
            "/api/sound": self._sound,
        }
        http.add(page_routes(Path(__file__).with_name("static")) | {at: Route(api[at]) for at in api})

    def close(self) -> None:
        self._clerk.close()
        self._token_file.close()

    def _shared_rows(self, _: Request) -> Response:
        """One answer serves every page that asks at about the same time."""
        with self._rows_lock:
            if time.monotonic() > self._rows_due:
                clock = {"time": time.time(), "utc_offset_s": time.localtime().tm_gmtoff}
                self._rows = json_response(self._http.overview() | clock)
                self._rows_due = time.monotonic() + ROWS_FRESH_S
            return self._rows

    def _strip(self, request: Request) -> Response:
        query = request.query(_Strip)
        with self._allowance.spending():
            return json_response(strip(self._box(query.box), query.after))

    def _about_box(self, question: str, request: Request) -> Response:
        return self._clerk.ask(question, self._box(request.query(_Box).box).bird)

    def _hours(self, request: Request) -> Response:
        query = request.query(_Hours)
        return self._clerk.ask("hours", self._box(query.box).bird, query.count)

    def _sound(self, request: Request) -> Response:
        query = request.query(_Sound)
        return self._clerk.ask("sound", self._box(query.box).bird, query.start_time, query.end_time)

    def _box(self, name: str) -> BoxSnapshot:
        if not (box := self.watched(name)):
            raise SongboxError(f"the daemon has no box named {name[:64]!r}")
        return box
