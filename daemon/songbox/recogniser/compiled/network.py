"""Lays out a plan's weights and tensors in memory, for the kernel."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from songbox.model import Model
from songbox.model.workload import VALUES_PER_BOX
from songbox.recogniser.compiled import kernel
from songbox.recogniser.compiled.plan import ZERO, Step, Tensor, UnsupportedGraph, View, make_plan
from songbox.recogniser.features import Floats, Indexes
from songbox.recogniser.network import Caches, StackedNetwork
from songbox.support.simd import CACHE_LINE_FLOATS, LANES, aligned

MAX_BLOCK_FRAMES = 32


class CompiledNetwork(StackedNetwork):
    """Raises UnsupportedGraph for a graph that only onnxruntime can run, such as the thesis's."""

    def __init__(self, models: Sequence[Model], frames: int, early: bool = True) -> None:
        super().__init__(models, frames, early)
        heads = {name: head for name, head in self.heads._asdict().items() if head is not None}
        plan = make_plan(models[0].graph, self._weight_shapes, self.features.shape[2], heads)
        if any(plan.heads[name].width != head.shape[2] for name, head in heads.items()):
            raise ValueError("its outputs do not fit its labels")
        self._outputs = tuple(
            np.zeros((0, 0, 0), np.float32) if head is None else head for head in self.heads
        )
        self._block = min(_round_up(frames, kernel.TILE_FRAMES), MAX_BLOCK_FRAMES)

        layout = _Layout(self._block)
        for step in plan.steps:
            layout.reserve_weights(step)
        for view in (plan.features, *(plan.heads.get(name, ZERO) for name in self.heads._fields)):
            layout.add_view(view)
        for step in plan.steps:
            layout.add_step(step)
        for cache in plan.caches.values():
            layout.add_view(cache.view)
        if layout.size > VALUES_PER_BOX:
            raise UnsupportedGraph
        self._steps, self._views = np.array(layout.steps, kernel.STEP), np.array(layout.views, kernel.VIEW)
        # A vector may reach past the last tensor.
        size = len(models) * (layout.size + kernel.TILE_VECTORS * CACHE_LINE_FLOATS)
        self._memory = aligned(np.zeros(size + CACHE_LINE_FLOATS, np.float32)).reshape(len(models), -1)
        self._positions = np.zeros(len(models), np.int64)
        self._caches = {name: (self._ring(cache.view, layout), cache) for name, cache in plan.caches.items()}
        self._write_weights(models, plan.steps, layout)
        self._warm_up()

    def run(self, valid_frames: Indexes) -> None:
        tables = self._memory, self._steps, self._views, self._block, self._positions
        kernel.run(*tables, valid_frames, self.features, self._outputs)

    def get_caches(self) -> list[Caches]:
        slots = np.arange(len(self._memory))
        caches = {name: ring[self._cache_rows(name, slots)] for name, (ring, _) in self._caches.items()}
        return [{name: rows[slot] for name, rows in caches.items()} for slot in slots]

    def set_caches(self, by_slot: Mapping[int, Caches]) -> None:
        if by_slot:
            for name, (ring, _) in self._caches.items():
                rows = self._cache_rows(name, np.array(list(by_slot)))
                ring[rows] = [caches[name] for caches in by_slot.values()]

    def _cache_rows(self, name: str, slots: Indexes) -> tuple[Indexes, Indexes]:
        ring, (view, frames) = self._caches[name]
        rows = self._positions[slots, None] - view.delay + np.arange(-frames, 0)
        return slots[:, None], rows % ring.shape[1]

    def _ring(self, view: View, layout: "_Layout") -> Floats:
        """Return the memory of a view's channels, as [box, row, channel]."""
        start, (rows, stride) = layout.starts[view.tensor], layout.ring_shape(view.tensor)
        ring = self._memory[:, start : start + rows * stride].reshape(-1, rows, stride)
        return ring[..., view.column : view.column + view.width]

    def _write_weights(self, models: Sequence[Model], steps: list[Step], layout: "_Layout") -> None:
        for tensor, start in layout.starts.items():
            if tensor.weight:
                self._memory[:, start : start + tensor.width] = self._stack(models, tensor.weight)[:, 0]
        for step in (step for step in steps if step.matrix):
            matrix = self._stack(models, step.matrix)
            boxes, rows, _ = matrix.shape
            for start, columns in layout.tiles[step.target.tensor]:
                size = (1 + rows) * _round_up(len(columns), LANES)
                tile = self._memory[:, start : start + size].reshape(boxes, 1 + rows, -1)[..., : len(columns)]
                tile[:, 1:] = matrix[..., columns.start : columns.stop]
                if step.bias:
                    tile[:, :1] = self._stack(models, step.bias)[..., columns.start : columns.stop]


class _Layout:
    """Gives everything its place in a box's memory. The matrices come first, in the order of their use."""

    def __init__(self, block: int) -> None:
        self.size, self._block = 0, block
        self.starts: dict[Tensor, int] = {}
        self.tiles: dict[Tensor, list[tuple[int, range]]] = {}
        """For the result of each product: where each tile's weights start, and its channels."""
        self.views: list[tuple[int, ...]] = []
        self.steps: list[tuple[int, ...]] = []

    def reserve_weights(self, step: Step) -> None:
        if step.matrix:
            rows, width = 1 + sum(view.width for view in step.sources), step.target.width
            vectors = -(-width // LANES)
            count = -(-vectors // kernel.TILE_VECTORS)
            edges = [LANES * (vectors * tile // count) for tile in range(count + 1)]
            self.tiles[step.target.tensor] = [
                (self._reserve(rows * (end - first)), range(first, min(end, width)))
                for first, end in pairwise(edges)
            ]

    def ring_shape(self, tensor: Tensor) -> tuple[int, int]:
        """The rows are a power of two, and a product's are whole vectors."""
        rows = 1 if tensor.weight is not None else 1 << (tensor.history + self._block - 1).bit_length()
        return rows, _round_up(tensor.width, LANES) if tensor in self.tiles else tensor.width

    def add_view(self, view: View) -> int:
        tensor, (rows, stride) = view.tensor, self.ring_shape(view.tensor)
        if tensor not in self.starts:
            self.starts[tensor] = self._reserve(rows * stride)
        self.views.append((self.starts[tensor] + view.column, view.delay, rows - 1, stride, view.width))
        return len(self.views) - 1

    def add_step(self, step: Step) -> None:
        sources = [self.add_view(view) for view in step.sources]
        inputs = kernel.OPERATORS.index(step.operator), sources[0], sources[-1]
        if not step.matrix:
            self.steps.append((*inputs, self.add_view(step.target), kernel.NONE, False, kernel.NONE))
            return
        for weights, columns in self.tiles[step.target.tensor]:
            target = self.add_view(step.target.channels(columns))
            residual = self.add_view(step.residual.channels(columns)) if step.residual else kernel.NONE
            self.steps.append((*inputs, target, weights, step.relu, residual))

    def _reserve(self, floats: int) -> int:
        start, self.size = self.size, self.size + _round_up(floats, CACHE_LINE_FLOATS)
        return start


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
