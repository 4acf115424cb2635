"""Work that must never hold up the live loop."""

import threading
from collections.abc import Callable


class PeriodicThread(threading.Thread):
    """Calls a function again and again on a thread of its own, and once more on closing."""

    def __init__(self, name: str, work: Callable[[], None], pause_s: float) -> None:
        super().__init__(name=name, daemon=True)
        self._work, self._pause_s = work, pause_s
        self._woken, self._is_closing = threading.Event(), False
        self.start()

    def run(self) -> None:
        is_last = False
        while not is_last:
            if self._woken.wait(self._pause_s):
                self._woken.clear()
            is_last = self._is_closing
            self._work()

    def wake(self) -> None:
        """Cuts the pause short."""
        self._woken.set()

    def close(self) -> None:
        self._is_closing = True
        self.wake()
        self.join()
