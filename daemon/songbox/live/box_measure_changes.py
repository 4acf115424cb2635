"""Has a box's stored measures tested once an hour, and publishes the lasting changes."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future

from msgspec.structs import asdict

from songbox.acoustics.change import MeasureChange
from songbox.events import ChangeEvent
from songbox.grammar.periods import hour_start
from songbox.live.outputs import Outputs
from songbox.store.database.baselines import Checkpoint
from songbox.store.database.counts import CountsKey

SETTLING_S = 120  # by when an hour's last bout is stored, and known to be the bird's own

log = logging.getLogger(__name__)


class BoxMeasureChanges:
    def __init__(
        self,
        key: CountsKey,
        latest: ChangeEvent | None,
        outputs: Outputs,
        publish: Callable[..., ChangeEvent],
    ) -> None:
        self.last_change = latest
        self._key, self._outputs, self._publish = key, outputs, publish
        self._testing: Future[tuple[list[MeasureChange], Checkpoint] | None] | None = None
        self._tested_until = 0

    def follow(self) -> None:
        """Take up a test that is done, and start one when an hour has ended."""
        if self._testing and self._testing.done():
            done, self._testing = self._testing, None
            if error := done.exception():
                log.error(
                    "box %s: cannot test the measures: %s; trying again in an hour", self._key.box, error
                )
            elif result := done.result():
                self._report(*result)
        until = hour_start(time.time() - SETTLING_S)
        if self._key.model and not self._testing and until != self._tested_until:
            self._tested_until = until
            self._testing = self._outputs.baseline_fitter.test_measures(self._key, until)

    def _report(self, changes: list[MeasureChange], checkpoint: Checkpoint) -> None:
        events = [
            self._publish(**asdict(each), context="", baseline="", model=self._key.model) for each in changes
        ]
        for event in events:
            self.last_change = event
            log.warning("box %s: %s", self._key.box, event.message)
        # Stored together, so that no change is lost or raised twice.
        self._outputs.database.save(*events, checkpoint)
