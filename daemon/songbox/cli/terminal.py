"""Print to the terminal. Users' text, such as a file name, must never act as a control sequence."""

import logging
import re
import shlex
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Sequence

import typer

from songbox.errors import SongboxError
from songbox.offline.bad_inputs import BadInputHandler, Input


def printable(text: str) -> str:
    """The text with its control characters spelt out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def quoted(name: str) -> str:
    """A file's name as one word of a command that the user can paste."""
    if sys.platform != "win32":
        return shlex.quote(name)
    # cmd knows only double quotes, which no name on Windows can hold.
    return name if re.fullmatch(r"[\w.:\\-]+", name) else f'"{name}"'


def echo(*lines: str, err: bool = False) -> None:
    typer.echo("\n".join(map(printable, lines)), err=err)


def print_json(result: object) -> None:
    import msgspec

    typer.echo(msgspec.json.encode(result))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], numbers: slice = slice(0)) -> None:
    """The columns in `numbers` are aligned to the right."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(name, overflow="fold") for name in header]
    for column in columns[numbers]:
        column.justify = "right"
    table = Table(*columns, box=SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    echo("")
    # Labels such as `[b]` and `:bird:` must come out as they are.
    Console(markup=False, emoji=False, highlight=False).print(table)


class WarningFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"songbox: warning: {printable(record.getMessage())}"


class PrintedBadInputs(BadInputHandler):
    """Prints each error as it turns up, and shows a progress bar on a terminal."""

    def report(self, error: SongboxError) -> None:
        self.count += 1
        echo(f"songbox: {error}", err=True)

    def with_progress(self, inputs: Collection[Input]) -> Iterator[Input]:
        hidden = len(inputs) < 2 or not sys.stderr.isatty()
        with typer.progressbar(inputs, file=sys.stderr, hidden=hidden) as bar:
            yield from bar

    def exit_if_any(self, consequence: str) -> None:
        if self.count:
            raise SongboxError(f"{self.count} input(s) {consequence}; see above")


class TrainingProgress:
    """Prints a line for each tenth of the work, which suits a log as well as a terminal."""

    _tenths = -1

    def __call__(self, device: str, done: float) -> None:
        if int(10 * done) <= self._tenths:
            return
        if self._tenths < 0:
            self._started = time.monotonic()
            echo(f"Training on the {'GPU (cuda)' if device == 'cuda' else 'CPU'}", err=True)
        else:
            left_s = (time.monotonic() - self._started) * (1 - done) / done
            echo(f"{done:5.0%}, {left_s:.0f} s left", err=True)
        self._tenths = int(10 * done)
