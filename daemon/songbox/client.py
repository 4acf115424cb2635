"""The subscriber."""

import logging
from collections.abc import Iterable
from typing import Any, Self

import msgspec
import zmq

from songbox.errors import SongboxError
from songbox.events import DEFAULT_ENDPOINT

log = logging.getLogger(__name__)


class Subscription:
    """An endless iterator of events, as dicts."""

    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket = socket
        self._last_seq: dict[tuple[str, bytes], int] = {}

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        try:
            topic, body = self._socket.recv_multipart()
            event: dict[str, Any] = msgspec.json.decode(body)
            stream, seq = (event["run"], topic), event["seq"]
        except zmq.Again:
            raise TimeoutError("no event came from the daemon in time") from None
        except (ValueError, KeyError, TypeError) as error:
            raise SongboxError("received something that is not a songbox event; check the port") from error
        if missed := seq - self._last_seq.get(stream, seq - 1) - 1:
            log.warning("missed %d events of %r", missed, topic.decode())
        self._last_seq[stream] = seq
        return event

    def close(self) -> None:
        self._socket.close()


def subscribe(*endpoints: str, topics: Iterable[str] = ("",), timeout_s: float | None = None) -> Subscription:
    """Connect to one or more daemons, which need not be running yet, and iterate over their events.

    `topics` are prefixes, such as "syllable/" or "bout/box1/". With `timeout_s`, waiting that long raises
    TimeoutError, after which iteration can go on. Missed events are logged as a warning.
    """
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.SUB)
    socket.linger = 0
    socket.rcvtimeo = -1 if timeout_s is None else round(timeout_s * 1000)
    for prefix in [topics] if isinstance(topics, str) else topics:
        socket.subscribe(prefix)
    for endpoint in dict.fromkeys(endpoints or [DEFAULT_ENDPOINT]):
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise SongboxError(
                f"{endpoint!r} is not an endpoint; write it like {DEFAULT_ENDPOINT}"
            ) from error
    return Subscription(socket)
