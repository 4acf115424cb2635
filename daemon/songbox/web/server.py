"""An HTTP server that answers its own pages and nobody else's."""

import hmac
import ipaddress
import logging
import re
import socketserver
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from songbox.errors import SongboxError
from songbox.web.routes import Busy, Request, Response, Route, json_response
from songbox.web.tokens import new_token, with_token

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 16_000_000
MAX_CONNECTIONS = 128  # each has a thread
_TOO_MANY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
_PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Real-IP")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "object-src 'none'; require-trusted-types-for 'script'"  # so that no text can become markup
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class WebServer(socketserver.ThreadingTCPServer):
    """Serves `routes`, by exact path, on threads of its own until it is closed. Port 0 takes a free one.

    All but the open routes need `token`: in the query, or in the cookie that such a query is answered with.
    Not http.server's own, which looks the host up in DNS. Raises OSError if the address cannot be had.
    """

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # there it would let two servers share the port
    request_queue_size = 64

    def __init__(self, host: str, port: int, routes: Mapping[str, Route]) -> None:
        self.host, self.routes, self.token = host, routes, new_token()
        self._connections: set[object] = set()
        super().__init__((host, port), _Handler)
        threading.Thread(target=self.serve_forever, args=(0.2,), name="http", daemon=True).start()

    @property
    def url(self) -> str:
        """What opens the page in a browser on this computer. It holds the token."""
        return with_token(self.base_url, self.token)

    @property
    def base_url(self) -> str:
        host = "127.0.0.1" if self.server_address[0] == "0.0.0.0" else self.host
        return f"http://{host}:{self.server_address[1]}/"

    @property
    def is_public(self) -> bool:
        return not ipaddress.ip_address(str(self.server_address[0])).is_loopback

    @property
    def is_crowded(self) -> bool:
        """Then no connection is kept open, so that pages cannot take the place of a scraper."""
        return len(self._connections) > MAX_CONNECTIONS // 2

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if has_room := len(self._connections) < MAX_CONNECTIONS:
            self._connections.add(request)
        else:
            with suppress(OSError):
                request.send(_TOO_MANY)
        return has_room

    def shutdown_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client that hung up is not our fault
            super().handle_error(request, client_address)


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, why: str) -> None:
        self.response = json_response({"error": why}, status)


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    protocol_version = "HTTP/1.1"  # a gallery asks for a hundred pictures at once
    disable_nagle_algorithm = True
    timeout = 10

    def do_GET(self) -> None:
        self._cookie: dict[str, str] = {}
        try:
            response = self._answer()
        except _Refusal as refusal:
            self.close_connection = True  # its unread body must not pass for the next request
            response = refusal.response
        self.close_connection |= self.server.is_crowded
        self.send_response(response.status)
        headers = _HEADERS | {
            "Content-Type": response.content_type,
            "Content-Length": str(len(response.body)),
            "Cache-Control": "private, max-age=3600" if response.lasting else "no-store",
            "Connection": "close" if self.close_connection else "keep-alive",
        }
        for name, value in (headers | self._cookie).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    do_POST = do_GET

    def _answer(self) -> Response:
        path, _, query = self.path.partition("?")
        route = self.server.routes.get(path)
        fields = dict(parse_qsl(query, keep_blank_values=True))
        if not (route and route.is_open):
            self._check_peer()
            self._check_host()
            self._check_token(fields.pop("token", ""))
        elif not self.server.is_public and "Host" in self.headers:  # a bare health check sends none
            self._check_host()
        self._check_origin()
        if route is None:
            raise _Refusal(HTTPStatus.NOT_FOUND, "songbox serves nothing at this address")
        if self.command != route.method:
            raise _Refusal(HTTPStatus.METHOD_NOT_ALLOWED, f"this address takes {route.method}")
        request = Request(fields, self._read_body())
        try:
            return route.handle(request)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return json_response({"error": f"bad request: {error}"}, HTTPStatus.BAD_REQUEST)
        except SongboxError as error:
            status = HTTPStatus.SERVICE_UNAVAILABLE if isinstance(error, Busy) else HTTPStatus.CONFLICT
            return json_response({"error": readable(str(error))}, status)
        except Exception:
            log.exception("cannot answer a request for %s", path)
            return json_response({"error": "songbox failed; see its log"}, HTTPStatus.INTERNAL_SERVER_ERROR)

    def _check_peer(self) -> None:
        """A page can show and play what a microphone heard, so it never goes out over the network."""
        is_here = self.client_address[0] in ("127.0.0.1", self.connection.getsockname()[0])
        if not is_here or any(name in self.headers for name in _PROXY_HEADERS):
            raise _Refusal(
                HTTPStatus.FORBIDDEN, "songbox shows its pages only to its own computer; use an SSH tunnel"
            )

    def _check_host(self) -> None:
        """A site can point its own name at this computer. Any port will do, for the sake of SSH tunnels."""
        name = re.sub(r":\d+$", "", self.headers.get("Host", "").lower())
        own = (*_LOOPBACK_NAMES, self.server.host.lower(), self.connection.getsockname()[0])
        if not name or name not in own:
            raise _Refusal(HTTPStatus.FORBIDDEN, "foreign Host; open this page by its numeric address")

    def _check_token(self, in_query: str) -> None:
        """Any account on this computer can connect, so being here is not enough."""
        # A host's ports share its cookies. The port is the browser's, as tunnels may join equal ones.
        port = re.search(r":(\d+)$", self.headers["Host"])
        cookie = f"songbox-{port[1] if port else 80}={self.server.token}"
        if _is_same(in_query, self.server.token):
            self._cookie = {"Set-Cookie": f"{cookie}; Path=/; HttpOnly; SameSite=Strict"}
        elif not any(_is_same(sent.strip(), cookie) for sent in self.headers.get("Cookie", "").split(";")):
            raise _Refusal(
                HTTPStatus.FORBIDDEN,
                "this page needs the whole address, with its ?token=, "
                "as `songbox status` or `songbox review` prints it",
            )

    def _check_origin(self) -> None:
        own = f"http://{self.headers.get('Host')}"
        # Another site's <img> or <audio> sends no Origin. A link from there may open the page.
        embedded = (
            self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
            and self.headers.get("Sec-Fetch-Dest") != "document"
        )
        if embedded or self.headers.get("Origin", own) != own:
            raise _Refusal(HTTPStatus.FORBIDDEN, "foreign Origin; only songbox's own page may ask")

    def _read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not re.fullmatch(r"[0-9]{1,18}", length):
            raise _Refusal(HTTPStatus.LENGTH_REQUIRED, "give a Content-Length")
        if int(length) > (MAX_BODY_BYTES if self.command == "POST" else 0):
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the request is too large")
        # No form can send this type, and another site's script must first ask leave, which is never given.
        if self.command == "POST" and self.headers.get_content_type() != "application/json":
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "send application/json")
        return self.rfile.read(int(length))

    def version_string(self) -> str:
        return "songbox"

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line in the log."""


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def readable(text: str) -> str:
    """Text that JSON can carry, though it holds a file name that is not UTF-8."""
    return text.encode(errors="replace").decode()
