"""Groups a box's syllables into bouts."""

from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from songbox.events import SyllableEvent
from songbox.song import SAMPLE_RATE, UNKNOWN

MIN_SYLLABLES = 8
SILENCE_SAMPLES = 300 * SAMPLE_RATE // 1000
MAX_SYLLABLES = 5000  # bounds memory when a noise never stops

Bout = list[SyllableEvent]


@overload
def is_bout_gap(offset_sample: int, onset_sample: int) -> bool: ...
@overload
def is_bout_gap(offset_sample: NDArray[Any], onset_sample: NDArray[Any]) -> NDArray[np.bool_]: ...
def is_bout_gap(offset_sample: Any, onset_sample: Any) -> Any:
    """Whether the silence from one sound's offset to the next one's onset is long enough to end a bout."""
    return onset_sample - offset_sample >= SILENCE_SAMPLES


def describe(bout: Bout) -> dict[str, Any]:
    """The fields of a bout's event."""
    first, last = bout[0], bout[-1]
    return {
        "labels": [syllable.label for syllable in bout],
        "onset_sample": first.onset_sample,
        "offset_sample": last.offset_sample,
        "onset_time": first.onset_time,
        "offset_time": last.offset_time,
        "model": first.model,
        "masked_places": masked_places(bout),
    }


def masked_places(bout: Bout) -> list[int]:
    return [place for place, syllable in enumerate(bout) if syllable.masked]


class BoutFinder:
    """A bout is at least 8 recognised syllables, ended by 300 ms of silence. Shorter runs are not song."""

    def __init__(self) -> None:
        self.run: Bout = []

    def add(self, syllable: SyllableEvent) -> Bout | None:
        """Returns the bout that ended before this syllable, if there is one."""
        bout = self.end() if len(self.run) >= MAX_SYLLABLES else self.silent_until(syllable.onset_sample)
        self.run.append(syllable)
        return bout

    def silent_until(self, sample: int) -> Bout | None:
        return self.end() if self.run and is_bout_gap(self.run[-1].offset_sample, sample) else None

    @property
    def is_singing(self) -> bool:
        """Whether the run so far will be a bout."""
        return sum(syllable.label != UNKNOWN for syllable in self.run) >= MIN_SYLLABLES

    def end(self) -> Bout | None:
        bout = self.run if self.is_singing else None
        self.run = []
        return bout
