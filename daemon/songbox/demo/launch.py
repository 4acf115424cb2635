"""Runs a private daemon, on ports and in a folder of its own."""

import json
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from songbox.client import subscribe
from songbox.config import load_config
from songbox.errors import SongboxError
from songbox.web.control import request_stop
from songbox.web.tokens import read_token, with_token

POLL_S = 0.2
STOP_TIMEOUT_S = 30
NESTED_TABLES = ("target", "playlist")


def free_addresses(count: int) -> list[str]:
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return addresses


def write_config(folder: Path, boxes: Sequence[Mapping[str, Any]], **settings: object) -> Path:
    """Write a config whose daemon cannot collide with another. A box may have lists of nested tables."""

    def table(keys: Mapping[str, Any]) -> str:
        lines = (
            f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}\n"
            for key, value in keys.items()
            if value is not None and key not in NESTED_TABLES
        )
        nested = (f"[[box.{key}]]\n{table(each)}" for key in NESTED_TABLES for each in keys.get(key) or ())
        return "".join([*lines, *nested])

    publish, http = free_addresses(2)
    tables = [table({"publish": f"tcp://{publish}", "http": http, **settings}), *map(table, boxes)]
    path = folder / "songbox.toml"
    path.write_text("\n[[box]]\n".join(tables), encoding="utf-8")
    return path


class PrivateDaemon:
    """Runs `songbox run` in a process, with a subscriber that connected first. The options go to Popen."""

    def __init__(self, config_path: Path, **options: Any) -> None:
        self._config_path, self.config = config_path, load_config(config_path)
        self._subscription = subscribe(self.config.publish, timeout_s=POLL_S)
        self.process = subprocess.Popen([sys.executable, "-m", "songbox", "run", str(config_path)], **options)

    @property
    def token(self) -> str:
        """The token is empty until the daemon has stored it."""
        return read_token(Path(self.config.state_dir)) or ""

    @property
    def url(self) -> str:
        return with_token(f"http://{self.config.http}/", self.token)

    def events(self) -> Iterator[dict[str, Any]]:
        """Yield every event until the daemon has exited."""
        while True:
            exited = self.process.poll() is not None
            with suppress(TimeoutError):
                for event in self._subscription:  # noqa: UP028 (`yield from` would close it with this generator)
                    yield event
            if exited:
                return

    def stop(self) -> None:
        """Asks the daemon to stop cleanly."""
        if sys.platform == "win32" and self.process.poll() is None:  # There, `terminate` kills.
            with suppress(SongboxError):  # It may be starting, or already stopping.
                return request_stop(self._config_path)
        self.process.terminate()

    def close(self) -> None:
        self._subscription.close()
        self.stop()
        try:
            self.process.wait(STOP_TIMEOUT_S)
        finally:
            self.process.kill()
