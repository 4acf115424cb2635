"""The newest strip of a box's spectrogram. It is read from the ring, so the tick does nothing for it."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from songbox.capture.inputs import BoxInput
from songbox.events import SyllableEvent, TrialKind
from songbox.song import SAMPLE_RATE
from songbox.web.room.bird import Bird
from songbox.web.sound import WINDOW_SAMPLES, Contrast, picture, spectrogram

HOP_SAMPLES = 128
MAX_SAMPLES = SAMPLE_RATE // 2  # of one strip, which bounds a request's work
BACKLOG_SAMPLES = 3 * SAMPLE_RATE // 2  # a page that is further behind skips ahead
_RANGE_DB = 52


class BoxSnapshot(NamedTuple):
    """A box at one moment. `position` is how far it has been heard, and `background` is its detector's."""

    bird: Bird
    feed: BoxInput
    position: int
    background: float
    syllables: list[SyllableEvent]


class StripLabel(Struct):
    onset_sample: int
    offset_sample: int
    label: str
    trial: TrialKind | None
    masked: bool


class Strip(Struct):
    """`picture` is a PNG of the samples from `start` to `stop`, or None if none were heard."""

    start: int
    stop: int
    position: int
    origin_time: float
    picture: bytes | None
    syllables: list[StripLabel]


def strip(box: BoxSnapshot, after: int) -> Strip:
    """What follows the sample `after`, with the labels of the last seconds, as they come later than sound."""
    (source, row), half = box.feed, WINDOW_SAMPLES // 2
    newest = max(0, box.position - half) // HOP_SAMPLES * HOP_SAMPLES
    oldest = max(newest - BACKLOG_SAMPLES, source.ring.header.start + half)
    start = math.ceil(max(after, oldest) / HOP_SAMPLES) * HOP_SAMPLES
    stop = max(start, min(newest, start + MAX_SAMPLES))
    png = None
    if stop > start and (audio := source.ring.read([row], start - half, stop + half)) is not None:
        centres = np.arange(HOP_SAMPLES // 2, stop - start, HOP_SAMPLES) + half
        png = picture(spectrogram(audio[0], centres), _contrast(box.background)).body
    marks = [
        StripLabel(each.onset_sample, each.offset_sample, each.label, each.trial, each.masked)
        for each in box.syllables
        if each.offset_sample > start - BACKLOG_SAMPLES
    ]
    return Strip(start, stop, box.position, source.time_of(0), png, marks)


def _contrast(background: float) -> Contrast:
    """The room's own noise is just about black, whatever the microphone's gain."""
    if not background:
        return Contrast(-70, -70 + _RANGE_DB)
    dark_db = min(max(10 * math.log10(background) - 16, -105), -55)
    return Contrast(dark_db, dark_db + _RANGE_DB)
