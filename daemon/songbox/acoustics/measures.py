"""What is measured of a syllable. docs/reference/measures.md has the definitions."""

from typing import NamedTuple


class Measures(NamedTuple):
    """Each is None where it is not known, as under a playback, or where the sound has no pitch."""

    duration_ms: float | None = None
    gap_before_ms: float | None = None
    amplitude_db: float | None = None
    pitch_hz: float | None = None
    mean_frequency_hz: float | None = None
    wiener_entropy: float | None = None
    goodness_of_pitch: float | None = None
    frequency_modulation_deg: float | None = None
