"""Keep users' text, such as file names, from acting on the terminal."""

import logging


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class _WarningFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"songbox: warning: {printable(record.getMessage())}"


def show_warnings() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_WarningFormatter())
    logging.basicConfig(handlers=[handler])
