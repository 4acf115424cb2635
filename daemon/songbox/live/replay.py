"""The second channel, on which a subscriber asks for the events that it missed."""

from collections.abc import Callable

import msgspec
import zmq

from songbox.config import Config
from songbox.errors import SongboxError
from songbox.events import Event, ReplayRequest, replay_endpoint
from songbox.live.sockets import Sockets
from songbox.support.threads import PeriodicThread

POLL_MS = 200


class ReplayServer:
    def __init__(
        self, sockets: Sockets, config: Config, find: Callable[[ReplayRequest], list[Event]]
    ) -> None:
        self._find = find
        self._socket = sockets.serve(
            zmq.REP, replay_endpoint(config.publish, config.replay_port), "replay_port"
        )
        bound = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.port = int(bound.rpartition(":")[2]) if bound.startswith("tcp://") else None
        self.thread = PeriodicThread("replay", self._answer, pause_s=0.002)

    def _answer(self) -> None:
        if not self._socket.poll(POLL_MS):
            return
        try:
            request = msgspec.json.decode(self._socket.recv_multipart()[0], type=ReplayRequest)
            self._socket.send(msgspec.json.encode({"events": self._find(request)}))
        except (msgspec.DecodeError, ValueError, SongboxError) as error:
            self._socket.send(msgspec.json.encode({"error": str(error)}))
