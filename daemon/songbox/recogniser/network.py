"""Runs the networks of many boxes as one graph, with weights and state kept on the device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model, graph
from songbox.model.manifest import PARTS
from songbox.model.workload import check_workload
from songbox.recogniser.features import Floats
from songbox.recogniser.session import open_session, ort
from songbox.support.providers import Provider


class Heads(NamedTuple):
    """The network's outputs, named as in its graph. Each is [box, frame, output]."""

    logits: Floats
    early_logits: Floats | None
    shifts: Floats


class StackedNetwork:
    """Runs models of one architecture. Each `run` takes up to `frames` frames for each of them."""

    def __init__(self, models: Sequence[Model], frames: int, provider: Provider, early: bool = True) -> None:
        boxes, first = len(models), models[0].graph
        classes = max(len(model.manifest.classes) for model in models)
        self.features = np.zeros((boxes, frames, models[0].manifest.features.bands), np.float32)
        logits = np.zeros((boxes, frames, 1 + PARTS * classes), np.float32)
        early_logits = logits.copy() if early and models[0].manifest.early_delay_frames is not None else None
        self.heads = Heads(logits, early_logits, np.zeros((boxes, frames, 2), np.float32))

        inputs: dict[str, NDArray[np.generic]] = {
            **{name: _stack([model.graph.weights[name] for model in models]) for name in first.weights},
            graph.FEATURES: self.features.copy(),
            graph.VALID_FRAMES: np.zeros((boxes, 1, 1), np.int64),
        }
        cache_shapes = {name: (boxes, *shape) for name, shape in first.cache_shapes.items()}
        shapes = {name: values.shape for name, values in inputs.items()}
        check_workload(first.structure, shapes | cache_shapes, boxes, frames)

        sizes = {graph.BOXES: boxes, graph.FRAMES: frames}
        self._session, self.provider = open_session(first.structure, sizes, provider)
        self._inputs = {name: self._on_device(values) for name, values in inputs.items()}
        # Two sets of caches take turns: a step reads one and writes the other.
        self._caches = [
            {name: self._on_device(np.zeros(shape, np.float32)) for name, shape in cache_shapes.items()}
            for _ in range(2)
        ]
        self._bindings = [self._bind(*self._caches), self._bind(*reversed(self._caches))]
        for _ in self._bindings:
            self.run(np.zeros(boxes, np.int64))
        if not np.isfinite(logits).all():
            raise ValueError("its output is not finite")

    def run(self, valid_frames: NDArray[np.int64]) -> None:
        """Compute `heads` from `features`. Each box's state advances by its valid frames only."""
        self._inputs[graph.FEATURES].update_inplace(self.features)
        self._inputs[graph.VALID_FRAMES].update_inplace(valid_frames.reshape(-1, 1, 1))
        self._session.run_with_iobinding(self._bindings[0])
        self._bindings.reverse()
        self._caches.reverse()

    def reset(self, slots: list[int]) -> None:
        for cache in self._caches[0].values():
            _overwrite(cache, slots, 0)

    def get_caches(self) -> list[dict[str, Floats]]:
        """Return a copy of each slot's caches."""
        caches = {name: cache.numpy().copy() for name, cache in self._caches[0].items()}
        return [{name: rows[slot] for name, rows in caches.items()} for slot in range(len(self.features))]

    def set_caches(self, by_slot: Mapping[int, dict[str, Floats]]) -> None:
        if by_slot:
            for name, cache in self._caches[0].items():
                _overwrite(cache, list(by_slot), np.stack([caches[name] for caches in by_slot.values()]))

    def _on_device(self, values: NDArray[np.generic]) -> ort.OrtValue:
        return ort.OrtValue.ortvalue_from_numpy(values, self.provider, 0)

    def _bind(self, read: dict[str, ort.OrtValue], write: dict[str, ort.OrtValue]) -> ort.IOBinding:
        binding = self._session.io_binding()
        for name, value in (self._inputs | read).items():
            binding.bind_ortvalue_input(name, value)
        for name, value in write.items():
            binding.bind_ortvalue_output(graph.NEXT + name, value)
        for name, values in self.heads._asdict().items():
            if values is not None:
                binding.bind_output(name, "cpu", 0, np.float32, values.shape, values.ctypes.data)
        return binding


def _overwrite(cache: ort.OrtValue, slots: list[int], rows: Floats | float) -> None:
    values = cache.numpy().copy()
    values[slots] = rows
    cache.update_inplace(values)


def _stack(weights: list[Floats]) -> Floats:
    """Stack along the box axis. Birds with fewer classes get zeros, whose outputs the decoder never reads."""
    width = max(weight.shape[-1] for weight in weights)
    stacked = np.zeros((len(weights), *weights[0].shape[1:-1], width), np.float32)
    for slot, weight in enumerate(weights):
        stacked[slot, ..., : weight.shape[-1]] = weight[0]
    return stacked
