"""The subscriber."""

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

MAX_HELD = 1000
ASK_AGAIN_S = 60.0

EventDict = dict[str, Any]
Since = float | str | date | Mapping[str, Any]
Curve = tuple[bytes, bytes, bytes]
"""The daemon's public key, and the subscriber's public and secret keys."""

log = logging.getLogger(__name__)


class _Link:
    """One daemon's live events. `ready` has those that are next in order."""

    def __init__(self, endpoint: str, topics: Iterable[str], curve: Curve | None) -> None:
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
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 30  # notices a rig that lost its power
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


class _ReplayingLink(_Link):
    """Hears every topic, so that any jump in `serial` is a loss, and fills each from the daemon's store."""

    def __init__(self, endpoint: str, since: Since, curve: Curve | None) -> None:
        self._place: Place | None = _place_of(since) if isinstance(since, Mapping) else None
        self._since = 0.0 if isinstance(since, Mapping) else _unix_seconds(since)
        self._held: deque[EventDict] = deque()  # live events that wait for earlier ones
        self._status: EventDict | None = None  # the latest, which says where to ask
        self._asking: zmq.Socket[bytes] | None = None
        self._asked_at = 0.0
        super().__init__(endpoint, [""], curve)

    def sockets(self) -> "list[zmq.Socket[bytes]]":
        return [self._live, self._asking] if self._asking else [self._live]

    def receive(self, socket: "zmq.Socket[bytes]") -> None:
        if socket is self._live:
            self._hold(_decode_event(socket))
        else:
            self._take_page(msgspec.json.decode(socket.recv()))
        while self._held and self._place == (self._held[0]["run"], self._held[0]["serial"] - 1):
            self._deliver(self._held.popleft())
        if self._held and self._status and not self._asking:
            self._asking = self._connect(
                zmq.REQ, replay_endpoint(self._endpoint, self._status["replay_port"])
            )
            before = self._held[0]["run"], self._held[0]["serial"]
            self._asking.send(msgspec.json.encode(ReplayRequest(before, self._place, self._since)))
            self._asked_at = time.monotonic()

    def _hold(self, event: EventDict) -> None:
        if self._status and self._status["run"] != event["run"]:
            self._status = None
        if not self._status or time.monotonic() > self._asked_at + ASK_AGAIN_S:
            self._stop_asking()
        if event["type"] == "status":
            self._status = event
        is_old = self._place and self._place[0] == event["run"] and self._place[1] >= event["serial"]
        if len(self._held) < MAX_HELD and not is_old:  # one that is dropped is a jump like any other
            self._held.append(event)

    def _take_page(self, reply: dict[str, Any]) -> None:
        self._stop_asking()
        if "error" in reply:
            raise SongboxError(f"{self._endpoint} cannot replay events: {reply['error']}")
        for event in reply["events"]:
            self._deliver(event)
        if not reply["events"]:
            self._since = 0.0
            self._deliver(self._held.popleft())

    def _deliver(self, event: EventDict) -> None:
        self._place = event["run"], event["serial"]
        self.ready.append(event)

    def _stop_asking(self) -> None:
        if self._asking:
            self._asking.close()
        self._asking = None


class Subscription:
    """An endless iterator of events, as dicts."""

    def __init__(self, links: list[_Link], topics: tuple[str, ...], timeout_s: float | None) -> None:
        self._links, self._topics = links, topics
        self._timeout_s = math.inf if timeout_s is None else timeout_s
        self._last_seq: dict[tuple[str, str], int] = {}

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> EventDict:
        deadline = time.monotonic() + self._timeout_s
        while True:
            for link in self._links:
                while link.ready:
                    event = link.ready.popleft()
                    name = topic(event["type"], event["box"])
                    # A bout that was published just before a crash is recovered under the same `seq`.
                    is_new = event["seq"] > self._last_seq.get((event["run"], name), 0)
                    if is_new and name.startswith(self._topics):
                        self._warn_of_loss(name, event, isinstance(link, _ReplayingLink))
                        return event
            owners = {socket: link for link in self._links for socket in link.sockets()}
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
        for link in self._links:
            link.close()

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
    links = [
        _Link(address, prefixes, curve) if since is None else _ReplayingLink(address, since, curve)
        for address in addresses
    ]
    return Subscription(links, prefixes, timeout_s)


def _decode_event(socket: "zmq.Socket[bytes]") -> EventDict:
    try:
        _, body = socket.recv_multipart()
        event = msgspec.json.decode(body, type=EventDict)
        if not {"type", "box", "run", "seq", "serial"} <= event.keys():
            raise ValueError("fields are missing")
    except (ValueError, msgspec.DecodeError) as error:
        raise SongboxError("received something that is not a songbox event; check the port") from error
    return event


def _place_of(event: Mapping[str, Any]) -> Place:
    try:
        return event["run"], int(event["serial"])  # text, in a row of an export
    except (KeyError, ValueError) as error:
        raise SongboxError("`since` is not an event; keep at least its `run` and `serial`") from error


def _unix_seconds(since: float | str | date) -> float:
    if isinstance(since, datetime):
        return since.timestamp()
    seconds = parse_time(str(since)) if isinstance(since, str | date) else float(since)
    if not 0 <= seconds < 1e10:
        raise SongboxError(f"`since` is {since}; give Unix seconds, not milliseconds")
    return seconds
