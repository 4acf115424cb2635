"""Work that must never hold up the live loop."""

import threading
from collections.abc import Callable


class PeriodicThread(threading.Thread):
    """Calls a function again and again on a thread of its own, and once more on closing."""

    def __init__(self, name: str, work: Callable[[], None], pause_s: float) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._pause_s = work, pause_s
        self._closing = threading.Event()
        self.start()

    def run(self) -> None:
        while not self._closing.wait(self._pause_s):
            self._work()
        self._work()

    def close(self) -> None:
        self._closing.set()
        self.join()
