"""Augmentation: composes what a microphone might have heard, from the bird's own recordings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.song import SAMPLE_RATE, Audio
from songbox_training.data.clip_bank import UNLABELLED, ClipBank
from songbox_training.data.room import RoomAugmenter, decibels

PITCH = 0.06
SYLLABLE_GAIN_DB = 3.0
QUIET_SHARE = 0.12
SHUFFLED_SHARE = 0.5
FOREIGN_SHARE = 0.2
FOREIGN_SPEED = (1.2, 2.0)
MODULATED_SHARE = 0.4
CARRIER = (0.1, 1.0)  # Radians per sample: 0.5 to 5 kHz.
MAX_GAP = SAMPLE_RATE // 8


class Scene(NamedTuple):
    """Audio with its syllables, whose times are in samples and may lie outside it."""

    audio: Audio
    onsets: NDArray[np.float64]
    offsets: NDArray[np.float64]
    classes: NDArray[np.int64]


Row = tuple[float, float, int]


class Composer:
    def __init__(self, tape: ClipBank, rng: np.random.Generator, augments: bool = True) -> None:
        self._tape, self._rng, self.augments = tape, rng, augments
        self.room = RoomAugmenter(tape.song_level, tape.background_level, rng)
        # Rare classes are drawn more often than they were sung, but not so often as to be learnt by rote.
        weights = np.where(
            tape.classes == UNLABELLED, 0, np.bincount(tape.classes + 1)[tape.classes + 1] ** -0.7
        )
        self._chances = np.cumsum(weights) / weights.sum()

    def any_scene(self, samples: int) -> Scene:
        if not self.augments:
            return self.anywhere(samples)
        kind = self._rng.random()
        if kind < QUIET_SHARE:
            scene = self.quiet(samples)
        elif kind < QUIET_SHARE + SHUFFLED_SHARE:
            scene = self.shuffled(samples, FOREIGN_SHARE)
        else:
            position = self._tape.onsets[self._syllable()] - self._rng.uniform(-0.1, 1) * samples
            scene = self.stretch(position, samples)
        self.room.colour(scene.audio)
        return scene

    def stretch(self, position: float, samples: int) -> Scene:
        """The tape as it was sung, at a slightly different pitch."""
        tape, speed = self._tape, 1 + self.augments * self._rng.uniform(-PITCH, PITCH)
        audio = np.empty(samples, np.float32)
        tape.play(position, speed, 1.0, audio)
        own = slice(tape.offsets.searchsorted(position), tape.onsets.searchsorted(position + samples * speed))
        return Scene(
            audio,
            (tape.onsets[own] - position) / speed,
            (tape.offsets[own] - position) / speed,
            tape.classes[own],
        )

    def anywhere(self, samples: int, first: int = 0) -> Scene:
        return self.stretch(self._rng.uniform(first, max(self._tape.end - samples, first)), samples)

    def quiet(self, samples: int) -> Scene:
        """A stretch with little or no song, and sounds that are no song either."""
        tape = self._tape
        from_quiet = tape.end - tape.song_end > samples and self._rng.random() < 0.7
        scene = self.anywhere(samples, tape.song_end if from_quiet else 0)
        if self._rng.random() < 0.4:
            scene = Scene(0 * scene.audio, scene.onsets[:0], scene.offsets[:0], scene.classes[:0])
        if not len(scene.classes):
            self.room.disturb(scene.audio)
        return scene

    def shuffled(self, samples: int, foreign_share: float) -> Scene:
        """Syllables in a random order, so that the network names each by its sound and not by its place.

        Foreign syllables teach the unknown class. They are the bird's own at a speed that it never sings,
        some also backwards or ring-modulated.
        """
        tape, rng = self._tape, self._rng
        audio, rows = np.empty(samples, np.float32), list[Row]()
        at = 0
        while at < samples:
            index = self._syllable()
            onset, offset, sung = tape.onsets[index], tape.offsets[index], tape.classes[index]
            before = onset - (tape.offsets[index - 1] if index else 0)
            after = (tape.onsets[index + 1] if index + 1 < len(tape.onsets) else tape.song_end) - offset
            start, end = onset - min(before / 2, MAX_GAP), offset + min(after / 2, MAX_GAP)
            speed = 1 + rng.uniform(-PITCH, PITCH)
            if rng.random() < foreign_share:
                speed, sung = rng.uniform(*FOREIGN_SPEED) ** rng.choice([-1, 1]), tape.unknown_class
                if rng.random() < 0.5:
                    start, end, onset, offset, speed = end, start, offset, onset, -speed
            if not at:
                start += rng.uniform(0, 0.9) * (end - start)
            length = max(1, round((end - start) / speed))
            piece = audio[at : at + length]
            tape.play(start, speed, decibels(rng, -SYLLABLE_GAIN_DB, SYLLABLE_GAIN_DB), piece)
            if sung == tape.unknown_class and rng.random() < MODULATED_SHARE:
                piece *= np.sqrt(2) * np.cos(np.arange(len(piece), dtype=np.float32) * rng.uniform(*CARRIER))
            rows.append((at + (onset - start) / speed, at + (offset - start) / speed, sung))
            at += length
        onsets, offsets, classes = zip(*rows, strict=True)
        return Scene(audio, np.array(onsets), np.array(offsets), np.array(classes))

    def _syllable(self) -> int:
        return min(int(self._chances.searchsorted(self._rng.random(), "right")), len(self._chances) - 1)
