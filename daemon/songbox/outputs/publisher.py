"""Numbers events and sends them over ZeroMQ."""

import uuid
from collections import Counter
from typing import Any, TypeVar

import msgspec
import zmq

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.events import VERSION, Event, topic

BACKLOG_EVENTS = 20_000  # for each subscriber; past this, it misses the newest
LINGER_MS = 1000  # delivers the last events, yet a stalled subscriber cannot hang shutdown

E = TypeVar("E", bound=Event)


class Publisher:
    def __init__(self, endpoint: str) -> None:
        self.run = uuid.uuid4().hex
        self._sent: Counter[str] = Counter()
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        self._socket.sndhwm, self._socket.linger = BACKLOG_EVENTS, LINGER_MS
        try:
            self._socket.bind(endpoint)
        except zmq.ZMQError as error:
            self.close()
            raise SongboxError(
                f"`publish`: cannot serve {endpoint}: {zmq.strerror(error.errno or 0)}; "
                "stop the other daemon, or choose another port of this computer"
            ) from error

    def publish(self, event_type: type[E], box: Box, **fields: Any) -> E:
        name = topic(event_type.type_name(), box.name)
        self._sent[name] += 1
        event = event_type(VERSION, box.name, box.bird, self.run, self._sent[name], **fields)
        self._socket.send(name.encode(), zmq.SNDMORE)
        self._socket.send(msgspec.json.encode(event))
        return event

    def close(self) -> None:
        self._socket.close()
        self._context.term()
