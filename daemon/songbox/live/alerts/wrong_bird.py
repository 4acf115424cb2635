"""Notices that the song in a box is not its bird's, and finds out whose it is."""

import logging
import math
import time
from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from songbox.errors import SongboxError
from songbox.events import Alert
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox.store.song.recorder import FULL_SCALE, Excerpt
from songbox.support.threads import PeriodicThread

if TYPE_CHECKING:
    from songbox.live.alerts.identifier import BirdIdentifier

MIN_SOUNDS = 5
MIN_SAMPLES = SAMPLE_RATE // 2
CONFIDENT = 0.9
MIN_CONFIDENT = 4
HEALTHY_SHARE = 0.85
MISFITS_BEFORE_ASKING = 2
MISFITS_BEFORE_UNFAMILIAR = 3
ASK_AGAIN_S = 300.0
MAX_QUESTIONS = 32

log = logging.getLogger(__name__)


class IdentificationQueue:
    """Scores song under every bird's model, on a thread of its own. A box has one question at a time."""

    def __init__(self) -> None:
        self.identifier: BirdIdentifier  # given with each config
        self._questions: dict[WrongBirdMonitor, Excerpt] = {}
        self.thread = PeriodicThread("identification", self._answer, pause_s=0.25)

    def ask(self, monitor: "WrongBirdMonitor", excerpt: Excerpt) -> None:
        if len(self._questions) < MAX_QUESTIONS:
            self._questions[monitor] = excerpt

    def close(self) -> None:
        self._questions.clear()
        self.thread.close()

    def _answer(self) -> None:
        for monitor in list(self._questions)[:1]:
            if excerpt := self._questions.pop(monitor, None):
                try:
                    audio = (excerpt.pcm / FULL_SCALE).astype(np.float32)
                    monitor.answer(self.identifier.sounds_like(monitor.bird, audio), excerpt)
                except SongboxError as error:
                    log.warning("cannot tell who is singing: %s", error)


class WrongBirdMonitor:
    """One box's view. While the live labels fit, which is nearly always, this costs nothing."""

    def __init__(self, bird: str, identification: IdentificationQueue) -> None:
        self.bird, self._identification = bird, identification
        self.since_sample = 0
        """Where the song began that `sounds_like` is about: another bird's, or the own bird's again."""
        self._misfits = 0  # in a row
        self._first_misfit: int | None = None  # the onset of the first that may yet prove another bird's
        self._answer: str | None = bird
        self._answers: deque[tuple[str | None, Excerpt]] = deque()
        self._asked_at = -math.inf
        self._last_fit = -1

    @property
    def sounds_like(self) -> str | None:
        """The other bird that is heard, if one is."""
        return self._answer if self._misfits and self._answer != self.bird else None

    @property
    def is_in_doubt(self) -> bool:
        """Whether the latest song may still turn out to be another bird's."""
        return bool(self._misfits) and not self.alerts

    @property
    def alerts(self) -> dict[Alert, str]:
        if other := self.sounds_like:
            return {
                "wrong_bird": f"the song sounds like {other}, not {self.bird}; check the cables and the birds"
            }
        if self._answer is None and self._misfits >= MISFITS_BEFORE_UNFAMILIAR:
            return {"unfamiliar_song": "the latest song fits no configured bird's model; listen to it"}
        return {}

    def on_excerpt(self, excerpt: Excerpt) -> None:
        if excerpt.sounds < MIN_SOUNDS or len(excerpt.pcm) < MIN_SAMPLES:
            return
        confident = [
            each for each in excerpt.syllables if each.label != UNKNOWN and each.confidence >= CONFIDENT
        ]
        if len(confident) >= max(MIN_CONFIDENT, HEALTHY_SHARE * len(excerpt.syllables)):
            self._fit(excerpt)
            return
        self._misfits += 1
        if self._first_misfit is None:
            self._first_misfit = excerpt.onset_sample
        is_settled = self.sounds_like or self._misfits > 2 * MISFITS_BEFORE_UNFAMILIAR
        is_due = not is_settled or time.monotonic() > self._asked_at + ASK_AGAIN_S
        if self._misfits >= MISFITS_BEFORE_ASKING and is_due:
            self._asked_at = time.monotonic()
            self._identification.ask(self, excerpt)

    def answer(self, bird: str | None, excerpt: Excerpt) -> None:
        """This is called on the queue's thread."""
        self._answers.append((bird, excerpt))

    def take_answers(self) -> None:
        while self._answers:
            bird, excerpt = self._answers.popleft()
            if excerpt.onset_sample < self._last_fit:  # the own bird has sung since
                continue
            if bird == self.bird:
                self._fit(excerpt)
            elif self.sounds_like:  # one noisy bout does not end the alert
                self._answer = bird or self._answer
            elif self._misfits:
                self._answer = bird
                if bird:
                    self.since_sample = (
                        excerpt.onset_sample if self._first_misfit is None else self._first_misfit
                    )
                elif self._misfits > MISFITS_BEFORE_UNFAMILIAR:  # so far it has been no other bird's
                    self._first_misfit = None

    def _fit(self, excerpt: Excerpt) -> None:
        if self.sounds_like:
            self.since_sample = excerpt.onset_sample
        self._misfits, self._answer, self._first_misfit = 0, self.bird, None
        self._last_fit = excerpt.onset_sample
