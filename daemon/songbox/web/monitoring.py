"""The daemon's HTTP server, with /metrics, /healthz and /status."""

from collections.abc import Callable
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest

from songbox.errors import SongboxError
from songbox.web.routes import Response, Route, as_response
from songbox.web.server import WebServer


class DaemonServer(WebServer):
    """The daemon sets `registry`, `problems` and `overview` once it has started."""

    def __init__(self, address: str) -> None:
        self.registry = CollectorRegistry()
        self.problems: Callable[[], list[str]] = lambda: ["the daemon is starting"]
        self.overview: Callable[[], dict[str, Any]] = lambda: {"problems": self.problems(), "boxes": []}
        routes = {
            "/metrics": Route(self._metrics, needs_token=False),
            "/healthz": Route(self._health, needs_token=False),
            "/status": Route(lambda: self.overview(), needs_token=False),
        }
        host, _, port = address.rpartition(":")
        try:
            super().__init__(host, int(port), routes)
        except OSError as error:
            raise SongboxError(
                f"`http`: cannot serve {address}: {error.strerror}; "
                "stop the other daemon, or choose another port of this computer"
            ) from error

    def _metrics(self) -> Response:
        return Response(generate_latest(self.registry), "text/plain; version=0.0.4; charset=utf-8")

    def _health(self) -> Response:
        problems = self.problems()
        response = as_response({"healthy": not problems, "problems": problems}, 503 if problems else 200)
        return response._replace(body=response.body + b"\n")
