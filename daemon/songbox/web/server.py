"""An HTTP server that answers only songbox's own pages, on this computer.

It is built on the standard library, because waitress and cheroot take more CPU time for a request, and
leave a client waiting when they have too many connections.
"""

import hmac
import re
import socket
import socketserver
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from songbox.support.threads import PeriodicThread
from songbox.web.routes import HttpError, Response, Route
from songbox.web.tokens import new_token, with_token

MAX_BODY_BYTES = 16_000_000
MAX_CONNECTIONS = 128  # Each connection has a thread.
_TOO_MANY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
_PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Real-IP")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "object-src 'none'; require-trusted-types-for 'script'"  # No text can become markup.
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class WebServer(socketserver.ThreadingTCPServer):  # http.server's class would look the host up in DNS.
    """Serves `routes` by exact path until it is closed. Raises OSError if it cannot bind the address."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # Windows would let two servers share the port.
    request_queue_size = 64
    timeout = 0.5

    def __init__(self, host: str, port: int, routes: dict[str, Route]) -> None:
        self.host, self.routes, self.token = host, routes, new_token()
        self.connections: set[object] = set()
        super().__init__((host, port), _RequestHandler)
        self._listener = PeriodicThread("http", self.handle_request, 0)

    @property
    def url(self) -> str:
        """The address that opens the page on this computer, with its token."""
        host = "127.0.0.1" if self.server_address[0] == "0.0.0.0" else self.host
        return with_token(f"http://{host}:{self.server_address[1]}/", self.token)

    def close(self) -> None:
        self.timeout = 0
        with suppress(OSError):  # This wakes the listener on Linux. Elsewhere its timeout does.
            self.socket.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if len(self.connections) < MAX_CONNECTIONS:
            self.connections.add(request)
            return True
        with suppress(OSError):
            request.send(_TOO_MANY)
        return False

    def shutdown_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().shutdown_request(request)


class _RequestHandler(BaseHTTPRequestHandler):
    server: WebServer
    protocol_version = "HTTP/1.1"  # A gallery requests a hundred pictures at once.
    server_version, sys_version = "songbox", ""
    disable_nagle_algorithm = True
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):  # The client has gone.
            super().handle()

    def do_GET(self) -> None:
        self._reply_headers = dict(_HEADERS)
        try:
            response = self._answer()
        except HttpError as error:
            self.close_connection = True  # The unread body must not be read as the next request.
            response = error.response
        # Open pages may keep only half of the connections, so that Prometheus can always connect.
        self.close_connection |= len(self.server.connections) > MAX_CONNECTIONS // 2
        self._reply_headers |= {
            "Content-Type": response.content_type,
            "Content-Length": str(len(response.body)),
            "Cache-Control": "private, max-age=3600" if response.is_cacheable else "no-store",
            "Connection": "close" if self.close_connection else "keep-alive",
        }
        self.send_response(response.status)
        for name, value in self._reply_headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    do_POST = do_GET

    def _answer(self) -> Response:
        path, _, query = self.path.partition("?")
        route = self.server.routes.get(path)
        fields = dict(parse_qsl(query, keep_blank_values=True))
        if route is None or route.needs_token:
            self._check_peer()
            self._check_host()
            self._check_token(fields.get("token", ""))
        elif str(self.server.server_address[0]).startswith("127.") and "Host" in self.headers:
            self._check_host()  # The server is on loopback. A simple health check sends no Host.
        self._check_origin()
        if route is None:
            raise HttpError(404, "songbox serves nothing at this address")
        if self.command != route.method:
            raise HttpError(405, f"this address takes {route.method}")
        return route.answer(fields, self._read_body())

    def _check_peer(self) -> None:
        """A page plays what a microphone recorded, so it is never sent over the network."""
        is_local = self.client_address[0] in ("127.0.0.1", self.connection.getsockname()[0])
        if not is_local or any(name in self.headers for name in _PROXY_HEADERS):
            raise HttpError(403, "songbox shows its pages only to its own computer; use an SSH tunnel")

    def _check_host(self) -> None:
        """A site can point its own name at this computer. Any port is allowed, for SSH tunnels."""
        name = re.sub(r":\d+$", "", self.headers.get("Host", "").lower())
        own = ("localhost", "127.0.0.1", "[::1]", self.server.host.lower(), self.connection.getsockname()[0])
        if not name or name not in own:
            raise HttpError(403, "the Host is foreign; open this page by its numeric address")

    def _check_token(self, query_token: str) -> None:
        """Every account on this computer can connect, so the query or a cookie must have the token."""
        # All ports of a host share cookies. The name has the browser's port, which a tunnel keeps unique.
        port = re.search(r":(\d+)$", self.headers["Host"])
        cookie = f"songbox-{port[1] if port else 80}={self.server.token}"
        if _is_same(query_token, self.server.token):
            self._reply_headers["Set-Cookie"] = f"{cookie}; Path=/; HttpOnly; SameSite=Strict"
        elif not any(_is_same(sent.strip(), cookie) for sent in self.headers.get("Cookie", "").split(";")):
            raise HttpError(
                403,
                "this page needs the whole address, with its ?token=, "
                "as `songbox status` or `songbox review` prints it",
            )

    def _check_origin(self) -> None:
        own = f"http://{self.headers.get('Host')}"
        # Another site's <img> or <audio> sends no Origin. A link on that site may open the page.
        is_embedded = (
            self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
            and self.headers.get("Sec-Fetch-Dest") != "document"
        )
        if is_embedded or self.headers.get("Origin", own) != own:
            raise HttpError(403, "the Origin is foreign; songbox answers only its own page")

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not re.fullmatch(r"[0-9]{1,18}", length):
            raise HttpError(411, "give a Content-Length")
        if int(length) > (MAX_BODY_BYTES if self.command == "POST" else 0):
            raise HttpError(413, "the request is too large")
        # No form can send this type, and another site's script needs CORS permission, which is never given.
        if self.command == "POST" and self.headers.get_content_type() != "application/json":
            raise HttpError(415, "send application/json")
        return self.rfile.read(int(length))

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged."""


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
