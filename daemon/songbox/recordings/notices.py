"""Warn of a file's flaw once, however often the file is read."""

import logging
from functools import lru_cache

log = logging.getLogger(__name__)


@lru_cache(maxsize=4096)
def warn_once(message: str) -> None:
    log.warning("%s", message)
