"""Subscribes to the events of one or more daemons."""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any, Self

import msgspec
import zmq

from songbox.errors import SongboxError
from songbox.events import DEFAULT_ENDPOINT, Place, ReplayRequest, replay_endpoint, topic
from songbox.support.keys import key_pair, public_key
from songbox.support.times import parse_time

MAX_PENDING = 1000
REQUEST_TIMEOUT_S = 60.0

EventDict = dict[str, Any]
Since = float | str | date | Mapping[str, Any]
CurveKeys = tuple[bytes, bytes, bytes]
"""The daemon's public key, and the subscriber's public and secret keys."""

log = logging.getLogger(__name__)


class _Connection:
    """Receives one daemon's live events. `ready` has those that are next in order."""

    def __init__(self, endpoint: str, topics: Iterable[str], curve: CurveKeys | None) -> None:
        self.ready: deque[EventDict] = deque()
        self._endpoint, self._curve = endpoint, curve
        self._live = self._connect(zmq.SUB, endpoint)
        for prefix in topics:
            self._live.subscribe(prefix)

    def sockets(self) -> "list[zmq.Socket[bytes]]":
        return [self._live]

    def receive(self, socket: "zmq.Socket[bytes]") -> None:
        self.ready.append(_decode_event(socket))

    def close(self) -> None:
        for socket in self.sockets():
            socket.close()

    def _connect(self, kind: int, endpoint: str) -> "zmq.Socket[bytes]":
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger = 0
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30  # to notice a rig without power
        if self._curve:
            socket.curve_serverkey, socket.curve_publickey, socket.curve_secretkey = self._curve
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise SongboxError(
                f"{endpoint!r} is not an endpoint; write it like {DEFAULT_ENDPOINT}"
            ) from error
        return socket


class _ReplayingConnection(_Connection):
    """Receives every topic, so that a jump in `serial` means a loss, and fetches the lost events."""

    def __init__(self, endpoint: str, since: Since, curve: CurveKeys | None) -> None:
        self._position: Place | None = _event_position(since) if isinstance(since, Mapping) else None
        self._since = 0.0 if isinstance(since, Mapping) else _unix_seconds(since)
        self._pending: deque[EventDict] = deque()  # These wait for earlier events.
        self._status: EventDict | None = None  # The latest gives the replay port.
        self._request: zmq.Socket[bytes] | None = None
        self._requested_at = 0.0
        super().__init__(endpoint, [""], curve)

    def sockets(self) -> "list[zmq.Socket[bytes]]":
        return [self._live, self._request] if self._request else [self._live]

    def receive(self, socket: "zmq.Socket[bytes]") -> None:
        if socket is self._live:
            self._on_live_event(_decode_event(socket))
        else:
            self._on_replay(msgspec.json.decode(socket.recv()))
        while self._pending and self._position == (self._pending[0]["run"], self._pending[0]["serial"] - 1):
            self._deliver(self._pending.popleft())
        if self._pending and self._status and not self._request:
            address = replay_endpoint(self._endpoint, self._status["replay_port"])
            self._request = self._connect(zmq.REQ, address)
            before = self._pending[0]["run"], self._pending[0]["serial"]
            self._request.send(msgspec.json.encode(ReplayRequest(before, self._position, self._since)))
            self._requested_at = time.monotonic()

    def _on_live_event(self, event: EventDict) -> None:
        if self._status and self._status["run"] != event["run"]:
            self._status = None
        if not self._status or time.monotonic() > self._requested_at + REQUEST_TIMEOUT_S:
            self._close_request()
        if event["type"] == "status":
            self._status = event
        is_old = self._position and self._position[0] == event["run"] and self._position[1] >= event["serial"]
        # An event that is dropped here is fetched later, like any other that was lost.
        if len(self._pending) < MAX_PENDING and not is_old:
            self._pending.append(event)

    def _on_replay(self, reply: dict[str, Any]) -> None:
        self._close_request()
        if "error" in reply:
            raise SongboxError(f"{self._endpoint} cannot replay events: {reply['error']}")
        for event in reply["events"]:
            self._deliver(event)
        if not reply["events"]:
            self._since = 0.0
            self._deliver(self._pending.popleft())

    def _deliver(self, event: EventDict) -> None:
        self._position = event["run"], event["serial"]
        self.ready.append(event)

    def _close_request(self) -> None:
        if self._request:
            self._request.close()
        self._request = None


