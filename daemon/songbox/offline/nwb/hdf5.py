"""Opens an HDF5 file so that a full disk is an ordinary error."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import h5py

CACHE_BYTES = 1 << 18  # Each open dataset has a cache, and the writing never goes back.


class _RawFile(io.FileIO):
    """Keeps a failed write from HDF5, which then could not close the file, and would crash at the exit."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return size or 0

    def check(self) -> None:
        if self.error:
            raise self.error


@contextmanager
def open_hdf5(path: Path, mode: Literal["w", "r+"]) -> Iterator[tuple[Any, Callable[[], None]]]:
    """Gives the file, and a function that raises if a write has failed. Call that after each large write."""
    with _RawFile(path, "w+" if mode == "w" else "r+") as raw:
        try:
            with h5py.File(raw, mode, rdcc_nbytes=CACHE_BYTES) as file:
                yield file, raw.check
        finally:
            raw.check()
