"""Fingerprints every syllable in the background, so that the page can open at once."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence

from songbox.errors import SongboxError
from songbox.recordings.matching import Report
from songbox.support.threads import PeriodicThread
from songbox.web.review.likeness import Floats, Likeness, fingerprints
from songbox.web.review.marks import Change, Mark, Marks, span
from songbox.web.review.sound import Recording

_LONGEST_S = 2.0  # of a mark; `?` may cover a whole file
_STRETCH_S = 10.0
_MARGIN_S = 0.01


class Hearing:
    def __init__(
        self,
        recordings: Sequence[Recording],
        marks: Marks,
        likeness: Likeness,
        lock: threading.Lock,
        report: Report,
    ) -> None:
        self._recordings, self._marks, self._likeness = recordings, marks, likeness
        self._lock, self._report = lock, report
        self._waiting = deque(range(len(recordings)))
        self._closing = False
        self._thread = PeriodicThread("hearing", self._work, 0.05)

    @property
    def share_done(self) -> float:
        return max(0.0, 1 - len(self._waiting) / len(self._recordings))

    def ask(self, recording: int) -> None:
        self._waiting.append(recording)

    def follow(self, changes: Sequence[Change]) -> None:
        """After an edit, with the lock held. Only a mark with new boundaries needs hearing again."""
        for before, after in changes:
            if after and (before is None or span(before) != span(after)):
                for marks, prints in self._hear([after]):
                    self._likeness.learn(marks, prints)
        self._likeness.forget({mark.label for change in changes for mark in change if mark})

    def close(self) -> None:
        self._closing = True
        self._thread.close()

    def _work(self) -> None:
        while self._waiting and not self._closing:
            with self._lock:
                own = self._marks.of_recording(self._waiting[0])
            for marks, prints in self._hear(own):
                with self._lock:
                    now = [self._marks.by_id.get(mark.id, mark) for mark in marks]
                    unmoved = [n for n, mark in enumerate(marks) if span(now[n]) == span(mark)]
                    self._likeness.learn([marks[n] for n in unmoved], prints[unmoved])
            with self._lock:
                self._waiting.popleft()
                if not self._waiting:
                    self._likeness.forget()

    def _hear(self, marks: list[Mark]) -> Iterator[tuple[list[Mark], Floats]]:
        """One recording's marks, in time order, a stretch at a time."""
        first = 0
        while first < len(marks) and not self._closing:
            start_s, end = max(0.0, marks[first].onset_s - _MARGIN_S), first + 1
            while end < len(marks) and marks[end].onset_s < start_s + _STRETCH_S:
                end += 1
            cut = [m._replace(offset_s=min(m.offset_s, m.onset_s + _LONGEST_S)) for m in marks[first:end]]
            try:
                audio = self._recordings[cut[0].recording].audio(start_s, cut[-1].offset_s + _MARGIN_S)
            except SongboxError as error:
                self._report(error)
                return
            yield marks[first:end], fingerprints(audio, start_s, cut)
            first = end
