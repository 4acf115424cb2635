"""Who is singing: how much of a stretch of song each bird's model can name."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from songbox.errors import SongboxError
from songbox.model import Model
from songbox.recogniser import Recogniser
from songbox.song import UNKNOWN, Audio

STEP_MS = 250
CONFIDENT = 0.9
MIN_FIT = 0.8
"""The share of the sung time that a bird's own model names, at the least."""
CLEARLY_BETTER = 0.2


class BirdIdentifier:
    """For one thread at a time. A bird's model is loaded when it is needed, to keep it out of memory."""

    def __init__(self, loaders: Mapping[str, Callable[[], Model]]) -> None:
        self._loaders = loaders

    def sounds_like(self, bird: str, audio: Audio) -> str | None:
        """`bird` if the song fits its model, another bird that it fits clearly better, or None."""
        if bird not in self._loaders:  # asked just before a reload removed it
            return None
        own = self.fit(bird, audio)
        if own >= MIN_FIT:
            return bird
        fits = {}
        for other in self._loaders.keys() - {bird}:
            with suppress(SongboxError):  # its file has gone, but the others can still be named
                fits[other] = self.fit(other, audio)
        best = max(sorted(fits), key=fits.__getitem__, default=None)
        return best if best and fits[best] >= max(MIN_FIT, own + CLEARLY_BETTER) else None

    def fit(self, bird: str, audio: Audio) -> float:
        """The share of the time that the model hears syllables in which it is sure of their labels."""
        # Made afresh and on the CPU: this is rare, and must not hold memory or the GPU for every bird.
        recogniser = Recogniser([self._loaders[bird]()], "cpu", STEP_MS, early=False)
        syllables = [syllable for _, syllable in recogniser.hear({0: audio})] + recogniser.finish(0)
        total_samples = sum(s.offset_sample - s.onset_sample for s in syllables)
        confident_samples = sum(
            s.offset_sample - s.onset_sample
            for s in syllables
            if s.label != UNKNOWN and s.confidence >= CONFIDENT
        )
        return confident_samples / total_samples if total_samples else 0.0
