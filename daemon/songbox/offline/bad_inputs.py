"""What a job on many files does with one that it cannot use."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar

from songbox.errors import SongboxError

Input = TypeVar("Input")


class BadInputHandler:
    """Raises the first error, as the Python functions do. The commands' subclass prints it and goes on."""

    count = 0

    def report(self, error: SongboxError) -> None:
        raise error

    @contextmanager
    def catch(self) -> Iterator[None]:
        try:
            yield
        except SongboxError as error:
            self.report(error)

    def with_progress(self, inputs: Collection[Input]) -> Iterator[Input]:
        return iter(inputs)


class CollectedBadInputs(BadInputHandler):
    """Keeps the errors and goes on, in a process that must leave the printing to its parent."""

    def __init__(self) -> None:
        self.errors: list[SongboxError] = []

    def report(self, error: SongboxError) -> None:
        self.count += 1
        self.errors.append(error)
