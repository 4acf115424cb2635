"""Carry on past bad files, and let the exit status tell of them."""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeVar

import typer

from songbox.cli.terminal import printable
from songbox.errors import SongboxError

Result = TypeVar("Result")


class Faults:
    """Reports each bad file as it turns up."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, error: SongboxError) -> None:
        self.count += 1
        typer.echo(printable(f"songbox: {error}"), err=True)

    def sift(self, batch: Generator[Result | SongboxError, None, None], length: int) -> Iterator[Result]:
        """The batch's good results, with a progress bar on a terminal."""
        hidden = length == 1 or not sys.stderr.isatty()
        with closing(batch), typer.progressbar(batch, length, file=sys.stderr, hidden=hidden) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, SongboxError):
                    self.report(outcome)
                else:
                    yield outcome

    def exit_if_any(self, fate: str) -> None:
        if self.count:
            raise SongboxError(f"{self.count} input(s) {fate}; see above")
