"""What a page's handlers take and give."""

from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from songbox.errors import SongboxError

Shape = TypeVar("Shape")

_SHARED_FILES = Path(__file__).with_name("static")
_CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


class Busy(SongboxError):
    """Too much is being asked. The same request may work later."""


class Request(NamedTuple):
    """A query or a body that does not fit the shape asked of it is answered with status 400."""

    fields: dict[str, str]
    body: bytes

    def query(self, shape: type[Shape]) -> Shape:
        return msgspec.convert(self.fields, shape, strict=False)

    def json(self, shape: type[Shape]) -> Shape:
        return msgspec.json.decode(self.body, type=shape)


class Response(NamedTuple):
    body: bytes
    content_type: str
    status: HTTPStatus = HTTPStatus.OK
    lasting: bool = False
    """Whether this address will always give the same answer, so that a browser may keep it."""


class Route(NamedTuple):
    """A handler that raises SongboxError is answered with status 409, or 503 if Busy, and {"error": why}."""

    handle: Callable[[Request], Response]
    method: str = "GET"
    is_open: bool = False
    """Needs no token. On a server bound beyond loopback it also answers other computers, by any host name."""


def json_response(value: object, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(value), "application/json", status)


def page_routes(folder: Path) -> dict[str, Route]:
    """The folder's files at the top, with index.html as `/`, and the shared ones under /web/.

    They are read here, once, so no request ever names a path on the disk.
    """
    routes = {
        prefix + file.name: _file_route(file)
        for prefix, place in (("/", folder), ("/web/", _SHARED_FILES))
        for file in place.iterdir()
        if file.suffix in _CONTENT_TYPES
    }
    routes["/"] = routes.pop("/index.html")
    return routes


def _file_route(file: Path) -> Route:
    response = Response(file.read_bytes(), _CONTENT_TYPES[file.suffix])
    return Route(lambda _: response)
