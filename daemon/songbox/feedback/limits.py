"""What a box's targets have done lately, which is what the caps and refractory times go by.

It knows targets by name, so it outlasts a reload that changes them, and a process that dies.
"""

from typing import NamedTuple

from songbox.capture.output import MAX_SLIP_MS
from songbox.config import Target
from songbox.feedback.masking import Mask
from songbox.feedback.targets import LoadedTarget, to_samples
from songbox.song import SAMPLE_RATE, EarlyLabel

MINUTE = 60 * SAMPLE_RATE
MAX_SOUND_A_MINUTE = 15 * SAMPLE_RATE


class _Playback(NamedTuple):
    target: str
    output: tuple[str | None, int | None]
    decided_sample: int
    samples: int
    end_sample: int
    mask: Mask | None


class PlaybackLimits:
    def __init__(self) -> None:
        self._latest_triggers: dict[str, int] = {}
        self._sounds: list[_Playback] = []  # of the last minute

    @property
    def masks(self) -> list[Mask]:
        return [sound.mask for sound in self._sounds if sound.mask]

    def add(
        self, loaded: LoadedTarget, early: EarlyLabel, decided_sample: int, start_sample: int | None
    ) -> Mask | None:
        """A trigger, and when its sound starts, if it has one. Adding it again corrects it."""
        name = loaded.target.name
        self._latest_triggers[name] = max(decided_sample, self._latest_triggers.get(name, 0))
        self._sounds = [
            sound
            for sound in self._sounds
            if sound.decided_sample > decided_sample - MINUTE
            and (sound.target, sound.decided_sample) != (name, decided_sample)
        ]
        if start_sample is None:
            return None
        end = start_sample + len(loaded.sound) + to_samples(MAX_SLIP_MS)
        mask = Mask(decided_sample, end + to_samples(loaded.target.echo_ms), early) if loaded.masks else None
        self._sounds.append(_Playback(name, loaded.output, decided_sample, len(loaded.sound), end, mask))
        return mask

    def is_refractory(self, target: Target, sample: int) -> bool:
        latest = self._latest_triggers.get(target.name)
        return latest is not None and sample < latest + to_samples(target.refractory_ms)

    def is_capped(self, loaded: LoadedTarget, sample: int) -> bool:
        sounds = [sound for sound in self._sounds if sound.decided_sample > sample - MINUTE]
        return (
            sum(sound.target == loaded.target.name for sound in sounds) >= loaded.target.max_per_minute
            or sum(sound.samples for sound in sounds) + len(loaded.sound) > MAX_SOUND_A_MINUTE
            or any(sound.output == loaded.output and sample < sound.end_sample for sound in sounds)
        )
