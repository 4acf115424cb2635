"""Makes scenes: short examples of labelled audio, augmented from the bird's own recordings."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.song import SAMPLE_RATE, Audio
from songbox_training.data.clip_bank import UNLABELLED, ClipBank
from songbox_training.data.clips import Clip
from songbox_training.data.room import RoomAugmenter, random_gain
from songbox_training.data.synthetic import synthetic_syllables

PITCH = 0.06
# A bird in an experiment moves one syllable's pitch further than it ever varies by itself.
SHIFTED_PITCH = 0.16
SYLLABLE_GAIN_DB = 3.0
QUIET_SHARE = 0.12
SHUFFLED_SHARE = 0.5
FOREIGN_SHARE = 0.12
FOREIGN_SPEED = (1.23, 2.0)
MODULATED_SHARE = 0.4
CARRIER = (0.1, 1.0)  # Radians per sample: 0.5 to 5 kHz.
NEIGHBOUR_SHARE = 0.4
NEIGHBOUR_DB = (-28.0, -12.0)
NEIGHBOUR_SPEED = (1.1, 2.0)
SYNTHETIC_SHARE = 0.5
SYNTHETIC_DB = (-12.0, 3.0)
CUT_SHARE = 0.05
MAX_GAP = SAMPLE_RATE // 8


class Scene(NamedTuple):
    """Audio with its syllables, whose times are in samples and may lie outside it."""

    audio: Audio
    onsets: NDArray[np.float64]
    offsets: NDArray[np.float64]
    classes: NDArray[np.int64]


class Augmentation(NamedTuple):
    severity: float = 1.0
    """This scales how many scenes have an echo or noise, and the size of their ripple."""
    shifted_share: float = 0.1
    """This share of the shuffled syllables has its pitch moved by up to SHIFTED_PITCH."""


FULL = Augmentation()


class SceneMaker:
    def __init__(
        self,
        song: list[Clip],
        quiet: list[Clip],
        labels: list[str],
        rng: np.random.Generator,
        augments: bool = True,
    ) -> None:
        self._bank = bank = ClipBank(song, quiet, labels)
        self.rng, self.augments = rng, augments
        self.room = RoomAugmenter(bank.song_level, bank.background_level, rng)
        # A rare class is drawn more often than it occurs, but not so often that the network memorises it.
        counts = np.bincount(bank.classes + 1)[bank.classes + 1]
        weights = np.where(bank.classes == UNLABELLED, 0, counts**-0.7)
        self._cumulative = np.cumsum(weights) / weights.sum()

    def random_scene(self, samples: int, augmentation: Augmentation = FULL) -> Scene:
        if not self.augments:
            return self.anywhere(samples)
        kind = self.rng.random()
        if kind < QUIET_SHARE:
            scene = self.quiet(samples)
        elif kind < QUIET_SHARE + SHUFFLED_SHARE:
            scene = self.shuffled(samples, FOREIGN_SHARE, augmentation.shifted_share)
        else:
            position = self._bank.onsets[self._draw_syllable()] - self.rng.uniform(-0.1, 1) * samples
            scene = self.as_recorded(position, samples)
        # The song of a bird in another box is learnt as silence.
        if self.rng.random() < NEIGHBOUR_SHARE:
            is_synthetic = self.rng.random() < SYNTHETIC_SHARE
            (self._add_synthetic_neighbour if is_synthetic else self._add_neighbour)(scene.audio)
        self.room.augment(scene.audio, augmentation.severity)
        return self._cut_short(scene) if self.rng.random() < CUT_SHARE else scene

    def as_recorded(self, position: float, samples: int) -> Scene:
        """Play the clips as recorded, at a slightly different pitch."""
        bank, speed = self._bank, 1 + self.augments * self.rng.uniform(-PITCH, PITCH)
        audio = np.empty(samples, np.float32)
        bank.play(position, speed, 1.0, audio)
        end = position + samples * speed
        inside = slice(bank.offsets.searchsorted(position), bank.onsets.searchsorted(end))
        onsets, offsets = ((edges[inside] - position) / speed for edges in (bank.onsets, bank.offsets))
        return Scene(audio, onsets, offsets, bank.classes[inside])

    def anywhere(self, samples: int, first: int = 0) -> Scene:
        return self.as_recorded(self.rng.uniform(first, max(self._bank.end - samples, first)), samples)

    def quiet(self, samples: int) -> Scene:
        """Make a scene with little or no song, and with sounds that are not song."""
        bank = self._bank
        from_quiet = bank.end - bank.song_end > samples and self.rng.random() < 0.7
        scene = self.anywhere(samples, bank.song_end if from_quiet else 0)
        if self.rng.random() < 0.4:
            scene = Scene(0 * scene.audio, scene.onsets[:0], scene.offsets[:0], scene.classes[:0])
        if not len(scene.classes):
            self.room.add_cage_sounds(scene.audio)
        return scene

    def shuffled(self, samples: int, foreign_share: float, shifted_share: float = 0) -> Scene:
        """Shuffle syllables, so that the network labels each by its sound and not by its place.

        Foreign syllables teach the unknown class. They are the bird's own at a speed that it never sings,
        and some are also reversed or ring-modulated.
        """
        bank, rng = self._bank, self.rng
        audio, rows = np.empty(samples, np.float32), []
        at = 0
        while at < samples:
            index = self._draw_syllable()
            onset, offset, label = bank.onsets[index], bank.offsets[index], bank.classes[index]
            before = onset - (bank.offsets[index - 1] if index else 0)
            after = (bank.onsets[index + 1] if index + 1 < len(bank.onsets) else bank.song_end) - offset
            start, end = onset - min(before / 2, MAX_GAP), offset + min(after / 2, MAX_GAP)
            speed = 1 + rng.uniform(-PITCH, PITCH)
            if rng.random() < shifted_share:
                speed = 1 + rng.uniform(PITCH, SHIFTED_PITCH) * rng.choice([-1, 1])
            if rng.random() < foreign_share:
                speed, label = rng.uniform(*FOREIGN_SPEED) ** rng.choice([-1, 1]), bank.unknown_class
                if rng.random() < 0.5:
                    start, end, onset, offset, speed = end, start, offset, onset, -speed
            if not at:
                start += rng.uniform(0, 0.9) * (end - start)
            length = max(1, round((end - start) / speed))
            piece = audio[at : at + length]
            bank.play(start, speed, random_gain(rng, -SYLLABLE_GAIN_DB, SYLLABLE_GAIN_DB), piece)
            if label == bank.unknown_class and rng.random() < MODULATED_SHARE:
                piece *= np.sqrt(2) * np.cos(np.arange(len(piece), dtype=np.float32) * rng.uniform(*CARRIER))
            rows.append((at + (onset - start) / speed, at + (offset - start) / speed, label))
            at += length
        return Scene(audio, *map(np.array, zip(*rows, strict=True)))

    def _cut_short(self, scene: Scene) -> Scene:
        """End in digital silence, as every stream does. The last syllable may be cut."""
        end = int(self.rng.integers(len(scene.audio) // 2, len(scene.audio)))
        scene.audio[end:] = 0
        kept = scene.onsets + scene.offsets < 2 * end  # Less than half a syllable could not be named.
        offsets = scene.offsets[kept].clip(max=end)
        return Scene(scene.audio, scene.onsets[kept], offsets, scene.classes[kept])

    def _add_neighbour(self, audio: Audio) -> None:
        """Add the bird's own song, faint and at a speed that it never sings, forwards or backwards."""
        bank, rng, song = self._bank, self.rng, np.empty_like(audio)
        speed = rng.uniform(*NEIGHBOUR_SPEED) ** rng.choice([-1, 1]) * rng.choice([-1, 1])
        position = bank.onsets[self._draw_syllable()] - rng.random() * len(audio) * speed
        bank.play(position, speed, random_gain(rng, *NEIGHBOUR_DB), song)
        audio += song

    def _add_synthetic_neighbour(self, audio: Audio) -> None:
        rng, syllables = self.rng, synthetic_syllables()
        at, level = 0, self._bank.song_level * random_gain(rng, *NEIGHBOUR_DB)
        while (at := at + int(rng.integers(MAX_GAP // 2))) < len(audio):
            syllable = syllables[rng.integers(len(syllables))][: len(audio) - at]
            audio[at : at + len(syllable)] += level * random_gain(rng, *SYNTHETIC_DB) * syllable
            at += len(syllable)

    def _draw_syllable(self) -> int:
        return min(int(self._cumulative.searchsorted(self.rng.random(), "right")), len(self._cumulative) - 1)
