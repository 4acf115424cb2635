"""Holds a box's latest audio as 16-bit samples, until the recorder knows what to save."""

import sys
from collections import deque
from collections.abc import Mapping

import numpy as np

from songbox.song import Audio
from songbox.store.song.unfinished import FULL_SCALE, Pcm


def to_pcm(audio: Audio) -> Pcm:
    scaled = audio * FULL_SCALE
    scaled.clip(-FULL_SCALE, FULL_SCALE - 1, out=scaled)
    return np.rint(scaled, out=scaled).astype("<i2")


class PcmBuffer:
    """Pieces that follow each other, each with the number of its first sample."""

    def __init__(self) -> None:
        self._pieces: deque[tuple[int, Pcm]] = deque()

    def add(self, start: int, pcm: Pcm) -> None:
        self._pieces.append((start, pcm))

    def start(self, if_empty: int) -> int:
        return self._pieces[0][0] if self._pieces else if_empty

    def drop_before(self, sample: int) -> None:
        while self._pieces and self._pieces[0][0] + len(self._pieces[0][1]) <= sample:
            self._pieces.popleft()

    def read(self, start: int, stop: int) -> Pcm:
        """Returns as much of this range as it holds."""
        pieces = [(first, pcm) for first, pcm in self._pieces if start - len(pcm) < first < stop]
        parts = [pcm[max(start - first, 0) : stop - first] for first, pcm in pieces]
        return np.concatenate(parts) if parts else np.zeros(0, "<i2")


class ExtraChannels:
    """The inputs that are saved beside the microphone. A reload can choose others at any sample."""

    def __init__(self, channels: tuple[int, ...] = ()) -> None:
        self._first = channels
        self._changes: dict[int, tuple[int, ...]] = {}  # by the sample from which each holds
        self._frames = PcmBuffer()

    def choose(self, channels: tuple[int, ...], sample: int) -> None:
        self._changes.pop(sample, None)
        if channels != self.at(sample):
            self._changes[sample] = channels

    def at(self, sample: int) -> tuple[int, ...]:
        return next((own for start, own in reversed(self._changes.items()) if start <= sample), self._first)

    def next_change(self, after: int) -> int:
        return next((start for start in self._changes if start > after), sys.maxsize)

    def add(self, start: int, audio: Mapping[int, Audio]) -> None:
        if channels := self.at(start):
            self._frames.add(start, to_pcm(np.column_stack([audio[channel] for channel in channels])))

    def drop_before(self, sample: int) -> None:
        self._frames.drop_before(sample)

    def beside(self, microphone: Pcm, start: int) -> Pcm:
        """Returns these samples with a column for each channel, if there is more than the microphone."""
        if not (len(microphone) and self.at(start)):
            return microphone
        return np.column_stack([microphone, self._frames.read(start, start + len(microphone))])
