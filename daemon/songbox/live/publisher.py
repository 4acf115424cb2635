"""Numbers events and sends them over ZeroMQ."""

from collections.abc import Iterator
from itertools import count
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
        self._topics: dict[tuple[type[Event], str], tuple[bytes, Iterator[int]]] = {}  # each with its `seq`
        self._socket = sockets.serve(zmq.XPUB, endpoint, "publish")
        self._socket.xpub_verbose = True

    def publish(self, event_type: type[E], box: Box, **fields: Any) -> E:
        if (key := (event_type, box.name)) not in self._topics:
            self._topics[key] = topic(event_type.type_name(), box.name).encode(), count(1)
        name, seqs = self._topics[key]
        self.serial += 1
        event = event_type(VERSION, box.name, box.bird, self._run, next(seqs), self.serial, **fields)
        self._socket.send(name, zmq.SNDMORE)
        self._socket.send(msgspec.json.encode(event))
        return event

    def has_new_subscriber(self) -> bool:
        # At most a hundred at a time, so that no client can keep the live loop here.
        notices: list[bytes] = []
        while len(notices) < 100 and self._socket.poll(0):
            notices.append(self._socket.recv())
        return any(notice.startswith(b"\x01") for notice in notices)
