"""A target of the config, made ready for a model: its pattern read, and its sound loaded."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from msgspec.structs import asdict

from songbox.config import Target
from songbox.config.tables import MAX_SOUND_MS, NOISE, PULSE
from songbox.errors import SongboxError
from songbox.events import Phase
from songbox.feedback.pattern import Pattern, parse_pattern
from songbox.song import SAMPLE_RATE, Audio

if TYPE_CHECKING:
    from songbox.model import Model
    from songbox.model.series import HarmonicSeries

DEFAULT_MS = {NOISE: 50.0, PULSE: 5.0}
NOISE_FADE_MS = 1
RULE_KEYS = (
    "pitch_above_hz", "pitch_below_hz", "shift", "trigger_share", "move_back",
    "baseline_from", "training_from", "washout_from", "hours",
)  # fmt: skip
"""These keys of a target act only through its `TargetRule`."""


class TargetRule(NamedTuple):
    """What a target does at present. The daemon works this out, as it has the clock."""

    phase: Phase | None = None
    is_on: bool = True
    """If not, each rendition is measured, and its feedback is withheld."""
    above_hz: float | None = None
    below_hz: float | None = None
    series: "Mapping[str, HarmonicSeries] | None" = None
    """The harmonic series of the bird's classes, as far as they are known."""

    @classmethod
    def of(cls, target: Target, threshold_hz: float | None) -> Self:
        """During training. `threshold_hz` is for a target with `shift`, which is off until it has one."""
        if not target.shift:
            return cls(above_hz=target.pitch_above_hz, below_hz=target.pitch_below_hz)
        if target.shift == "up":
            return cls(is_on=bool(threshold_hz), below_hz=threshold_hz)
        return cls(is_on=bool(threshold_hz), above_hz=threshold_hz)


def without_rule(target: Target) -> dict[str, object]:
    """What a real-time process has to be started with. It is sent the rest while it runs."""
    return {key: value for key, value in asdict(target).items() if key not in RULE_KEYS}


def starting_threshold(target: Target) -> float | None:
    return target.pitch_above_hz or target.pitch_below_hz


def gives_feedback(target: Target) -> bool:
    return bool(target.play or target.external_feedback)


class LoadedTarget(NamedTuple):
    target: Target
    pattern: Pattern
    sound: Audio
    """Empty if there is nothing to play."""

    @property
    def masks(self) -> bool:
        """A pulse is taken to go to a wire, and any other sound to a loudspeaker."""
        return self.target.play != PULSE if self.target.masks is None else self.target.masks

    @property
    def output(self) -> tuple[str | None, int | None]:
        return self.target.output_device, self.target.output_channel

    def describe(self) -> str:
        """What the bird is in for, with the defaults spelt out."""
        target, parts = self.target, [self.target.pattern]
        if target.pitch_window_ms:
            sides = {"above": target.pitch_above_hz, "below": target.pitch_below_hz}
            rule = " and ".join(f"{side} {hz:g} Hz" for side, hz in sides.items() if hz) or "measured"
            parts.append("pitch {} at {:g} to {:g} ms".format(rule, *target.pitch_window_ms))
        if target.shift:
            parts.append(
                f"the threshold follows the pitch {target.shift} to trigger on {target.trigger_share:.0%}, "
                f"and {'may move' if target.move_back else 'never moves'} back"
            )
        parts.append(f"{100 * target.catch_share:g}% catch trials")
        parts += [f"{100 * target.catch_bout_share:g}% catch bouts"] * bool(target.catch_bout_share)
        if not target.play:
            giver = "a subscriber gives the feedback" if target.external_feedback else "gives no feedback"
            return "; ".join([*parts, f"plays nothing, and {giver}"])
        length_ms, peak_dbfs = 1000 * len(self.sound) / SAMPLE_RATE, 20 * np.log10(np.abs(self.sound).max())
        sound = f"plays {Path(target.play).name}, {length_ms:.0f} ms at {peak_dbfs:.0f} dBFS"
        output = f"on {target.output_device}, channel {target.output_channel}"
        return "; ".join([*parts, f"{sound}, {output}, up to {target.max_per_minute} a minute"])


def to_samples(ms: float) -> int:
    return round(ms * SAMPLE_RATE / 1000)


def load_target(target: Target, model: "Model") -> LoadedTarget:
    if model.manifest.early_delay_frames is None:
        raise SongboxError(
            f"`model`: {model.name} gives no early labels; train one with the default arrangement"
        )
    try:
        pattern = parse_pattern(target.pattern, model.manifest.labels)
    except SongboxError as error:
        raise SongboxError(f"`pattern`: {error}") from error
    try:
        return LoadedTarget(target, pattern, _sound(target))
    except SongboxError as error:
        raise SongboxError(f"`play`: {error}") from error


def _sound(target: Target) -> Audio:
    if not target.play:
        return np.zeros(0, np.float32)
    peak = 10 ** (target.level_dbfs / 20)
    if target.play not in DEFAULT_MS:
        sound = _read(Path(target.play))
        # Only ever turned down, so that a file that was made faint stays faint.
        return np.asarray(sound * min(1, peak / np.abs(sound).max()), np.float32)
    length = to_samples(target.duration_ms or DEFAULT_MS[target.play])
    if target.play == PULSE:
        return np.full(length, peak, np.float32)
    ramp = np.arange(1, length + 1) / to_samples(NOISE_FADE_MS)
    noise = np.random.default_rng(0).uniform(-peak, peak, length)
    return np.asarray(noise * np.minimum(np.minimum(ramp, ramp[::-1]), 1), np.float32)


def _read(path: Path) -> Audio:
    from songbox.recordings.audio import duration_s, read_audio

    if not path.exists():
        raise SongboxError(f'{path}: no such file; give "{NOISE}", "{PULSE}" or the path of a WAV file')
    if (seconds := duration_s(path)) > MAX_SOUND_MS / 1000:
        raise SongboxError(f"{path}: lasts {seconds:.3g} s; cut it to {MAX_SOUND_MS / 1000:g} s at most")
    if not (sound := read_audio(path)).any():
        raise SongboxError(f"{path}: its first channel is silent; choose another file")
    return sound
