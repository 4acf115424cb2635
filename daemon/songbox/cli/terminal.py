"""Keep users' text, such as file names, from acting on the terminal."""

import io
import logging
import sys


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def escape_what_cannot_be_encoded() -> None:
    """A terminal or a pipe may lack a label's letters. Python does this for standard error alone."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


class _WarningFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"songbox: warning: {printable(record.getMessage())}"


def show_warnings() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_WarningFormatter())
    logging.basicConfig(handlers=[handler])
