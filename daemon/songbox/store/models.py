"""Keeps a copy of each model that the daemon uses, so that stored labels can always be traced to one."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from songbox.errors import SongboxError

if TYPE_CHECKING:
    from songbox.model import Model

MODELS_FOLDER = "models"

log = logging.getLogger(__name__)


class ModelCopies:
    """A model waits in memory until its copy is written, since its own file may be replaced at any time."""

    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / MODELS_FOLDER
        self._waiting: dict[str, Model] = {}
        self._originals: dict[str, str] = {}

    def keep(self, models: Iterable["Model"]) -> None:
        for model in models:
            self._originals[model.hash], self._waiting[model.hash] = model.name, model

    def write(self) -> None:
        if self._originals and not self._waiting and not self._folder.is_dir():
            self._load_again()
        for name, model in list(self._waiting.items()):
            from songbox.model import save_model  # A daemon without models does not load it.

            if not (path := self._folder / f"{name}.songbox").exists():
                self._folder.mkdir(exist_ok=True)
                save_model(model, path)
            del self._waiting[name]

    def _load_again(self) -> None:
        """The copies have been moved or deleted. Those whose originals are unchanged can be made again."""
        from songbox.model import load_model

        self._folder.mkdir()
        for name, original in list(self._originals.items()):
            with suppress(SongboxError):
                if (model := load_model(original)).hash == name:
                    self._waiting[name] = model
        log.warning("%s has gone; the models in use are copied there again", self._folder)
