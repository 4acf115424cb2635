"""Serves /metrics, /healthz and /status."""

import socketserver
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, generate_latest

from songbox.errors import SongboxError


class HttpServer(socketserver.ThreadingTCPServer):
    """Not http.server's own, which looks the host up in DNS. `problems` says why the daemon is unhealthy."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would let two daemons share the port

    def __init__(self, address: str) -> None:
        self.registry = CollectorRegistry()
        self.problems: Callable[[], list[str]] = lambda: ["the daemon is starting"]
        self.overview: Callable[[], dict[str, Any]] = lambda: {"problems": self.problems(), "boxes": []}
        host, _, port = address.rpartition(":")
        try:
            super().__init__((host, int(port)), _Handler)
        except OSError as error:
            raise SongboxError(
                f"`http`: cannot serve {address}: {error.strerror}; "
                "stop the other daemon, or choose another port of this computer"
            ) from error
        threading.Thread(target=self.serve_forever, args=(0.2,), name="http", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client that hung up is not our fault
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = 10

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                metrics = generate_latest(self.server.registry)
                self._reply(HTTPStatus.OK, "text/plain; version=0.0.4; charset=utf-8", metrics)
            case "/healthz":
                problems = self.server.problems()
                status = HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK
                body = msgspec.json.encode({"healthy": not problems, "problems": problems})
                self._reply(status, "application/json", body + b"\n")
            case "/status":
                self._reply(HTTPStatus.OK, "application/json", msgspec.json.encode(self.server.overview()))
            case _:
                self._reply(
                    HTTPStatus.NOT_FOUND, "text/plain", b"songbox serves /metrics, /healthz and /status\n"
                )

    def _reply(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not worth a line in the log."""
