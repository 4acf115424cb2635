"""Tells a dead or clipping microphone from a bird that has stopped singing."""

import math
from collections import deque

from songbox.events import Alert

DEAD_POWER = 10 ** (-96 / 10)
DEAD_DROP = 10 ** (-20 / 10)
DEAD_AFTER_S = 10.0
USUAL_OVER_S = 1800.0
CLIPPING_WINDOW_S = 60.0
CLIPPING_CHUNKS = 3  # one knock on the box is no reason to turn the gain down
QUIET_HOURS_OF_LIGHT = 4.0
QUIET_HOURS_WITHOUT_SCHEDULE = 18.0


class SoundMonitor:
    """Time here is time heard, so neither a gap nor a change of the clock raises an alert."""

    def __init__(self) -> None:
        self._heard_s = self._dead_s = self._quiet_s = self._usual_s = 0.0
        self._usual_db = math.nan
        self._was_faint = False
        self._clipped = math.inf
        self._clips_s: deque[float] = deque(maxlen=CLIPPING_CHUNKS)

    def on_audio(
        self, seconds: float, background: float, is_sounding: bool, clipped: float, is_lit: bool
    ) -> None:
        """`background` is the power between sounds, and `clipped` the running count of clipped samples."""
        self._heard_s += seconds
        if clipped > self._clipped:
            self._clips_s.append(self._heard_s)
        self._clipped = clipped

        # An unplugged microphone leaves the amplifier's hiss, which is far below the box's usual background.
        is_dead = background < DEAD_POWER or background < DEAD_DROP * 10 ** (self._usual_db / 10)
        self._was_faint = is_dead
        self._dead_s = self._dead_s + seconds if is_dead and not is_sounding else 0.0
        if not (is_dead or is_sounding):
            self._usual_s = min(self._usual_s + seconds, USUAL_OVER_S)
            level_db = 10 * math.log10(background)
            usual_db = level_db if math.isnan(self._usual_db) else self._usual_db
            self._usual_db = usual_db + (level_db - usual_db) * seconds / self._usual_s
        if is_lit and not self._dead_s:
            self._quiet_s += seconds

    def on_song(self) -> None:
        self._quiet_s = 0.0
        if self._was_faint:  # the microphone works, so the box has simply become quieter
            self._usual_db, self._usual_s = math.nan, 0.0

    def alerts(self, quiet_hours: float, is_lit: bool) -> dict[Alert, str]:
        if self._dead_s >= DEAD_AFTER_S:
            return {"dead_microphone": "the input is dead; check the microphone, its cable and its power"}
        alerts: dict[Alert, str] = {}
        if len(self._clips_s) == CLIPPING_CHUNKS and self._heard_s - self._clips_s[0] <= CLIPPING_WINDOW_S:
            alerts["clipping"] = "the input is clipping; turn the gain down"
        if is_lit and self._quiet_s >= 3600 * quiet_hours:
            alerts["not_singing"] = (
                f"no song for {quiet_hours:g} h, though the microphone works; look at the bird"
            )
        return alerts
