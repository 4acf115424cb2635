"""What the two ways of running many boxes' networks share: their input, their outputs and their weights."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model, graph
from songbox.model.manifest import PARTS
from songbox.model.workload import check_workload
from songbox.recogniser.features import Floats
from songbox.support.providers import Provider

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
        self.features = np.zeros((boxes, frames, models[0].manifest.features.bands), np.float32)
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

    @abstractmethod
    def run(self, valid_frames: NDArray[np.int64]) -> None:
        """Compute `heads` from `features`. Each box's state advances by its valid frames only."""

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
