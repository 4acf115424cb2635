"""Runs a plan's steps. A box's weights and tensors all lie in its row of `memory`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.recogniser.compiled.plan import ELEMENTWISE
from songbox.recogniser.features import Floats
from songbox.support.jit import copy, inline, jit
from songbox.support.simd import CACHE_LINE_FLOATS, LANES, load, load_broadcast, prefetch, relu, store

Table = NDArray[Any]

OPERATORS = (*ELEMENTWISE, "ReduceMax", "MatMul")
ADD, SUB, MUL, MAX, MIN, REDUCE_MAX, MAT_MUL = range(len(OPERATORS))
NONE = -1

# A product is computed in tiles of so many frames and vectors of channels, whose sums fill AVX2's registers.
TILE_FRAMES, TILE_VECTORS = 4, 3
PREFETCH_FLOATS = 1024

# A view's frame t starts at `start + ((t - delay) & mask) * stride`.
VIEW = np.dtype([(name, "i8") for name in ("start", "delay", "mask", "stride", "width")])
# Views are given by their numbers. A product has a step for each tile's channels, whose `weights` are
# the biases and then the matrix's rows.
STEP = np.dtype(
    [(name, "i8") for name in ("operator", "first", "last", "target", "weights", "relu", "residual")]
)
FEATURES, FIRST_HEAD = range(2)
"""The first views are the input and then the heads."""


@jit
def run(
    memory: Floats,
    steps: Table,
    views: Table,
    block: int,
    positions: Table,
    valid_frames: Table,
    features: Floats,
    heads: tuple[Floats, ...],
) -> None:
    """Take each box through all the steps, `block` frames at a time, so that they stay in the cache."""
    for box in range(len(memory)):
        floats = memory[box]
        for first in range(0, valid_frames[box], block):
            count = min(block, valid_frames[box] - first)
            frames = positions[box], positions[box] + count
            for i in range(count):
                start = _row_start(views[FEATURES], frames[0] + i)
                copy(features[box, first + i], floats[start:], features.shape[2])
            for step in steps:
                if step.operator == MAT_MUL:
                    _product(floats, step, views, frames)
                else:
                    _elementwise(floats, step, views, frames)
            for number, head in enumerate(heads):
                for i in range(count if head.shape[2] else 0):
                    start = _row_start(views[FIRST_HEAD + number], frames[0] + i)
                    copy(floats[start:], head[box, first + i], head.shape[2])
            positions[box] += count


@inline
def _row_start(view: Any, frame: Any) -> Any:
    return view.start + ((frame - view.delay) & view.mask) * view.stride


@inline
def _at(index: int) -> np.uint64:
    """An index that cannot be negative lets a loop be vectorised."""
    return np.uint64(index)


@inline
def _elementwise(floats: Floats, step: Any, views: Table, frames: tuple[int, int]) -> None:
    operator, left, right, target = step.operator, views[step.first], views[step.last], views[step.target]
    width, left_step, right_step = target.width, int(left.width > 1), int(right.width > 1)
    for frame in range(frames[0], frames[1]):
        a, b, result = _row_start(left, frame), _row_start(right, frame), _row_start(target, frame)
        if operator == REDUCE_MAX:
            largest = floats[_at(a)]
            for i in range(1, left.width):
                largest = max(largest, floats[_at(a + i)])
            floats[_at(result)] = largest
        elif left_step and right_step:
            for i in range(width):
                floats[_at(result + i)] = _apply(operator, floats[_at(a + i)], floats[_at(b + i)])
        else:
            for i in range(width):
                floats[_at(result + i)] = _apply(
                    operator, floats[_at(a + i * left_step)], floats[_at(b + i * right_step)]
                )


@inline
def _apply(operator: int, a: Any, b: Any) -> Any:
    larger, smaller = (a, b) if a > b else (b, a)
    sum_or_product = a + b if operator == ADD else a - b if operator == SUB else a * b
    return larger if operator == MAX else smaller if operator == MIN else sum_or_product


@inline
def _product(floats: Floats, step: Any, views: Table, frames: tuple[int, int]) -> None:
    # Each call has a constant, for which the compiler drops the vectors that the tile does not have.
    vectors = -(-views[step.target].width // LANES)
    if vectors == 1:
        _tiles(floats, step, views, frames, 1)
    elif vectors == 2:
        _tiles(floats, step, views, frames, 2)
    else:
        _tiles(floats, step, views, frames, 3)


@inline
def _tiles(floats: Floats, step: Any, views: Table, frames: tuple[int, int], vectors: int) -> None:
    """The last tile may reach past the frames, into rows of the ring that the next run overwrites."""
    for frame in range(frames[0], frames[1], TILE_FRAMES):
        at = step.weights
        sums0 = sums1 = sums2 = sums3 = _load_row(floats, at)
        for number in range(step.first, step.last + 1):
            source = views[number]
            x0, x1 = _row_start(source, frame), _row_start(source, frame + 1)
            x2, x3 = _row_start(source, frame + 2), _row_start(source, frame + 3)
            for i in range(source.width):
                at += vectors * LANES
                for line in range(0, vectors * LANES, CACHE_LINE_FLOATS):
                    prefetch(floats, at + line + PREFETCH_FLOATS)
                weights = _load_row(floats, at)
                sums0 = _add_product(sums0, load_broadcast(floats, x0 + i), weights)
                sums1 = _add_product(sums1, load_broadcast(floats, x1 + i), weights)
                sums2 = _add_product(sums2, load_broadcast(floats, x2 + i), weights)
                sums3 = _add_product(sums3, load_broadcast(floats, x3 + i), weights)
        _store_row(floats, step, views, frame, vectors, sums0)
        _store_row(floats, step, views, frame + 1, vectors, sums1)
        _store_row(floats, step, views, frame + 2, vectors, sums2)
        _store_row(floats, step, views, frame + 3, vectors, sums3)


@inline
def _load_row(floats: Floats, at: int) -> Any:
    return load(floats, at), load(floats, at + LANES), load(floats, at + 2 * LANES)


@inline
def _add_product(sums: Any, x: Any, weights: Any) -> Any:
    return sums[0] + x * weights[0], sums[1] + x * weights[1], sums[2] + x * weights[2]


@inline
def _store_row(floats: Floats, step: Any, views: Table, frame: int, vectors: int, sums: Any) -> None:
    if step.relu:
        sums = relu(sums[0]), relu(sums[1]), relu(sums[2])
    if step.residual != NONE:
        residual = _load_row(floats, _row_start(views[step.residual], frame))
        sums = sums[0] + residual[0], sums[1] + residual[1], sums[2] + residual[2]
    at = _row_start(views[step.target], frame)
    store(floats, at, sums[0])
    if vectors > 1:
        store(floats, at + LANES, sums[1])
    if vectors > 2:
        store(floats, at + 2 * LANES, sums[2])
