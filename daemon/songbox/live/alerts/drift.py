"""Notices when a model's labels have moved away from its validation figures."""

from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from songbox.events import Alert, SyllableEvent
from songbox.song import UNKNOWN

if TYPE_CHECKING:
    from songbox.model.manifest import Validation

WINDOW = 400
MIN_SYLLABLES = 150
# Validation is only a few hundred syllables, and one day differs from the next.
CONFIDENCE_MARGIN = 0.05
UNKNOWN_MARGIN = 0.10


class DriftMonitor:
    """Looks at the latest syllables in bouts. Outside them, calls and cage noise rightly come out as `?`."""

    def __init__(self, validation: "Validation | None") -> None:
        self.usual_confidence = validation.mean_confidence if validation else None
        self.usual_unknown_share = validation.unknown_share if validation else None
        self.confidence: float | None = None
        self.unknown_share: float | None = None
        self.alerts: dict[Alert, str] = {}
        self._confidences: deque[float | None] = deque(maxlen=WINDOW)

    def add(self, bout: Iterable[SyllableEvent]) -> None:
        self._confidences.extend(None if each.label == UNKNOWN else each.confidence for each in bout)
        named = [confidence for confidence in self._confidences if confidence is not None]
        self.confidence = sum(named) / max(len(named), 1)
        self.unknown_share = 1 - len(named) / len(self._confidences)
        if len(self._confidences) < MIN_SYLLABLES:
            return
        slack = 0.75 if self.alerts else 1.0  # so that a figure on the line does not flap
        moved = []
        if self.usual_confidence and self.confidence < self.usual_confidence - slack * CONFIDENCE_MARGIN:
            moved.append(f"confidence is {self.confidence:.2f} against {self.usual_confidence:.2f}")
        usual = self.usual_unknown_share
        if usual is not None and self.unknown_share > usual + slack * UNKNOWN_MARGIN:
            moved.append(f"{self.unknown_share:.0%} of syllables are ? against {usual:.0%}")
        message = f"{' and '.join(moved)} in validation; check the microphone, or train the model again"
        self.alerts = {"labels_drifted": message} if moved else {}
