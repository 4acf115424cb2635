"""Draws the random number that decides whether a bout is a catch bout."""

from collections.abc import Callable

from songbox.grammar.bouts import is_bout_gap


class BoutDraw:
    """The number changes only in a silence that is sure to end a bout, so no bout has two."""

    def __init__(self, value: float) -> None:
        self.value = value
        self._sound_until: int | None = None

    @property
    def is_used(self) -> bool:
        return self._sound_until is not None

    def on_sound(self, offset_sample: int) -> None:
        self._sound_until = max(offset_sample, self._sound_until or 0)

    def on_silence(self, until_sample: int, draw: Callable[[], float]) -> None:
        """Every syllable before this sample has been given to `on_sound`, with the `?` of each mask."""
        if self._sound_until is not None and is_bout_gap(self._sound_until, until_sample):
            self.value, self._sound_until = draw(), None
