"""Stores the secret token in a page's address, and keeps it from other accounts."""

import html
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from songbox.support.atomic import atomic_write
from songbox.support.threads import PeriodicThread

FILE_NAME = "room.token"
CHECK_INTERVAL_S = 1.0


def new_token() -> str:
    return secrets.token_hex(24)


def with_token(url: str, token: str) -> str:
    return f"{url}?token={token}"


def read_token(state_dir: Path) -> str | None:
    """Returns None if the file is absent, damaged or unreadable."""
    with suppress(OSError), (state_dir / FILE_NAME).open("rb") as file:
        if re.fullmatch(rb"[0-9a-f]{48}", token := file.read(64).strip()):
            return token.decode()
    return None


def write_token(state_dir: Path, token: str) -> None:
    with atomic_write(state_dir / FILE_NAME) as partial:
        partial.touch(0o640)  # An old `state_dir` may be open to every account.
        partial.write_text(f"{token}\n", encoding="ascii")


class TokenFile:
    """The room's token, which outlives a restart. It is written again after a full disk or a deletion."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self.token = state_dir, read_token(state_dir) or new_token()
        self._save()
        self._thread = PeriodicThread("token", self._save, CHECK_INTERVAL_S)

    def close(self) -> None:
        self._thread.close()

    def _save(self) -> None:
        if read_token(self._state_dir) != self.token:
            with suppress(OSError):  # The store raises the alert.
                write_token(self._state_dir, self.token)


def is_private(stream: TextIO) -> bool:
    """systemd's journal is not private, and neither is a file that every account may read."""
    if "JOURNAL_STREAM" in os.environ and not stream.isatty():
        return False
    return _public_mode(stream) is None


def make_private(stream: TextIO) -> None:
    """If the stream is a file, lets only its owner and group read it."""
    if mode := _public_mode(stream):
        with suppress(OSError):
            os.fchmod(stream.fileno(), mode & ~stat.S_IRWXO)


def _public_mode(stream: TextIO) -> int | None:
    with suppress(OSError):
        mode = os.fstat(stream.fileno()).st_mode
        if os.name == "posix" and stat.S_ISREG(mode) and mode & stat.S_IROTH:
            return stat.S_IMODE(mode)
    return None


@contextmanager
def redirect_file(url: str) -> Iterator[str]:
    """Yields a private file that redirects to `url`, as every account can see a browser's command line."""
    # A browser that is a snap, as Ubuntu's is, can read the home folder but not /tmp.
    folder = Path.home() if os.access(Path.home(), os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="songbox-page-", dir=folder) as name:
        page = Path(name, "open.html")
        page.touch(0o600)
        page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(url)}">', encoding="utf-8")
        yield page.as_uri()
