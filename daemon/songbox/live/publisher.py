"""Numbers events and sends them over ZeroMQ."""

from collections import Counter
from typing import Any, TypeVar

import msgspec
import zmq

from songbox.config import Box
from songbox.events import VERSION, Event, topic
from songbox.live.sockets import Sockets

E = TypeVar("E", bound=Event)


class Publisher:
    def __init__(self, sockets: Sockets, endpoint: str, run: str) -> None:
        self.replay_port: int | None = None
        self._run, self.serial = run, 0
        self._sent: Counter[str] = Counter()
        self._socket = sockets.serve(zmq.XPUB, endpoint, "publish")
        self._socket.xpub_verbose = True

    def publish(self, event_type: type[E], box: Box, **fields: Any) -> E:
        name = topic(event_type.type_name(), box.name)
        self._sent[name] += 1
        self.serial += 1
        event = event_type(VERSION, box.name, box.bird, self._run, self._sent[name], self.serial, **fields)
        self._socket.send(name.encode(), zmq.SNDMORE)
        self._socket.send(msgspec.json.encode(event))
        return event

    def has_new_subscriber(self) -> bool:
        # At most a hundred at a time, so that no client can keep the live loop here.
        notices: list[bytes] = []
        while len(notices) < 100 and self._socket.poll(0):
            notices.append(self._socket.recv())
        return any(notice.startswith(b"\x01") for notice in notices)
