"""Tells systemd how the daemon is, if systemd started it."""

import os
import socket
from contextlib import suppress


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.sendto(
                message.encode(), socket.MSG_DONTWAIT, address.replace("@", "\0", address[0] == "@")
            )
