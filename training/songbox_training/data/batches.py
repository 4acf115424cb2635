"""Turns scenes into the network's inputs and targets."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from songbox.model.manifest import PARTS, Features
from songbox.recogniser.features import Floats, extract
from songbox.recogniser.viterbi import MAX_SHIFT
from songbox_training.data.clip_bank import UNLABELLED
from songbox_training.data.scenes import Composer

TEMPO = 0.25
TILT = 0.5
MUFFLED_SHARE = 0.15
RIPPLE = 0.5
RIPPLE_FRAMES, RIPPLE_BANDS = 16, 12
BLEND = 0.3
IGNORED = -100


class Batch(NamedTuple):
    """Each is [scene, frame, ...]. Targets are about the hop that the frame's window ends with."""

    features: Floats
    states: NDArray[np.int64]
    """0 for silence, 1 + PARTS * class + part, or IGNORED."""
    shifts: Floats
    """Frames from the hop's start to an onset and to an offset; NaN where none is near."""


def make_batch(
    composer: Composer,
    settings: Features,
    scenes: int,
    frames: int,
    rng: np.random.Generator,
    muffled_share: float = MUFFLED_SHARE,
) -> Batch:
    features = np.empty((scenes, frames, settings.bands), np.float32)
    states = np.zeros((scenes, frames), np.int64)
    shifts = np.full((scenes, frames, 2), np.nan, np.float32)
    window = settings.window_samples
    for row in range(scenes):
        # Spacing the windows changes tempo without pitch. Their centres keep step with the hops.
        hop = settings.hop_samples * (1 + composer.augments * rng.uniform(-TEMPO, TEMPO))
        centres = (np.arange(frames) + 1 - window / 2 / settings.hop_samples) * hop
        starts = np.round(centres + window / 2).astype(np.int64)
        scene = composer.any_scene(starts[-1])
        # Every stream starts from silence, and so does every scene.
        audio = np.concatenate([np.zeros(window, np.float32), scene.audio])
        features[row] = extract(audio, starts, settings)
        _mark(scene.onsets / hop, scene.offsets / hop, scene.classes, states[row], shifts[row])
        if composer.augments:
            features[row] += _another_microphone(settings.bands, rng.random() < muffled_share, rng)
            features[row] += _ripple(frames, settings.bands, rng)
    if composer.augments:
        _blend(features, rng)
    return Batch(features, states, shifts)


def _ripple(frames: int, bands: int, rng: np.random.Generator) -> Floats:
    """A smooth change in time and frequency, as no two renditions are stressed alike."""
    in_time, in_frequency = _tents(frames, RIPPLE_FRAMES), _tents(bands, RIPPLE_BANDS)
    knots = rng.normal(0, RIPPLE, (in_time.shape[1], in_frequency.shape[1])).astype(np.float32)
    return in_time @ knots @ in_frequency.T


@cache
def _tents(points: int, spacing: int) -> Floats:
    """The matrix that interpolates between knots."""
    distance = np.arange(points)[:, None] / spacing - np.arange(-(-points // spacing) + 1)
    return np.asarray(np.maximum(0, 1 - np.abs(distance)), np.float32)


def _blend(features: Floats, rng: np.random.Generator) -> None:
    """Let other song show faintly through half the scenes, so that a blend goes to its stronger class."""
    half = len(features) // 2
    others = features[len(features) - half :]
    features[:half] += rng.uniform(0, BLEND, (half, 1, 1)) * (others - others.mean(1, keepdims=True))


def _another_microphone(bands: int, muffled: bool, rng: np.random.Generator) -> Floats:
    """A smooth change of the log spectrum. Muffled, it loses its treble, as at a low sample rate."""
    height, waves = np.linspace(0, 1, bands), np.arange(1, 5)
    change = rng.normal(0, TILT / waves) @ np.cos(np.pi * np.outer(waves, height))
    if muffled:
        change -= np.clip(10 ** rng.uniform(1, 3) * (height - rng.uniform(0.45, 0.9)), 0, rng.uniform(4, 25))
    return np.asarray(change, np.float32)


@njit(cache=True, nogil=True)
def _mark(
    onsets: NDArray[np.float64],
    offsets: NDArray[np.float64],
    classes: NDArray[np.int64],
    states: NDArray[np.int64],
    shifts: Floats,
) -> None:
    for syllable, sung in enumerate(classes):
        onset, offset = onsets[syllable], offsets[syllable]
        for frame in range(max(0, round(onset)), min(len(states), round(offset))):
            part = min(PARTS - 1, int(PARTS * (frame + 0.5 - onset) / (offset - onset)))
            states[frame] = IGNORED if sung == UNLABELLED else 1 + PARTS * sung + part
        for side, edge in enumerate((onset, offset)):
            for frame in range(
                max(0, int(np.ceil(edge - MAX_SHIFT))), min(len(states), int(edge + MAX_SHIFT) + 1)
            ):
                if sung != UNLABELLED:
                    shifts[frame, side] = edge - frame
