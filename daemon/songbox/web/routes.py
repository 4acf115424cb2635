"""Turns a Python function into an address that a page can request."""

import inspect
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from songbox.errors import SongboxError

log = logging.getLogger(__name__)

_CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


class Response(NamedTuple):
    body: bytes
    content_type: str
    status: int = 200
    is_cacheable: bool = False


class HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.response = as_response({"error": encodable(message)}, status)


class Route:
    """Calls `handler` with the fields of a GET's query or a POST's JSON, checked against its annotations.

    The handler returns a Response, or a value to send as JSON. A route that needs no token also answers
    other computers, if the server is bound beyond loopback.
    """

    def __init__(self, handler: Callable[..., object], method: str = "GET", needs_token: bool = True) -> None:
        self._handler, self.method, self.needs_token = handler, method, needs_token
        fields = [
            (name, each.annotation, msgspec.NODEFAULT if each.default is each.empty else each.default)
            for name, each in inspect.signature(handler).parameters.items()
        ]
        self._arguments = msgspec.defstruct("Arguments", fields)

    def answer(self, query: dict[str, str], body: bytes) -> Response:
        try:
            if self.method == "POST":
                arguments = msgspec.json.decode(body, type=self._arguments)
            else:
                arguments = msgspec.convert(query, self._arguments, strict=False)
            return as_response(self._handler(*msgspec.structs.astuple(arguments)))
        except HttpError as error:
            return error.response
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            return HttpError(400, f"bad request: {error}").response
        except SongboxError as error:
            return HttpError(409, str(error)).response
        except Exception:
            log.exception("a request failed")
            return HttpError(500, "songbox failed; see its log").response


def as_response(value: object, status: int = 200) -> Response:
    if isinstance(value, Response):
        return value
    return Response(msgspec.json.encode(value), "application/json", status)


def encodable(text: str) -> str:
    """Replaces what JSON cannot carry, such as the bytes of a file name that is not UTF-8."""
    return text.encode(errors="replace").decode()


def static_routes(folder: Path) -> dict[str, Route]:
    """Serves a page's files, and the shared ones under /web/.

    The files are read once, here, so no request ever names a path on the disk.
    """
    routes = {
        prefix + file.name: _file_route(file)
        for prefix, parent in (("/", folder), ("/web/", Path(__file__).with_name("static")))
        for file in parent.iterdir()
        if file.suffix in _CONTENT_TYPES
    }
    routes["/"] = routes.pop("/index.html")
    return routes


def _file_route(file: Path) -> Route:
    response = Response(file.read_bytes(), _CONTENT_TYPES[file.suffix])
    return Route(lambda: response)
