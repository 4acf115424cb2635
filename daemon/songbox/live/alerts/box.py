"""All of one box's alerts."""

from typing import TYPE_CHECKING, Literal

from songbox.config import Box
from songbox.events import Alert
from songbox.live.alerts.drift import DriftMonitor
from songbox.live.alerts.sound import QUIET_HOURS_OF_LIGHT, QUIET_HOURS_WITHOUT_SCHEDULE, SoundMonitor
from songbox.live.alerts.wrong_bird import IdentificationQueue, WrongBirdMonitor
from songbox.support.times import DailySpan

if TYPE_CHECKING:
    from songbox.model.manifest import Validation


class BoxAlerts:
    def __init__(
        self, box: Box, validation: "Validation | None", identification: IdentificationQueue
    ) -> None:
        self.sound, self.drift, self.singer = (
            SoundMonitor(),
            DriftMonitor(validation),
            WrongBirdMonitor(box.bird, identification),
        )
        self.model_fault = self.baseline_fault = self.feedback_fault = self.song_fault = self.loss = ""
        self.configure(box)

    def configure(self, box: Box) -> None:
        self._lights = DailySpan.parse(box.lights) if box.lights else None
        self._quiet_hours = box.quiet_hours or (
            QUIET_HOURS_OF_LIGHT if box.lights else QUIET_HOURS_WITHOUT_SCHEDULE
        )

    def lights(self, now: float) -> Literal["on", "off"] | None:
        if self._lights is None:
            return None
        return "on" if self._lights.holds(now) else "off"

    def alerts(self, now: float, is_listening: bool) -> dict[Alert, str]:
        alerts = self.sound.alerts(self._quiet_hours, self.lights(now) != "off") if is_listening else {}
        if self.model_fault:
            alerts["bad_model"] = f"song is not labelled until you mend this and reload: {self.model_fault}"
        if self.baseline_fault:
            alerts["bad_baseline"] = (
                f"`baseline` is not used until you mend this and reload: {self.baseline_fault}"
            )
        if self.feedback_fault:
            alerts["no_feedback"] = f"the targets do not work: {self.feedback_fault}"
        if self.song_fault:
            alerts["song_not_saved"] = f"song is waiting in memory, as it cannot be saved: {self.song_fault}"
        if self.loss:
            alerts["data_lost"] = self.loss
        return alerts | self.singer.alerts | self.drift.alerts
