"""Keeps a copy of each model that the daemon uses, so that stored labels can always be traced to one.

Beside the copy of a model without harmonic series lie those that the daemon has learnt for it.
"""

import logging
import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from songbox.errors import SongboxError
from songbox.support.atomic import atomic_write

if TYPE_CHECKING:
    from songbox.model import Model
    from songbox.model.series import HarmonicSeries

MODELS_FOLDER = "models"

log = logging.getLogger(__name__)


class ModelCopies:
    """A model waits in memory until its copy is written, since its own file may be replaced at any time.

    The copy of a model in use then stays open, so that it can be written again if it is moved or deleted.
    """

    def __init__(self, state_dir: Path) -> None:
        self.fault = ""
        self._state_dir, self._folder = state_dir, state_dir / MODELS_FOLDER
        self._waiting_series: deque[tuple[str, bytes]] = deque()
        self._series: dict[str, bytes] = {}  # This is what their files hold.
        self._in_use: set[str] = set()
        self._waiting: dict[str, Model] = {}
        self._copies: dict[str, tuple[BinaryIO, tuple[int, ...] | None]] = {}

    def keep(self, models: Iterable["Model"]) -> None:
        """Takes all the models that are in use now."""
        by_hash = {model.hash: model for model in models}
        self._waiting.update(by_hash)
        self._in_use, self.fault = set(by_hash), ""

    def keep_series(self, model_hash: str, series: "dict[str, HarmonicSeries]") -> None:
        self._waiting_series.append((model_hash, msgspec.json.encode(series)))

    def write(self) -> None:
        for name, model in list(self._waiting.items()):
            from songbox.model import save_model  # A daemon without models does not load it.

            if name not in self._copies:
                if not _holds(path := self._path(name), name):
                    self._folder.mkdir(exist_ok=True)
                    save_model(model, path)
                self._open(name)
                with suppress(OSError):  # An earlier run may have learnt them.
                    self._series[name] = _series_path(self._state_dir, name).read_bytes()
            del self._waiting[name]
        for name, (file, stamp) in list(self._copies.items()):
            if name not in self._in_use:
                self._copies.pop(name)[0].close()
            elif _stamp(self._path(name)) != stamp:
                self._restore(name, file)
        while self._waiting_series:
            name, series = self._waiting_series[0]
            self._folder.mkdir(exist_ok=True)
            with atomic_write(_series_path(self._state_dir, name)) as partial:
                partial.write_bytes(series)
            self._series[name] = self._waiting_series.popleft()[1]

    def close(self) -> None:
        while self._copies:
            self._copies.popitem()[1][0].close()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.songbox"

    def _open(self, name: str) -> None:
        path = self._path(name)
        self._copies[name] = path.open("rb"), _stamp(path)

    def _restore(self, name: str, file: BinaryIO) -> None:
        if not _holds(path := self._path(name), name):
            # If the open file itself was overwritten, nothing is left to copy, and Windows would refuse to.
            if not (path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno()))):
                self._folder.mkdir(exist_ok=True)
                with atomic_write(path) as partial:
                    file.seek(0)
                    partial.write_bytes(file.read())
            if not _holds(path, name):
                self.fault = f"{path} was overwritten; reload, to have the model in use copied there again"
                log.error("%s", self.fault)
                self._copies.pop(name)[0].close()
                return
            log.warning("%s had gone, and has been written again", path)
            if series := self._series.get(name):  # Anything that has been learnt since is written after this.
                self._waiting_series.appendleft((name, series))
        self._open(name)
        file.close()


def read_series(state_dir: Path, model_hash: str) -> "dict[str, HarmonicSeries]":
    """Those that the daemon has learnt for this model so far."""
    from songbox.model.series import HarmonicSeries

    path = _series_path(state_dir, model_hash)
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, HarmonicSeries])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, msgspec.DecodeError) as error:
        log.warning("%s cannot be read (%s), so the harmonic series are learnt again", path, error)
        return {}


def find_series(paths: Iterable[Path], model_hash: str) -> "dict[str, HarmonicSeries]":
    """Those that a daemon has learnt, if one of these files lies in its state folder."""
    for folder in dict.fromkeys(path.absolute().parent for path in paths):
        for state_dir in (folder, *folder.parents):
            if os.access(_series_path(state_dir, model_hash), os.F_OK):  # It never raises.
                return read_series(state_dir, model_hash)
    return {}


def _series_path(state_dir: Path, model_hash: str) -> Path:
    return state_dir / MODELS_FOLDER / f"{model_hash}.series.json"


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _holds(path: Path, name: str) -> bool:
    from songbox.model import load_model

    with suppress(SongboxError):
        return load_model(path).hash == name
    return False
