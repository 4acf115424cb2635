"""Bounds how many sounds a box without a model stores, so that a noisy cage cannot fill the disk."""

from collections.abc import Callable

from songbox.store.database.counts import CountsKey
from songbox.store.database.losses import Loss

MAX_BURST = 50_000
SOUNDS_PER_S = 2
LOSS_INTERVAL_S = 600
CAUSE = "the box has no model, and has so many sounds that only some are measured; check its cage for noise"


class SoundLimit:
    """A token bucket. A bird sings faster than it fills, but not all day."""

    def __init__(self, key: CountsKey, save_loss: Callable[[Loss], None]) -> None:
        self._key, self._save_loss = key, save_loss
        self._allowed, self._time = float(MAX_BURST), 0.0
        self._refused: tuple[float, float] | None = None  # the first and last time

    def allows(self, time: float) -> bool:
        self._allowed = min(self._allowed + SOUNDS_PER_S * max(time - self._time, 0), MAX_BURST)
        self._time = time
        if self._refused and time > self._refused[0] + LOSS_INTERVAL_S:
            self.record_loss()
        if self._allowed < 1:
            self._refused = self._refused[0] if self._refused else time, time
            return False
        self._allowed -= 1
        return True

    def record_loss(self) -> None:
        if self._refused:
            self._save_loss(Loss(self._key.box, self._key.bird, "records", *self._refused, CAUSE))
        self._refused = None
