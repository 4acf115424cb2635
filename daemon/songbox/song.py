"""The words that every stage shares."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 32_000
UNKNOWN = "?"
STIMULUS_KINDS = {
    "forward": (False, False),
    "syllables-reversed": (True, False),
    "order-reversed": (False, True),
    "both-reversed": (True, True),
}
"""The stimuli made from a song: whether each syllable is reversed, and whether their order is."""

Audio = NDArray[np.float32]
"""One channel at SAMPLE_RATE, with full scale at 1."""
Arrangement = Literal["default", "thresholds", "narrow", "wide"]
"""The kinds of model. All but the default are published baselines."""


class Syllable(NamedTuple):
    """A recognised syllable. Samples count from the start of its stream; the offset is exclusive."""

    onset_sample: int
    offset_sample: int
    label: str
    confidence: float


class EarlyLabel(NamedTuple):
    """A syllable named while it is still being sung."""

    onset_sample: int
    decided_sample: int
    """How far the stream had been heard: nothing from this sample on had a say."""
    label: str
    confidence: float
    before: tuple[Syllable, ...]
    """The latest syllables before it, the oldest first. The newest are only the decoder's best guess."""


class Segment(NamedTuple):
    """A row of a label file."""

    onset_s: float
    offset_s: float
    label: str
