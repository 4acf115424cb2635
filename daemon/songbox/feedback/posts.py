"""The daemon's side of one process of the closed loop: starts it, and starts it again if it fails."""

import ctypes
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from multiprocessing.connection import Connection

from songbox.capture.source import CARD_TIMEOUT_S, RETRY_S, Source
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.loop import ANSWER_TIMEOUT_S, Line, Watched, Wiring, close_loop
from songbox.feedback.shared import Cue, Parcel, Vitals
from songbox.feedback.speaker import Speaker, Voice, play_cues
from songbox.feedback.trials import Trial
from songbox.song import EarlyLabel
from songbox.support.processes import PROCESSES, ChildProcess

START_TIMEOUT_S = 60.0
STOP_TIMEOUT_S = 4 * ANSWER_TIMEOUT_S

log = logging.getLogger(__name__)

News = tuple[str, EarlyLabel | Trial]
"""With the name of its box."""


class Post(ABC):
    def __init__(self, name: str) -> None:
        self.fault = ""
        self.vitals = PROCESSES.RawValue(Vitals)
        self._name = name
        self._worker: ChildProcess | None = None
        self._deadline = 0.0  # for its first beat, or with no worker for the next attempt

    @property
    def is_working(self) -> bool:
        return self._worker is not None and bool(self.vitals.beat)

    def supervise(self) -> None:
        now = self.vitals.daemon_beat = time.monotonic()
        if self._worker is None:
            if now >= self._deadline:
                self.vitals.beat = 0
                self._worker, self._deadline = self._start(), now + START_TIMEOUT_S
            return
        beat, is_alive = self.vitals.beat, self._worker.is_alive()
        if is_alive and now < (beat + CARD_TIMEOUT_S if beat else self._deadline):
            self.fault = "" if beat else self.fault
            return
        cause = self._worker.fault() or ("it is stuck" if is_alive else "its process died")
        if (fault := f"{self._name}: {cause}") != self.fault:
            log.error("%s", fault)
        self.kill()
        self.fault, self._deadline = fault, now + RETRY_S

    def kill(self, grace_s: float = 0) -> None:
        if self._worker:
            self._worker.kill(grace_s)
        self._worker, self.vitals.beat = None, 0

    @abstractmethod
    def _start(self) -> ChildProcess: ...


class SpeakerPost(Post):
    """`voices` is by box and target. `others` names the config's other cards."""

    def __init__(self, card: str, others: list[str], voices: Mapping[tuple[str, int], Voice]) -> None:
        super().__init__(f"playback on {card}")
        cues = PROCESSES.RawArray(Cue, len(voices))
        self.voices = voices
        self.lines = {key: Line(cues, number, self.vitals) for number, key in enumerate(voices)}
        self._speaker = Speaker(card, others, Parcel(list(voices.values())), cues, self.vitals)

    def stop(self) -> None:
        self.vitals.is_stopping = True
        self.kill(STOP_TIMEOUT_S if self.is_working else 0)

    def _start(self) -> ChildProcess:
        return ChildProcess(play_cues, self._speaker)


class LoopPost(Post):
    """`speakers` has the one that each target plays on, by box and target.

    `ledgers`, by box, are kept up with the loop's own, so that the next process goes on from them.
    """

    def __init__(
        self,
        source: Source,
        boxes: Mapping[str, Watched],
        speakers: Mapping[tuple[str, int], SpeakerPost],
        ledgers: Mapping[str, PlaybackLimits],
    ) -> None:
        super().__init__(f"the targets on {source.name}")
        self.boxes, self.speakers, self._names = boxes, speakers, list(boxes)
        self.pipe: Connection | None = None
        self._ledgers = [ledgers[name] for name in boxes]
        lines = {(self._names.index(box), aim): post.lines[box, aim] for (box, aim), post in speakers.items()}
        reached = PROCESSES.RawArray(ctypes.c_int64, len(boxes))
        self._wiring = Wiring(Parcel(list(boxes.values())), source.ring, lines, reached, self.vitals)

    def reached(self) -> dict[str, int]:
        """For each box, a sample. What the loop makes of syllables that end by then is in the next `read`."""
        return dict(zip(self._names, self._wiring.reached, strict=True))

    def read(self, patience_s: float = 0) -> list[News]:
        news = []
        try:
            while self.pipe and self.pipe.poll(patience_s):
                box, item = self.pipe.recv()
                news.append((name := self._names[box], item))
                if isinstance(item, Trial):
                    item.enter(self._ledgers[box], self.boxes[name].aims[item.aim])
        except (EOFError, OSError):
            self.pipe = None
        return news

    def stop(self) -> list[News]:
        """Its last news, so that every sound that was played has its event."""
        self.vitals.is_stopping = True
        news = self.read(STOP_TIMEOUT_S if self.is_working else 0)
        self.kill()
        return news

    def _start(self) -> ChildProcess:
        self.pipe, childs_end = PROCESSES.Pipe(duplex=False)
        self._opening = Parcel(self._ledgers)  # kept, or its memory would be reused before it is read
        with childs_end:  # closed here, so that the pipe ends with the process
            return ChildProcess(partial(close_loop, childs_end, self._opening), self._wiring)
