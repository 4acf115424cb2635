"""The daemon's HTTP server, with /metrics, /healthz and /status."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, generate_latest

from songbox.errors import SongboxError
from songbox.web.routes import Request, Response, Route, json_response
from songbox.web.server import WebServer


class HttpServer(WebServer):
    """`problems` says why the daemon is unhealthy."""

    def __init__(self, address: str) -> None:
        self.registry = CollectorRegistry()
        self.problems: Callable[[], list[str]] = lambda: ["the daemon is starting"]
        self.overview: Callable[[], dict[str, Any]] = lambda: {"problems": self.problems(), "boxes": []}
        routes = {
            "/metrics": Route(self._metrics, is_open=True),
            "/healthz": Route(self._health, is_open=True),
            "/status": Route(lambda _: json_response(self.overview()), is_open=True),
        }
        host, _, port = address.rpartition(":")
        try:
            super().__init__(host, int(port), routes)
        except OSError as error:
            raise SongboxError(
                f"`http`: cannot serve {address}: {error.strerror}; "
                "stop the other daemon, or choose another port of this computer"
            ) from error

    def add(self, routes: Mapping[str, Route]) -> None:
        self.routes = {**self.routes, **routes}

    def _metrics(self, _: Request) -> Response:
        return Response(generate_latest(self.registry), "text/plain; version=0.0.4; charset=utf-8")

    def _health(self, _: Request) -> Response:
        problems = self.problems()
        body = msgspec.json.encode({"healthy": not problems, "problems": problems}) + b"\n"
        status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
        return Response(body, "application/json", status)
