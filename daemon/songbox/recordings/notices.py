"""Tell the user what is wrong with a file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from songbox.errors import SongboxError

log = logging.getLogger(__name__)


@lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    """Warn of a file's flaw once, however often the file is read."""
    log.warning("%s", message)


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    """Turn an error of the operating system into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror}") from error
