"""Both ends of `songbox reload` and `songbox stop`, which are requests to the daemon's HTTP server.

The room's token is not enough, since the whole group can read it. A request also needs a secret that only
the daemon's own account can read, and that account could send the daemon a signal anyway.
"""

import hmac
import http.client
import os
import time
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
ACCESS_FILE = Path("private", "control.json")
TIMEOUT_S = 300


class _Access(msgspec.Struct):
    url: str  # the room's, with its token
    secret: str
    config: bytes  # its path


class ControlRoutes:
    """`reload` waits for the outcome. It returns the lines to print, or raises the reason for a refusal."""

    def __init__(
        self,
        server: WebServer,
        state_dir: Path,
        config_path: Path,
        reload: Callable[[], list[str]],
        stop: Callable[[], None],
    ) -> None:
        self._path, self._reload, self._stop = state_dir / ACCESS_FILE, reload, stop
        self._access = _Access(server.url, new_token(), os.fsencode(config_path.absolute()))
        server.routes["/reload"] = Route(self._on_reload, "POST")
        server.routes["/stop"] = Route(self._on_stop, "POST")
        self._save()
        self._thread = PeriodicThread("control secret", self._save, CHECK_INTERVAL_S)

    def close(self) -> None:
        """Call it once everything is stored, as `songbox stop` waits for this file to go."""
        self._thread.close()
        with suppress(OSError):
            self._path.unlink()
            self._path.parent.rmdir()

    def _on_reload(self, secret: str) -> list[str]:
        self._check(secret)
        return list(map(encodable, self._reload()))

    def _on_stop(self, secret: str) -> list[str]:
        self._check(secret)
        self._stop()
        return []

    def _check(self, secret: str) -> None:
        if not hmac.compare_digest(secret.encode(), self._access.secret.encode()):
            raise HttpError(403, "only the daemon's own account can reload or stop it")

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
    return _request("reload", config_path, "not reloaded, so the running config stays")[1]


def request_stop(config_path: Path) -> None:
    """Returns when the daemon of this config has closed its files."""
    access_file, _ = _request("stop", config_path, "not stopped")
    deadline = time.monotonic() + TIMEOUT_S
    while access_file.exists():
        if time.monotonic() > deadline:
            raise SongboxError(f"{config_path}: its daemon has not stopped after {TIMEOUT_S} s; see its log")
        time.sleep(0.05)


def _request(action: str, config_path: Path, failure: str) -> tuple[Path, list[str]]:
    """Returns the daemon's access file, and its answer."""
    try:
        access_file = Path(load_config(config_path).state_dir) / ACCESS_FILE
    except SongboxError as error:
        raise SongboxError(f"{failure}: {error}") from error
    access = _read_access(action, config_path, access_file)
    own_config = Path(os.fsdecode(access.config))
    if not (own_config.exists() and own_config.samefile(config_path)):
        raise SongboxError(f"{config_path}: its daemon reads {own_config}; {action} with that file instead")
    url = urlsplit(access.url)
    try:
        with closing(http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_S)) as connection:
            body = msgspec.json.encode({"secret": access.secret})
            connection.request("POST", f"/{action}?{url.query}", body, {"Content-Type": "application/json"})
            reply = connection.getresponse()
            if reply.status == http.client.OK:
                return access_file, msgspec.json.decode(reply.read(), type=list[str])
            refusal = msgspec.json.decode(reply.read(), type=dict[str, str]).get("error")
    except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
        raise SongboxError(
            f"{config_path}: no daemon answers at {url.netloc} ({error}); is it running?"
        ) from error
    raise SongboxError(f"{failure}: {refusal}")


def _read_access(action: str, config_path: Path, path: Path) -> _Access:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Access)
    except PermissionError:
        raise SongboxError(
            f"{config_path}: only the daemon's own account or an administrator can {action} it; "
            f"for the systemd service, run `sudo systemctl {action} songbox`"
        ) from None
    except (OSError, msgspec.DecodeError):
        raise SongboxError(
            f"{config_path}: no daemon is running, as there is no valid {path}; if one is, then its disk "
            "is full, or `state_dir` has changed, which needs a restart"
        ) from None
