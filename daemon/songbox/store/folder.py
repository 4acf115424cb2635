"""Keeps other daemons out of the state folder, and remembers the runs that were not stored whole."""

import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from songbox.errors import SongboxError

FOLDER_MODE = 0o770  # A microphone also records people.
LOCK_NAME = "songbox.lock"


def file_id(path: Path) -> tuple[int, int] | None:
    """Tells a file from another that takes its name."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_dev, status.st_ino


class StateFolder:
    """A run leaves a marker until all of it is stored. The marker is empty, so it fits on a full disk."""

    def __init__(self, path: Path, run: str) -> None:
        self.path = path
        self._marker = path / f"run-{run}-{time.time():.0f}.unfinished"
        self._lock_path = path / LOCK_NAME
        self._lock = FileLock(self._lock_path, timeout=0, thread_local=False)
        self._lock_id: tuple[int, int] | None = None

    def claim(self) -> None:
        """Locks the folder, or locks it again if it has been moved or deleted."""
        if not self._lock_id or file_id(self._lock_path) != self._lock_id:
            self.path.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
            self._lock.release()
            self._lock_id = None
            try:
                self._lock.acquire()
            except Timeout:
                raise SongboxError(
                    f"`state_dir`: another daemon is using {self.path}; stop it, or choose another folder"
                ) from None
            self._lock_id = file_id(self._lock_path)
        if not self._marker.exists():
            with suppress(OSError):  # The next write tries again.
                self._marker.touch()

    def unfinished_runs(self) -> dict[str, float]:
        """The start times of the earlier runs that were killed, or could not store their end."""
        parts = (marker.stem.split("-") for marker in self._earlier_markers())
        return {run: float(start) for _, run, start in parts}

    def forget_earlier_runs(self) -> None:
        for marker in self._earlier_markers():
            marker.unlink()

    def release(self, is_stored: bool) -> None:
        if is_stored:
            self._marker.unlink(missing_ok=True)
        self._lock.release()

    def _earlier_markers(self) -> list[Path]:
        pattern = f"run-{'[0-9a-f]' * 16}-{'[0-9]' * 10}.unfinished"
        return [marker for marker in self.path.glob(pattern) if marker != self._marker]
