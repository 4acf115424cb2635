"""The newest strip of a box's spectrogram. It is read from the ring buffer, so it adds nothing to a tick."""

import math
from typing import NamedTuple

import numpy as np

from songbox.capture.inputs import BoxInput
from songbox.events import SyllableEvent
from songbox.song import SAMPLE_RATE
from songbox.web.media import WINDOW_SAMPLES, spectrogram, to_png
from songbox.web.room.bird import BirdInBox

HOP_SAMPLES = 128
MAX_SAMPLES = SAMPLE_RATE // 2  # This bounds the work of one request.
BACKLOG_SAMPLES = 3 * SAMPLE_RATE // 2  # A page that is further behind skips ahead.
_RANGE_DB = 52


class BoxSnapshot(NamedTuple):
    """`position` is the next sample to read, and `background` is the power of the room's noise."""

    bird: BirdInBox
    input: BoxInput
    position: int
    background: float
    syllables: list[SyllableEvent]


def next_strip(box: BoxSnapshot, after: int) -> dict[str, object]:
    """Draws what follows the sample `after`. Earlier syllables are included, as labels lag the sound."""
    (source, row), half = box.input, WINDOW_SAMPLES // 2
    newest = max(0, box.position - half) // HOP_SAMPLES * HOP_SAMPLES
    oldest = max(newest - BACKLOG_SAMPLES, source.ring.header.start + half)
    start = math.ceil(max(after, oldest) / HOP_SAMPLES) * HOP_SAMPLES
    stop = max(start, min(newest, start + MAX_SAMPLES))
    png = None
    if stop > start and (audio := source.ring.read([row], start - half, stop + half)) is not None:
        centres = np.arange(HOP_SAMPLES // 2, stop - start, HOP_SAMPLES) + half
        # The room's own noise is drawn nearly black, whatever the microphone's gain.
        dark_db = min(max(10 * math.log10(box.background) - 16, -105), -55) if box.background else -70
        png = to_png(spectrogram(audio[0], centres), dark_db, dark_db + _RANGE_DB).body
    return {
        "start": start,
        "stop": stop,
        "position": box.position,
        "origin_time": source.time_of(0),
        "picture": png,
        "syllables": [each for each in box.syllables if each.offset_sample > start - BACKLOG_SAMPLES],
    }
