"""Finds song-like sound by its loudness alone, so that no model can cost a recording."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from songbox.grammar.bouts import SILENCE_SAMPLES
from songbox.song import SAMPLE_RATE, Audio

FRAME = 256
ABOVE_BACKGROUND = 10 ** (9 / 10)
QUIETEST = (2 / 32768) ** 2  # the power of rounding to 16 bits is no sound
BACKGROUND_CHUNKS = 20
MIN_SOUND_SAMPLES = SAMPLE_RATE // 4
MAX_STRETCH_SAMPLES = 60 * SAMPLE_RATE


@dataclass
class Stretch:
    """Sounds, as onset and offset samples, with no more silence between them than a bout has."""

    sounds: list[tuple[int, int]] = field(default_factory=list)
    sound_samples: int = 0
    examined: bool = False

    @property
    def onset(self) -> int:
        return self.sounds[0][0]

    @property
    def offset(self) -> int:
        return self.sounds[-1][1]

    @property
    def is_song_like(self) -> bool:
        """More sound than a call or a knock. A needless recording costs less than a missed one."""
        return self.sound_samples >= MIN_SOUND_SAMPLES


class Detector:
    def __init__(self) -> None:
        self.stretch: Stretch | None = None  # the one that may still grow
        self.background = 0.0  # the power between sounds, over the last ten seconds or so
        self._lulls: deque[float] = deque(maxlen=BACKGROUND_CHUNKS)

    def hear(self, start: int, audio: Audio) -> list[Stretch]:
        """Take a chunk of about half a second, and return the stretches that it ends."""
        frames = audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME)
        if not len(frames):
            return []
        change = frames[:, 1:] - frames[:, :-1]  # takes out hum and rumble
        power = np.vecdot(change, change) / FRAME
        self._lulls.append(float(np.sort(power)[len(power) // 20]))
        self.background = min(self._lulls)

        ended = []
        if (loud := power > ABOVE_BACKGROUND * max(self.background, QUIETEST)).any():
            edges = start + FRAME * np.flatnonzero(np.diff(loud, prepend=False, append=False))
            for onset, offset in edges.reshape(-1, 2).tolist():
                ended += self._silent_until(onset)
                self._add(onset, offset)
        return ended + self._silent_until(start + frames.size)

    def end(self) -> list[Stretch]:
        stretch, self.stretch = self.stretch, None
        return [stretch] if stretch else []

    def _add(self, onset: int, offset: int) -> None:
        self.stretch = self.stretch or Stretch()
        self.stretch.sound_samples += offset - onset
        sounds = self.stretch.sounds
        sounds.append((sounds.pop()[0] if sounds and sounds[-1][1] == onset else onset, offset))

    def _silent_until(self, sample: int) -> list[Stretch]:
        stretch = self.stretch
        is_over = stretch and (
            sample - stretch.offset >= SILENCE_SAMPLES or sample - stretch.onset >= MAX_STRETCH_SAMPLES
        )
        return self.end() if is_over else []
