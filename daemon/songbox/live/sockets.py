"""The daemon's ZeroMQ sockets. With keys in the config, each admits only the allowed subscribers."""

import asyncio
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zmq
from zmq.auth.thread import ThreadAuthenticator

from songbox.config import Config
from songbox.errors import SongboxError
from songbox.support.keys import key_pair, public_key

BACKLOG_EVENTS = 20_000  # for each subscriber; past this, it misses the newest
BACKLOG_REPLIES = 4
LINGER_MS = 1000  # delivers the last events, yet a stalled subscriber cannot hang shutdown
MAX_REQUEST_BYTES = 4096


class Keys(NamedTuple):
    secret: bytes
    allowed: set[bytes]

    def callback(self, domain: str, key: bytes) -> bool:
        """What pyzmq asks about each client."""
        return key in self.allowed


def load_keys(config: Config) -> Keys | None:
    if not config.secret_key:
        return None
    return Keys(key_pair(config.secret_key)[1], set(map(public_key, config.allowed_keys)))


class Sockets:
    def __init__(self, config: Config) -> None:
        self._keys = load_keys(config)
        self._context = zmq.Context()
        self._authenticator = ThreadAuthenticator(self._context)
        if self._keys:
            if sys.platform == "win32":  # Its usual event loop cannot wait for the authenticator's sockets.
                asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
            # Without this, CURVE admits anyone who knows the daemon's public key.
            self._authenticator.start()
            self._authenticator.configure_curve_callback(credentials_provider=self._keys)

    def serve(self, kind: int, endpoint: str, config_key: str) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = self._context.socket(kind)
        socket.sndhwm = BACKLOG_EVENTS if kind == zmq.XPUB else BACKLOG_REPLIES
        socket.linger, socket.maxmsgsize = LINGER_MS, MAX_REQUEST_BYTES
        if self._keys:
            socket.curve_secretkey, socket.curve_server = self._keys.secret, True
        try:
            socket.bind(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise SongboxError(
                f"`{config_key}`: cannot serve {endpoint}: {zmq.strerror(error.errno or 0)}; "
                "stop the other daemon, or choose another port of this computer"
            ) from error
        _admit_group(socket.getsockopt_string(zmq.LAST_ENDPOINT))
        return socket

    def close(self) -> None:
        if self._keys:
            self._authenticator.stop()
        self._context.destroy()


def _admit_group(endpoint: str) -> None:
    """Connecting needs the right to write. A group that may read the daemon's files may also subscribe."""
    if endpoint.startswith("ipc://"):
        path = Path(endpoint.removeprefix("ipc://"))
        with suppress(FileNotFoundError):  # Linux's abstract sockets have no file.
            if (mode := path.stat().st_mode) & stat.S_IRGRP:
                path.chmod(mode | stat.S_IWGRP)
