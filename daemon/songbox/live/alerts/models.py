"""The birds' models for the rare question of who is singing."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from songbox.errors import SongboxError
from songbox.model import Model, load_model


class ModelFiles(Mapping[str, Model]):
    """By bird. Each is read when it is asked for, as holding them would double the weights in memory."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        self._paths = paths

    def __getitem__(self, bird: str) -> Model:
        return load_model(self._paths[bird])

    def __iter__(self) -> Iterator[str]:
        """Leaves out a bird whose file has gone, so that the others can still be named."""
        for bird, path in self._paths.items():
            with suppress(SongboxError):
                load_model(path)
                yield bird

    def __len__(self) -> int:
        return sum(1 for _ in self)
