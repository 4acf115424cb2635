"""All of one box's alerts."""

from typing import TYPE_CHECKING, Literal

from songbox.config import Box
from songbox.events import Alert
from songbox.live.alerts.drift import DriftMonitor
from songbox.live.alerts.sound import QUIET_HOURS_OF_LIGHT, QUIET_HOURS_WITHOUT_SCHEDULE, SoundMonitor
from songbox.live.alerts.wrong_bird import WrongBirdMonitor
from songbox.support.times import DailySpan

if TYPE_CHECKING:
    from songbox.model.manifest import Validation

FAULT_MESSAGES: dict[Alert, str] = {
    "bad_model": "song is not labelled until you mend this and reload: {}",
    "bad_baseline": "`baseline` is not used until you mend this and reload: {}",
    "no_feedback": "the targets do not work: {}",
    "no_sync": "the sync pulses do not work: {}",
    "no_playback": "the playlists cannot play: {}",
    "song_not_saved": "song is waiting in memory, as it cannot be saved: {}",
    "data_lost": "{}",
}


class BoxAlerts:
    def __init__(self, box: Box, validation: "Validation | None", singer: WrongBirdMonitor) -> None:
        self.sound, self.drift, self.singer = SoundMonitor(), DriftMonitor(validation), singer
        self.faults: dict[Alert, str] = {}
        """The causes of the alerts that are found elsewhere. An empty one is no fault."""
        self.configure(box)

    def configure(self, box: Box) -> None:
        self._lights = DailySpan.parse(box.lights) if box.lights else None
        self._quiet_hours = box.quiet_hours or (
            QUIET_HOURS_OF_LIGHT if box.lights else QUIET_HOURS_WITHOUT_SCHEDULE
        )

    def lights(self, now: float) -> Literal["on", "off"] | None:
        if self._lights is None:
            return None
        return "on" if self._lights.contains(now) else "off"

    def alerts(self, now: float, is_listening: bool) -> dict[Alert, str]:
        alerts = self.sound.alerts(self._quiet_hours, self.lights(now) != "off") if is_listening else {}
        alerts |= {name: FAULT_MESSAGES[name].format(cause) for name, cause in self.faults.items() if cause}
        return alerts | self.singer.alerts | self.drift.alerts
