"""Turns scenes into the network's inputs and targets."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from numpy.typing import NDArray

from songbox.model.manifest import PARTS, Features
from songbox.recogniser.features import Floats, extract
from songbox.recogniser.viterbi import MAX_SHIFT
from songbox_training.data.clip_bank import UNLABELLED
from songbox_training.data.scenes import FULL, Augmentation, Scene, SceneMaker

TEMPO = 0.25
TILT = 0.5
MUFFLED_SHARE = 0.15
RIPPLE = 0.6
RIPPLE_FRAMES, RIPPLE_BANDS = 16, 12
POOL_SCENES, NEW_SCENES = 256, 3
MIN_FRAMES = 6
IGNORED = -100


class Batch(NamedTuple):
    """Each field is [scene, frame, ...]. A target describes the last hop of its frame's window."""

    features: torch.Tensor
    states: torch.Tensor
    """0 for silence, 1 + PARTS * class + part, or IGNORED."""
    shifts: torch.Tensor
    """Frames from the hop's start to an onset and to an offset; NaN where none is near."""


def make_batch(
    maker: SceneMaker, settings: Features, scenes: int, frames: int, augmentation: Augmentation = FULL
) -> Batch:
    features = np.empty((scenes, frames, settings.bands), np.float32)
    states = np.zeros((scenes, frames), np.int64)
    shifts = np.full((scenes, frames, 2), np.nan, np.float32)
    window, rng = settings.window_samples, maker.rng
    for row in range(scenes):
        # The windows' spacing changes the tempo but not the pitch. Their centres follow the hops.
        hop = settings.hop_samples * (1 + maker.augments * rng.uniform(-TEMPO, TEMPO))
        centres = (np.arange(frames) + 1 - window / 2 / settings.hop_samples) * hop
        starts = np.round(centres + window / 2).astype(np.int64)
        scene = maker.random_scene(starts[-1], augmentation)
        # Every stream starts from silence, and so does every scene.
        audio = np.concatenate([np.zeros(window, np.float32), scene.audio])
        features[row] = extract(audio, starts, settings)
        _write_targets(scene, hop, states[row], shifts[row])
    return Batch(*map(torch.from_numpy, (features, states, shifts)))


class BatchMaker:
    """Makes batches whose spectrograms are varied further.

    That costs far less than a new scene, so each scene is kept in a pool and used several times.
    """

    def __init__(
        self,
        maker: SceneMaker,
        settings: Features,
        scenes: int,
        frames: int,
        new_scenes: int = NEW_SCENES,
        augmentation: Augmentation = FULL,
    ) -> None:
        self._make = partial(make_batch, maker, settings, frames=frames, augmentation=augmentation)
        self._rng, self._scenes, self._new_scenes = maker.rng, scenes, new_scenes
        self._severity = augmentation.severity
        self._pool = [field.numpy() for field in self._make(scenes)]
        self._pool = [np.resize(field, (POOL_SCENES, *field.shape[1:])) for field in self._pool]
        self._made = scenes

    def next(self) -> Batch:
        rng, count = self._rng, self._new_scenes
        new = np.arange(self._made, self._made + count) % POOL_SCENES
        for field, values in zip(self._pool, self._make(count), strict=True):
            field[new] = values.numpy()
        self._made += count
        rows = np.append(new, rng.integers(min(self._made, POOL_SCENES), size=self._scenes - count))
        features, states, shifts = (field[rows] for field in self._pool)
        _vary(features, self._severity, rng)
        return Batch(*map(torch.from_numpy, (features, states, shifts)))


def _vary(features: Floats, severity: float, rng: np.random.Generator) -> None:
    scenes, frames, bands = features.shape
    features += _microphone_responses(scenes, bands, rng)[:, None]
    features += _ripples(scenes, frames, bands, severity * RIPPLE, rng)


def _ripples(scenes: int, frames: int, bands: int, size: float, rng: np.random.Generator) -> Floats:
    """Draw smooth changes in time and frequency, because no two renditions are alike."""
    in_time, in_frequency = _interpolation(frames, RIPPLE_FRAMES), _interpolation(bands, RIPPLE_BANDS)
    knots = size * rng.standard_normal((scenes, in_time.shape[1], in_frequency.shape[1]), np.float32)
    return in_time @ (knots @ in_frequency.T)


@cache
def _interpolation(points: int, spacing: int) -> Floats:
    distance = np.arange(points)[:, None] / spacing - np.arange(-(-points // spacing) + 1)
    return np.asarray(np.maximum(0, 1 - np.abs(distance)), np.float32)


def _microphone_responses(scenes: int, bands: int, rng: np.random.Generator) -> Floats:
    """Draw smooth changes of the log spectrum. A muffled one loses treble, as a low sample rate does."""
    height, waves = np.linspace(0, 1, bands), np.arange(1, 5)
    changes = rng.normal(0, TILT / waves, (scenes, len(waves))) @ np.cos(np.pi * np.outer(waves, height))
    for row in np.flatnonzero(rng.random(scenes) < MUFFLED_SHARE):
        fall = 10 ** rng.uniform(1, 3) * (height - rng.uniform(0.45, 0.9))
        changes[row] -= np.clip(fall, 0, rng.uniform(4, 25))
    return np.asarray(changes, np.float32)


@njit(cache=True, nogil=True)
def _write_targets(scene: Scene, hop: float, states: NDArray[np.int64], shifts: Floats) -> None:
    onsets, offsets = scene.onsets / hop, scene.offsets / hop
    for i, label in enumerate(scene.classes):
        # The decoder cannot find a very short syllable, so it is widened. The shifts lead back to its edges.
        margin = min(max((MIN_FRAMES - (offsets[i] - onsets[i])) / 2, 0), MAX_SHIFT - 0.25)
        start = max(onsets[i] - margin, (offsets[i - 1] + onsets[i]) / 2 if i else -np.inf)
        end = min(offsets[i] + margin, (offsets[i] + onsets[i + 1]) / 2 if i + 1 < len(onsets) else np.inf)
        for frame in range(max(0, round(start)), min(len(states), round(end))):
            part = min(PARTS - 1, int(PARTS * (frame + 0.5 - start) / (end - start)))
            states[frame] = IGNORED if label == UNLABELLED else 1 + PARTS * label + part
        if label != UNLABELLED:
            for side, (place, edge) in enumerate(((start, onsets[i]), (end, offsets[i]))):
                first, last = int(np.ceil(place - MAX_SHIFT)), int(place + MAX_SHIFT)
                for frame in range(max(0, first), min(len(states), last + 1)):
                    shifts[frame, side] = edge - frame
