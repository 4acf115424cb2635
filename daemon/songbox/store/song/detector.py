"""Finds song-like sound without a model, so that a poor model cannot lose a recording.

`LoudnessDetector` finds any loud sound, with exact edges. `VoiceDetector` finds a bird's voice even where it
is soft. The recorder saves what either of them finds.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from songbox.grammar.bouts import MIN_SONG_LIKE_SAMPLES, SILENCE_SAMPLES
from songbox.model.manifest import Features
from songbox.recogniser.features import Bands
from songbox.recordings.masks import SampleSpan
from songbox.song import SAMPLE_RATE, Audio

FRAME = 256
QUIETEST = (2 / 32768) ** 2  # Rounding to 16 bits makes this much noise.
BACKGROUND_CHUNKS = 20
MAX_STRETCH_SAMPLES = 60 * SAMPLE_RATE

LOUD_ABOVE_BACKGROUND = 10 ** (9 / 10)

BLOCK = 4 * FRAME
BAND_EDGES_HZ = np.array([(1000, 3000), (3000, 5000), (5000, 7000), (7000, 9000), (11_000, 15_000)])
"""Birds sing in all of these bands but the top one."""
VOICE_ABOVE_BACKGROUND = 10 ** (5 / 10)
VOICE_ABOVE_TOP_BAND = 10 ** (4 / 10)
MIN_TOP_BACKGROUND = 10 ** (-6 / 10)
"""A share of the background at 3 to 5 kHz. Over a quieter top band, harmonics would pass for rustling."""
RINGING_BLOCKS = 12  # A knock's low tones outlast its high ones by this much.

_BANDS = Bands(Features(FRAME, FRAME // 2, 1000, 15_000, bins_per_band=16), np.hanning(FRAME + 2)[1:-1])
_CENTRES_HZ = np.arange(2000, 15_000, 2000)[:, None]
_IN_BAND = (BAND_EDGES_HZ[:, 0] < _CENTRES_HZ) & (BAND_EDGES_HZ[:, 1] > _CENTRES_HZ)
# This gives a block's mean power for each bin, by band. White noise gives its own power in every band.
_TO_BANDS = np.tile(_IN_BAND, (BLOCK // FRAME, 1)).astype(np.float32)
_TO_BANDS /= 16 * _TO_BANDS.sum(axis=0)


@dataclass
class Stretch:
    """A series of sounds with no long pause between them."""

    sounds: list[SampleSpan] = field(default_factory=list)
    sound_samples: int = 0
    is_song_like: bool = False
    examined: bool = False

    @property
    def onset(self) -> int:
        return self.sounds[0][0]

    @property
    def offset(self) -> int:
        return self.sounds[-1][1]


def append_span(spans: list[SampleSpan], onset: int, offset: int) -> None:
    """Appends a span, or extends the last one if the two meet."""
    spans.append((spans.pop()[0] if spans and spans[-1][1] == onset else onset, offset))


class Detector:
    """Groups sounds into stretches. A subclass says what a sound is, and which pause ends a stretch."""

    step_samples: int
    min_sound_samples: int
    pause_samples: int
    longest_call_samples = 0
    stretch: Stretch | None = None  # This one may still grow.

    def find_stretches(
        self, start: int, audio: Audio, is_last: bool, masks: Sequence[SampleSpan] = ()
    ) -> list[Stretch]:
        """Takes about half a second. Returns the stretches that it ends or leaves growing.

        What lies under `masks` is neither sound nor background.
        """
        step = self.step_samples
        steps = len(audio) // step
        stretches = []
        if steps and (is_sound := self._is_clear_sound(start, audio[: steps * step], masks)).any():
            padded = np.concatenate([[False], is_sound, [False]])
            edges = start + step * np.flatnonzero(padded[1:] != padded[:-1])
            for onset, offset in edges.reshape(-1, 2).tolist():
                stretches.append(self._silent_until(onset))
                self._add(onset, offset)
        stretches += [self._silent_until(start + steps * step), self.stretch]
        if is_last:
            self.stretch = None
        return [stretch for stretch in stretches if stretch]

    def _is_clear_sound(self, start: int, audio: Audio, masks: Sequence[SampleSpan]) -> NDArray[np.bool_]:
        if not masks:
            return self._is_sound(audio)
        step = self.step_samples
        is_sound = np.ones(len(audio) // step, np.bool_)
        for first, last in masks:
            is_sound[max(first - start, 0) // step : -(min(start - last, 0) // step)] = False
        if is_sound.any():
            is_sound[is_sound.copy()] = self._is_sound(audio.reshape(-1, step)[is_sound].ravel())
        return is_sound

    def _is_sound(self, audio: Audio) -> NDArray[np.bool_]:
        raise NotImplementedError

    def _add(self, onset: int, offset: int) -> None:
        stretch = self.stretch = self.stretch or Stretch()
        append_span(stretch.sounds, onset, offset)
        stretch.sound_samples += offset - onset
        is_longer_than_call = offset - stretch.onset > self.longest_call_samples
        stretch.is_song_like = is_longer_than_call and stretch.sound_samples >= self.min_sound_samples

    def _silent_until(self, sample: int) -> Stretch | None:
        """Returns the stretch that this silence ends, if there is one."""
        last = self.stretch
        if last and (
            sample - last.offset >= self.pause_samples or sample - last.onset >= MAX_STRETCH_SAMPLES
        ):
            self.stretch = None
            return last
        return None


class LoudnessDetector(Detector):
    step_samples, min_sound_samples, pause_samples = FRAME, MIN_SONG_LIKE_SAMPLES, SILENCE_SAMPLES

    def __init__(self) -> None:
        self.background = 0.0  # This is the power between sounds, over about the last ten seconds.
        self._quiet_powers: deque[float] = deque(maxlen=BACKGROUND_CHUNKS)

    def _is_sound(self, audio: Audio) -> NDArray[np.bool_]:
        change = np.empty_like(audio).reshape(-1, FRAME)
        np.subtract(audio[1:], audio[:-1], out=change.ravel()[1:])  # This removes hum and rumble.
        change[:, 0] = 0
        power: Audio = np.vecdot(change, change) / FRAME
        self._quiet_powers.append(float(np.sort(power)[len(power) // 20]))
        self.background = min(self._quiet_powers)
        return power > LOUD_ABOVE_BACKGROUND * max(self.background, QUIETEST)


class VoiceDetector(Detector):
    """Compares each frequency band with its own background, so that noise in other bands hides nothing.

    Rustling and knocks rise above the background in the top band too. A voice does so far less.
    """

    step_samples, min_sound_samples, longest_call_samples = BLOCK, 6 * BLOCK, 10 * BLOCK
    pause_samples = 2 * SAMPLE_RATE  # A juvenile's sounds lie far apart, and noise hides the softest.

    def __init__(self) -> None:
        self._quiet_powers = np.full((BACKGROUND_CHUNKS, len(BAND_EDGES_HZ)), np.inf, np.float32)
        self._chunks = 0
        self._top_band_rise = np.zeros(RINGING_BLOCKS, np.float32)
        _BANDS.power(np.zeros(0, np.float32), np.arange(0))  # This loads the code before audio comes.

    def _is_sound(self, audio: Audio) -> NDArray[np.bool_]:
        blocks = len(audio) // BLOCK
        power = _BANDS.power(audio, np.arange(0, len(audio), FRAME)).reshape(blocks, -1) @ _TO_BANDS
        self._quiet_powers[self._chunks % BACKGROUND_CHUNKS] = np.sort(power, axis=0)[blocks // 8]
        self._chunks += 1
        background = np.maximum(self._quiet_powers.min(axis=0), QUIETEST / 4)
        background[-1] = max(background[-1], MIN_TOP_BACKGROUND * background[1])
        rise = power / background

        voice = rise[:, :-1].max(axis=1)
        top = np.concatenate([self._top_band_rise, rise[:, -1]])
        self._top_band_rise = top[-RINGING_BLOCKS:]
        if (is_voice := voice > VOICE_ABOVE_BACKGROUND).any():
            recent = top[np.arange(blocks) + np.arange(RINGING_BLOCKS + 1)[:, None]].max(axis=0)
            is_voice &= voice > VOICE_ABOVE_TOP_BAND * recent
        return np.asarray(is_voice)
