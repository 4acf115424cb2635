"""Defines which harmonic series a class has, so that its pitch is never read an octave off."""

from typing import Annotated

from msgspec import Meta, Struct

SYLLABLE_FRAMES = 16
CONTOUR_STEP_MS = 4
MAX_CONTOUR_STEPS = 125

Pitch = Annotated[int, Meta(ge=0, le=12_000)]


class HarmonicSeries(Struct, frozen=True):
    """A class's usual pitches. They only say where to search, and are no part of a measured value."""

    frames_hz: Annotated[tuple[Pitch, ...], Meta(min_length=SYLLABLE_FRAMES, max_length=SYLLABLE_FRAMES)]
    """For a whole syllable, whose frames are spread over its sound. A frame with 0 is left out."""
    contour_hz: Annotated[tuple[Pitch, ...], Meta(max_length=MAX_CONTOUR_STEPS)]
    """For a target's window: from the onset, every CONTOUR_STEP_MS. It is empty if no frame had a pitch."""

    @property
    def has_pitch(self) -> bool:
        return any(self.frames_hz)
