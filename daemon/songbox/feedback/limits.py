"""What a box's targets have done lately, which is what the caps and refractory times go by.

It knows targets by name, so it outlasts a reload that changes them, and a loop that dies.
"""

from typing import NamedTuple

from songbox.feedback.masking import Mask
from songbox.feedback.speaker import MAX_SLIP_MS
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

    def note(
        self, aim: LoadedTarget, early: EarlyLabel, decided_sample: int, start_sample: int | None
    ) -> Mask | None:
        """A trigger, and when its sound starts, if it has one. Noting it again corrects it."""
        name = aim.target.name
        self._latest_triggers[name] = max(decided_sample, self._latest_triggers.get(name, 0))
        self._sounds = [
            sound
            for sound in self._sounds
            if sound.decided_sample > decided_sample - MINUTE
            and (sound.target, sound.decided_sample) != (name, decided_sample)
        ]
        if start_sample is None:
            return None
        end = start_sample + len(aim.sound) + to_samples(MAX_SLIP_MS)
        mask = Mask(decided_sample, end + to_samples(aim.target.echo_ms), early) if aim.masks else None
        self._sounds.append(_Playback(name, aim.output, decided_sample, len(aim.sound), end, mask))
        return mask

    def is_refractory(self, aim: LoadedTarget, sample: int) -> bool:
        latest = self._latest_triggers.get(aim.target.name)
        return latest is not None and sample < latest + to_samples(aim.target.refractory_ms)

    def is_capped(self, aim: LoadedTarget, sample: int) -> bool:
        sounds = [sound for sound in self._sounds if sound.decided_sample > sample - MINUTE]
        return (
            sum(sound.target == aim.target.name for sound in sounds) >= aim.target.max_per_minute
            or sum(sound.samples for sound in sounds) + len(aim.sound) > MAX_SOUND_A_MINUTE
            or any(sound.output == aim.output and sample < sound.end_sample for sound in sounds)
        )
