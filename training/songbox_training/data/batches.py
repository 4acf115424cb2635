"""Turns scenes into the network's inputs and targets."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from songbox.model.manifest import PARTS, Features
from songbox.recogniser.features import Floats, extract
from songbox.recogniser.viterbi import MAX_SHIFT
from songbox_training.data.scenes import Composer
from songbox_training.data.tape import UNLABELLED

TEMPO = 0.2
TILT = 0.5
JITTER = 0.0
MASKED_BANDS = 0
IGNORED = -100


class Batch(NamedTuple):
    """Each is [scene, frame, ...]. Targets are about the hop that the frame's window ends with."""

    features: Floats
    states: NDArray[np.int64]
    """0 for silence, 1 + PARTS * class + part, or IGNORED."""
    shifts: Floats
    """Frames from the hop's start to an onset and to an offset; NaN where none is near."""


def make_batch(
    composer: Composer, settings: Features, scenes: int, frames: int, rng: np.random.Generator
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

    # Another microphone, or the bird facing another way: a smooth change of the spectrum.
    curves = (
        np.cos(np.outer(np.arange(1, 5), np.linspace(0, np.pi, settings.bands))) / np.arange(1, 5)[:, None]
    )
    features += (rng.normal(0, composer.augments * TILT, (scenes, 1, 4)) @ curves).astype(np.float32)
    if JITTER:
        features += rng.normal(0, JITTER, (scenes, 1, settings.bands)).astype(np.float32)
    if MASKED_BANDS:
        for row in features[: scenes // 2]:
            first = rng.integers(settings.bands)
            masked = row[:, first : min(settings.bands, first + rng.integers(1, MASKED_BANDS))]
            masked[:] = masked.mean()
    return Batch(features, states, shifts)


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
