"""Notices that the song in a box is not its bird's, and finds out whose it is."""

import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future

from songbox.events import Alert
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox.store.song.recorder import Excerpt

MIN_SOUNDS = 5
MIN_SAMPLES = SAMPLE_RATE // 2
CONFIDENT = 0.9
MIN_CONFIDENT = 4
HEALTHY_SHARE = 0.85
MISFITS_BEFORE_ASKING = 2
MISFITS_BEFORE_UNFAMILIAR = 3
ASK_AGAIN_S = 300.0

log = logging.getLogger(__name__)


class WrongBirdMonitor:
    """While the live labels fit, which is nearly always, this costs nothing.

    `identify` asks whose song an excerpt is, which takes every bird's model and so another thread.
    """

    def __init__(self, bird: str, identify: Callable[[str, Excerpt], Future[str | None]]) -> None:
        self.bird, self._identify = bird, identify
        self.since_sample = 0
        """Where the song began that `sounds_like` is about: another bird's, or the own bird's again."""
        self._misfits = 0  # in a row
        self._first_misfit: int | None = None  # the onset of the first that may yet prove another bird's
        self._answer: str | None = bird
        self._question: tuple[Future[str | None], Excerpt] | None = None
        self._asked_at = -math.inf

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
        if self._misfits >= MISFITS_BEFORE_ASKING and is_due and not self._question:
            self._asked_at, self._question = time.monotonic(), (self._identify(self.bird, excerpt), excerpt)

    def take_answer(self) -> None:
        if not (self._question and self._question[0].done()):
            return
        (answer, excerpt), self._question = self._question, None
        if error := answer.exception():
            log.warning("cannot tell who is singing: %s", error)
        elif (bird := answer.result()) == self.bird:
            self._fit(excerpt)
        elif self.sounds_like:  # one noisy bout does not end the alert
            self._answer = bird or self._answer
        else:
            self._answer = bird
            if bird:
                self.since_sample = excerpt.onset_sample if self._first_misfit is None else self._first_misfit
            elif self._misfits > MISFITS_BEFORE_UNFAMILIAR:  # so far it has been no other bird's
                self._first_misfit = None

    def _fit(self, excerpt: Excerpt) -> None:
        if self.sounds_like:
            self.since_sample = excerpt.onset_sample
        self._misfits, self._answer, self._first_misfit = 0, self.bird, None
        if self._question:  # its answer would be about earlier song
            self._question[0].cancel()
        self._question = None
