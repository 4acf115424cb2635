"""Live birdsong syllable recognition."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from songbox.client import subscribe

__all__ = ["subscribe"]


def __getattr__(name: str) -> object:
    # Imported on demand, so that capture processes and `--help` do not load ZeroMQ.
    if name == "subscribe":
        from songbox.client import subscribe

        return subscribe
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
