"""The birds of one review. Each is opened when it is first shown, and then keeps its undo history."""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping

from songbox.errors import SongboxError
from songbox.web.review.session import ReviewSession

log = logging.getLogger(__name__)


class BirdSessions:
    """`openers` maps the name of each bird to a function that opens its folder."""

    def __init__(self, openers: Mapping[str, Callable[[], ReviewSession]]) -> None:
        self.names = list(openers)
        self.sessions: dict[str, ReviewSession] = {}
        self.errors: dict[str, str] = {}
        self._openers, self._lock = openers, threading.Lock()
        if len(self.names) == 1:  # Its error is the command's.
            self.sessions[self.names[0]] = openers[self.names[0]]()
        if not self.show_first(self.names):
            raise SongboxError("no bird can be reviewed; see above")

    @property
    def current(self) -> ReviewSession:
        return self.sessions[self.shown]

    def of_run(self, run: str) -> ReviewSession:
        """Another tab may still show the previous bird, and must not be given this bird's pictures."""
        return next((each for each in list(self.sessions.values()) if each.run == run), self.current)

    def show_first(self, names: Iterable[str]) -> bool:
        """Shows the first of these birds that can be opened, and returns whether there is one."""
        with self._lock:
            for name in names:
                try:
                    if name not in self.sessions:
                        self.sessions[name] = self._openers[name]()
                except (SongboxError, OSError) as error:
                    log.warning("%s: %s", name, error)
                    self.errors[name] = str(error)
                else:
                    self.errors.pop(name, None)
                    self.shown = name
                    return True
        return False

    def close(self) -> None:
        with self._lock:
            for session in self.sessions.values():
                session.close()
