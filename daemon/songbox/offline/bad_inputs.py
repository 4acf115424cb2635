"""What a job on many files does with one that it cannot use."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeVar

from songbox.errors import SongboxError

Result = TypeVar("Result")


class BadInputs:
    """Raises the first error, as the Python functions do. The commands' subclass prints it and goes on."""

    count = 0

    def report(self, error: SongboxError) -> None:
        raise error

    def skip(self, outcomes: Generator[Result | SongboxError, None, None], total: int) -> Iterator[Result]:
        """Yield the results among the `total` outcomes, and report the errors."""
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, SongboxError):
                    self.report(outcome)
                else:
                    yield outcome
