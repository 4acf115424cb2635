"""Label birdsong, live or from recordings."""

from importlib import import_module
from typing import TYPE_CHECKING

from songbox.errors import SongboxError as SongboxError

if TYPE_CHECKING:
    from songbox.analysis.align.alignment import align
    from songbox.client import subscribe
    from songbox.model import load_model
    from songbox.offline.api import label, measure
    from songbox.offline.tables import read_labels, read_syllables
    from songbox.offline.train import train

__all__ = [
    "SongboxError",
    "align",
    "label",
    "load_model",
    "measure",
    "read_labels",
    "read_syllables",
    "subscribe",
    "train",
]

# Each function is imported at its first use, so that capture processes and `--help` load none of them.
_MODULES = {
    "align": "analysis.align.alignment",
    "label": "offline.api",
    "load_model": "model",
    "measure": "offline.api",
    "read_labels": "offline.tables",
    "read_syllables": "offline.tables",
    "subscribe": "client",
    "train": "offline.train",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"songbox.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_MODULES]
