"""What the ways of running many boxes' networks share: their input, their outputs and their weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model, graph
from songbox.model.manifest import PARTS
from songbox.model.workload import check_workload
from songbox.recogniser.features import Floats, extract
from songbox.support.jit import jit
from songbox.support.providers import Provider

Counts = NDArray[np.int64]
Caches = dict[str, Floats]
"""One box's caches, by their names in the graph."""


class Heads(NamedTuple):
    """The network's outputs, named as in its graph. Each is [box, frame, output]."""

    logits: Floats
    early_logits: Floats | None
    shifts: Floats
    embeddings: Floats | None = None


class StackedNetwork(ABC):
    """Runs models of one architecture. Each `run` takes up to `frames` frames for each of them."""

    provider: Provider = "cpu"

    def __init__(self, models: Sequence[Model], frames: int, early: bool) -> None:
        boxes, first = len(models), models[0].graph
        classes = max(len(model.manifest.classes) for model in models)
        self._settings = settings = models[0].manifest.features
        self.audio_shape = boxes, settings.window_samples + frames * settings.hop_samples
        self.features = np.zeros((boxes, frames, settings.bands), np.float32)
        logits = np.zeros((boxes, frames, 1 + PARTS * classes), np.float32)
        early_logits = logits.copy() if early and models[0].manifest.early_delay_frames is not None else None
        embeddings = (
            np.zeros((boxes, frames, first.embedding_size), np.float32) if first.embedding_size else None
        )
        self.heads = Heads(logits, early_logits, np.zeros((boxes, frames, 2), np.float32), embeddings)

        self._weight_shapes = {
            name: (boxes, *weight.shape[1:-1], max(model.graph.weights[name].shape[-1] for model in models))
            for name, weight in first.weights.items()
        }
        self._cache_shapes = {name: (boxes, *shape) for name, shape in first.cache_shapes.items()}
        inputs = {graph.FEATURES: self.features.shape, graph.VALID_FRAMES: (boxes, 1, 1)}
        check_workload(first.structure, inputs | self._weight_shapes | self._cache_shapes, boxes, frames)

    def load(self, audio: Floats, valid_frames: Counts) -> None:
        """Take the next run's input. `audio` has `audio_shape`, and a box's first window starts its row."""
        frames = self.features.shape[1]
        starts, rows = _windows(valid_frames, self._settings.hop_samples, audio.shape[1], frames)
        features = extract(audio.reshape(-1), starts, self._settings)
        self.features.reshape(-1, features.shape[1])[rows] = features

    @abstractmethod
    def run(self, valid_frames: Counts) -> None:
        """Compute `heads` from the input. Each box's state advances by its valid frames only."""

    @abstractmethod
    def get_caches(self) -> list[Caches]:
        """Return a copy of each slot's caches."""

    @abstractmethod
    def set_caches(self, by_slot: Mapping[int, Caches]) -> None: ...

    def reset(self, slots: Sequence[int]) -> None:
        empty = {name: np.zeros(shape[1:], np.float32) for name, shape in self._cache_shapes.items()}
        self.set_caches(dict.fromkeys(slots, empty))

    def _stack(self, models: Sequence[Model], name: str) -> Floats:
        """Stack a weight along the box axis. Birds with fewer classes get zeros, which are never read."""
        stacked = np.zeros(self._weight_shapes[name], np.float32)
        for slot, weight in enumerate(model.graph.weights[name] for model in models):
            stacked[slot, ..., : weight.shape[-1]] = weight[0]
        return stacked

    def _warm_up(self) -> None:
        """Run once, so that the first syllable need not wait, and a network that overflows is refused."""
        boxes = len(self.features)
        self.run(np.ones(boxes, np.int64))
        if not np.isfinite(self.heads.logits).all():
            raise ValueError("its output is not finite")
        self.reset(range(boxes))


@jit
def _windows(valid_frames: Counts, hop: int, slot_samples: int, slot_frames: int) -> tuple[Counts, Counts]:
    """Return where each whole window starts in the slots' audio, and its row in the network's input."""
    starts, rows = np.empty((2, len(valid_frames) * slot_frames), np.int64)
    window = 0
    for slot, frames in enumerate(valid_frames):
        for frame in range(frames):
            starts[window], rows[window] = slot * slot_samples + frame * hop, slot * slot_frames + frame
            window += 1
    return starts[:window], rows[:window]