class Subscription:
    """An endless iterator of events, as dicts."""

    def __init__(
        self, connections: list[_Connection], topics: tuple[str, ...], timeout_s: float | None
    ) -> None:
        self._connections, self._topics = connections, topics
        self._timeout_s = math.inf if timeout_s is None else timeout_s
        self._last_seq: dict[tuple[str, str], int] = {}

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> EventDict:
        deadline = time.monotonic() + self._timeout_s
        while True:
            for connection in self._connections:
                while connection.ready:
                    event = connection.ready.popleft()
                    name = topic(event["type"], event["box"])
                    # A bout that was published just before a crash is recovered under the same `seq`.
                    is_new = event["seq"] > self._last_seq.get((event["run"], name), 0)
                    if is_new and name.startswith(self._topics):
                        self._warn_of_loss(name, event, isinstance(connection, _ReplayingConnection))
                        return event
            owners = {
                socket: connection for connection in self._connections for socket in connection.sockets()
            }
            left_s = min(max(deadline - time.monotonic(), 0), 3600)
            poller = zmq.Poller()
            for socket in owners:
                poller.register(socket, zmq.POLLIN)
            readable = poller.poll(math.ceil(left_s * 1000))
            if not readable and time.monotonic() >= deadline:
                raise TimeoutError("no event came from the daemon in time")
            for socket, _ in readable:
                if not socket.closed:
                    owners[socket].receive(socket)

    def close(self) -> None:
        for connection in self._connections:
            connection.close()

    def _warn_of_loss(self, name: str, event: EventDict, replaying: bool) -> None:
        stream, seq = (event["run"], name), event["seq"]
        missed = seq - self._last_seq.get(stream, seq - 1) - 1
        self._last_seq[stream] = seq
        # Early labels and the regular reports are not stored, as later events replace them.
        if missed and not (replaying and event["type"] in ("early", "status", "grammar")):
            log.warning("missed %d events of %r", missed, name)


def subscribe(
    *endpoints: str,
    topics: Iterable[str] = ("",),
    timeout_s: float | None = None,
    since: Since | None = None,
    secret_key: Path | str | None = None,
    server_key: Path | str | None = None,
) -> Subscription:
    """Connect to one or more daemons, which need not be running yet, and iterate over their events.

    `topics` are prefixes, such as "syllable/" or "bout/box1/". With `timeout_s`, waiting that long raises
    TimeoutError, after which iteration can go on. Missed events are logged as a warning.

    `since` is a time, or the last event that you dealt with. Stored events from then on come first, and any
    that are missed later are fetched too, in order and once each.

    A daemon with keys needs your `secret_key` file, and its own public key file as `server_key`.
    """
    addresses = list(dict.fromkeys(endpoints or [DEFAULT_ENDPOINT]))
    prefixes = (topics,) if isinstance(topics, str) else tuple(topics)
    if bool(secret_key) != bool(server_key):
        raise SongboxError("give both your secret key and the daemon's public key, or neither")
    if isinstance(since, Mapping) and len(addresses) > 1:
        raise SongboxError("an event marks a place in one daemon only; for several, give `since` a time")
    curve = (public_key(server_key), *key_pair(secret_key)) if secret_key and server_key else None
    connections = [
        _Connection(address, prefixes, curve)
        if since is None
        else _ReplayingConnection(address, since, curve)
        for address in addresses
    ]
    return Subscription(connections, prefixes, timeout_s)


def _decode_event(socket: "zmq.Socket[bytes]") -> EventDict:
    try:
        _, body = socket.recv_multipart()
        event = msgspec.json.decode(body, type=EventDict)
        if not {"type", "box", "run", "seq", "serial"} <= event.keys():
            raise ValueError("fields are missing")
    except (ValueError, msgspec.DecodeError) as error:
        raise SongboxError("received something that is not a songbox event; check the port") from error
    return event


def _event_position(event: Mapping[str, Any]) -> Place:
    try:
        return event["run"], int(event["serial"])  # An export's row has it as text.
    except (KeyError, ValueError) as error:
        raise SongboxError("`since` is not an event; keep at least its `run` and `serial`") from error


def _unix_seconds(since: float | str | date) -> float:
    if isinstance(since, datetime):
        return since.timestamp()
    seconds = parse_time(str(since)) if isinstance(since, str | date) else float(since)
    if not 0 <= seconds < 1e10:
        raise SongboxError(f"`since` is {since}; give Unix seconds, not milliseconds")
    return seconds
