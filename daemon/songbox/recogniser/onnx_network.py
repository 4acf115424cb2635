"""Runs the networks of many boxes as one graph in onnxruntime, with weights and state kept on the device."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model, graph
from songbox.recogniser.network import Caches, StackedNetwork
from songbox.recogniser.session import open_session, ort
from songbox.support.providers import Provider


class OnnxNetwork(StackedNetwork):
    """Runs any model's graph. The provider is "cuda" or "cpu"."""

    def __init__(self, models: Sequence[Model], frames: int, provider: Provider, early: bool = True) -> None:
        super().__init__(models, frames, early)
        structure, inputs = self._graph(models[0])
        inputs |= {
            **{name: self._stack(models, name) for name in self._weight_shapes},
            graph.VALID_FRAMES: np.zeros((len(models), 1, 1), np.int64),
        }
        sizes = {graph.BOXES: len(models), graph.FRAMES: frames}
        self._session, self.provider = open_session(structure, sizes, provider), provider
        self._inputs = {name: self._on_device(values) for name, values in inputs.items()}
        # Two sets of caches take turns: a step reads one and writes the other.
        self._caches = [
            {name: self._on_device(np.zeros(shape, np.float32)) for name, shape in self._cache_shapes.items()}
            for _ in range(2)
        ]
        self._bindings = [self._bind(*self._caches), self._bind(*reversed(self._caches))]
        for _ in self._bindings:
            self._warm_up()

    def run(self, valid_frames: NDArray[np.int64]) -> None:
        self._upload()
        self._inputs[graph.VALID_FRAMES].update_inplace(valid_frames.reshape(-1, 1, 1))
        self._session.run_with_iobinding(self._bindings[0])
        self._bindings.reverse()
        self._caches.reverse()

    def get_caches(self) -> list[Caches]:
        caches = {name: cache.numpy().copy() for name, cache in self._caches[0].items()}
        return [{name: rows[slot] for name, rows in caches.items()} for slot in range(len(self.features))]

    def set_caches(self, by_slot: Mapping[int, Caches]) -> None:
        if by_slot:
            for name, cache in self._caches[0].items():
                values = cache.numpy().copy()
                values[list(by_slot)] = [caches[name] for caches in by_slot.values()]
                cache.update_inplace(values)

    def _graph(self, model: Model) -> tuple[bytes, dict[str, NDArray[np.generic]]]:
        """Return the graph to run, and its inputs besides the weights, the caches and the valid frames."""
        return model.graph.structure, {graph.FEATURES: self.features.copy()}

    def _upload(self) -> None:
        self._inputs[graph.FEATURES].update_inplace(self.features)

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
