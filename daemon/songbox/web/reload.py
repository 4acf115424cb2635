"""Both ends of `songbox reload`, which is a request to the daemon's HTTP server.

The room's token is not enough, since the whole group can read it. The request also needs a secret that only
the daemon's own account can read, and that account could send the daemon a signal anyway.
"""

import hmac
import http.client
import os
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.support.atomic import atomic_write
from songbox.support.threads import PeriodicThread
from songbox.web.routes import HttpError, Route, encodable
from songbox.web.server import WebServer
from songbox.web.tokens import CHECK_INTERVAL_S, new_token

# It has a folder of its own because Python can close a folder to other accounts on Windows, but not a file.
ACCESS_FILE = Path("private", "reload.json")
TIMEOUT_S = 300


class _Access(msgspec.Struct):
    url: str  # the room's, with its token
    secret: str
    config: bytes  # its path


class ReloadRoute:
    """`reload` waits for the outcome. It returns the lines to print, or raises the reason for a refusal."""

    def __init__(
        self, server: WebServer, state_dir: Path, config_path: Path, reload: Callable[[], list[str]]
    ) -> None:
        self._path, self._reload = state_dir / ACCESS_FILE, reload
        self._access = _Access(server.url, new_token(), os.fsencode(config_path.absolute()))
        server.routes["/reload"] = Route(self._answer, "POST")
        self._save()
        self._thread = PeriodicThread("reload secret", self._save, CHECK_INTERVAL_S)

    def close(self) -> None:
        self._thread.close()
        with suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()

    def _answer(self, secret: str) -> list[str]:
        if not hmac.compare_digest(secret.encode(), self._access.secret.encode()):
            raise HttpError(403, "only `songbox reload`, run by the daemon's own account, can reload")
        return list(map(encodable, self._reload()))

    def _save(self) -> None:
        """The file is written again after a full disk or a deletion."""
        content = msgspec.json.encode(self._access)
        with suppress(OSError):
            if self._path.read_bytes() == content:
                return
        with suppress(OSError):  # The store raises the alert.
            self._path.parent.mkdir(0o700, exist_ok=True)
            with atomic_write(self._path) as partial:
                partial.touch(0o600)
                partial.write_bytes(content)


def request_reload(config_path: Path) -> list[str]:
    """Has the daemon of this config load it again, and returns what the daemon says."""
    try:
        state_dir = Path(load_config(config_path).state_dir)
    except SongboxError as error:
        raise SongboxError(f"not reloaded, so any running config stays: {error}") from error
    access = _read_access(config_path, state_dir / ACCESS_FILE)
    own_config = Path(os.fsdecode(access.config))
    if not (own_config.exists() and own_config.samefile(config_path)):
        raise SongboxError(f"{config_path}: its daemon reads {own_config}; edit and reload that file instead")
    url = urlsplit(access.url)
    try:
        with closing(http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_S)) as connection:
            body = msgspec.json.encode({"secret": access.secret})
            connection.request("POST", f"/reload?{url.query}", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if reply.status == http.client.OK:
                return msgspec.json.decode(reply.read(), type=list[str])
            refusal = msgspec.json.decode(reply.read(), type=dict[str, str]).get("error")
    except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
        raise SongboxError(
            f"{config_path}: no daemon answers at {url.netloc} ({error}); is it running?"
        ) from error
    raise SongboxError(f"not reloaded, so the running config stays: {refusal}")


def _read_access(config_path: Path, path: Path) -> _Access:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Access)
    except PermissionError:
        raise SongboxError(
            f"{config_path}: only the daemon's own account or an administrator can reload it; "
            "for the systemd service, run `sudo systemctl reload songbox`"
        ) from None
    except (OSError, msgspec.DecodeError):
        raise SongboxError(
            f"{config_path}: no daemon is running, as there is no valid {path}; if one is, then its disk "
            "is full, or `state_dir` has changed, which needs a restart"
        ) from None
