"""Finds song-like sound without a model, so that no model can cost a recording.

`LoudnessDetector` finds any loud sound, with exact edges. `VoiceDetector` finds a bird's voice even where it
is soft. What either of them finds is saved.
"""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from songbox.grammar.bouts import SILENCE_SAMPLES
from songbox.song import SAMPLE_RATE, Audio

FRAME = 256
QUIETEST = (2 / 32768) ** 2  # the power of rounding to 16 bits is no sound
BACKGROUND_CHUNKS = 20
MAX_STRETCH_SAMPLES = 60 * SAMPLE_RATE

LOUD_ABOVE_BACKGROUND = 10 ** (9 / 10)
MIN_SOUND_SAMPLES = SAMPLE_RATE // 4

BLOCK = 4 * FRAME
BAND_EDGES_HZ = np.array([(1000, 3000), (3000, 5000), (5000, 7000), (7000, 9000), (11_000, 15_000)])
"""The bands in which birds sing, and last one above them."""
VOICE_ABOVE_BACKGROUND = 10 ** (6 / 10)
VOICE_ABOVE_TOP_BAND = 10 ** (4 / 10)
RINGING_BLOCKS = 12  # for which a knock's low tones outlast its high ones
VOICE_PAUSE_SAMPLES = 2 * SAMPLE_RATE  # a juvenile's sounds lie far apart, and noise hides the softest
MIN_VOICE_SAMPLES = 6 * BLOCK
LONGEST_CALL_SAMPLES = 10 * BLOCK

_WINDOW = np.hanning(FRAME + 2)[1:-1].astype(np.float32)
_HERTZ = np.repeat(np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE), 2)[:, None]  # for real and imaginary parts
_IN_BAND = (BAND_EDGES_HZ[:, 0] <= _HERTZ) & (BAND_EDGES_HZ[:, 1] > _HERTZ)
# From a block's squared spectra to its bands, each of which has the power of white noise in white noise.
_TO_BANDS = np.tile(2 * _IN_BAND / _IN_BAND.sum(axis=0), (BLOCK // FRAME, 1)).astype(np.float32)
_TO_BANDS /= BLOCK // FRAME * np.square(_WINDOW).sum()


@dataclass
class Stretch:
    """Sounds, as onset and offset samples, with no long pause between them."""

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


class VoiceStretch(Stretch):
    @property
    def is_song_like(self) -> bool:
        return self.sound_samples >= MIN_VOICE_SAMPLES and self.offset - self.onset > LONGEST_CALL_SAMPLES


class Detector:
    """Groups sounds into stretches."""

    def __init__(self, kind: type[Stretch], pause_samples: int) -> None:
        self.stretch: Stretch | None = None  # the one that may still grow
        self._kind, self._pause_samples = kind, pause_samples

    def end(self) -> list[Stretch]:
        stretch, self.stretch = self.stretch, None
        return [stretch] if stretch else []

    def _group(self, start: int, step: int, is_sound: NDArray[np.bool_]) -> list[Stretch]:
        ended = []
        if is_sound.any():
            padded = np.concatenate([[False], is_sound, [False]])
            edges = start + step * np.flatnonzero(padded[1:] != padded[:-1])
            for onset, offset in edges.reshape(-1, 2).tolist():
                ended += self._silent_until(onset)
                self._add(onset, offset)
        return ended + self._silent_until(start + step * len(is_sound))

    def _add(self, onset: int, offset: int) -> None:
        self.stretch = self.stretch or self._kind()
        self.stretch.sound_samples += offset - onset
        sounds = self.stretch.sounds
        sounds.append((sounds.pop()[0] if sounds and sounds[-1][1] == onset else onset, offset))

    def _silent_until(self, sample: int) -> list[Stretch]:
        stretch = self.stretch
        is_over = stretch and (
            sample - stretch.offset >= self._pause_samples or sample - stretch.onset >= MAX_STRETCH_SAMPLES
        )
        return self.end() if is_over else []


class LoudnessDetector(Detector):
    """Its stretches have no more silence in them than a bout has."""

    def __init__(self) -> None:
        super().__init__(Stretch, SILENCE_SAMPLES)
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
        return self._group(start, FRAME, power > LOUD_ABOVE_BACKGROUND * max(self.background, QUIETEST))


class VoiceDetector(Detector):
    """Holds each frequency band against a background of its own, so that noise elsewhere hides nothing.

    Rustling and knocks rise above the background in the top band too. A voice does so far less.
    """

    def __init__(self) -> None:
        super().__init__(VoiceStretch, VOICE_PAUSE_SAMPLES)
        self._lulls = np.full((BACKGROUND_CHUNKS, len(BAND_EDGES_HZ)), np.inf, np.float32)
        self._chunks = 0
        self._top = np.zeros(RINGING_BLOCKS, np.float32)  # the top band's rise in the latest blocks

    def hear(self, start: int, audio: Audio) -> list[Stretch]:
        """Take a chunk of about half a second, and return the stretches that it ends."""
        if not (blocks := len(audio) // BLOCK):
            return []
        spectra = scipy.fft.rfft(audio[: blocks * BLOCK].reshape(-1, FRAME) * _WINDOW)
        power = np.square(spectra.view(np.float32)).reshape(blocks, -1) @ _TO_BANDS
        self._lulls[self._chunks % BACKGROUND_CHUNKS] = np.sort(power, axis=0)[blocks // 8]
        self._chunks += 1
        rise = power / np.maximum(self._lulls.min(axis=0), QUIETEST / 4)

        voice = rise[:, :-1].max(axis=1)
        top = np.concatenate([self._top, rise[:, -1]])
        self._top = top[-RINGING_BLOCKS:]
        if (is_voice := voice > VOICE_ABOVE_BACKGROUND).any():
            recent = top[np.arange(blocks) + np.arange(RINGING_BLOCKS + 1)[:, None]].max(axis=0)
            is_voice &= voice > VOICE_ABOVE_TOP_BAND * recent
        return self._group(start, BLOCK, is_voice)
