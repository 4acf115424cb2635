"""Bounds what a network computes in a step: a few nodes of a small file can ask for any amount of memory."""

import math
from collections.abc import Mapping

from songbox.model.graph import declare
from songbox.model.onnx_parts import compiled, proto

# These limit the values in all of a step's tensors together. The wide arrangement with 200 classes just fits.
VALUES_PER_BOX = 2**24
VALUES_PER_FRAME = 2**19


def check_workload(structure: bytes, shapes: Mapping[str, tuple[int, ...]], boxes: int, frames: int) -> None:
    """Raise ValueError if the network is too large for inputs of these shapes. No tensor is allocated."""
    model = proto.ModelProto.FromString(structure)
    # The sizes that the file declares cannot be trusted.
    for declared in (model.graph.value_info, model.graph.output):
        del declared[:]
    for value in model.graph.input:
        declare(value, value.type.tensor_type.elem_type, shapes.get(value.name, ()))

    check_types, strict, propagate_data = False, True, False
    inferred = compiled.shape_inference.infer_shapes(
        model.SerializeToString(), check_types, strict, propagate_data
    )
    graph = proto.ModelProto.FromString(inferred).graph
    sizes = {value.name: _size(value.type.tensor_type) for value in (*graph.input, *graph.value_info)}
    made = (name for node in graph.node for name in node.output)
    total = sum(sizes.get(name, math.inf) for name in (*shapes, *made))
    if total > boxes * (VALUES_PER_BOX + frames * VALUES_PER_FRAME):
        raise ValueError("its tensors are too large, or have no fixed size")


def _size(tensor: proto.TypeProto.Tensor) -> float:
    axes = tensor.shape.dim
    fixed = tensor.HasField("shape") and all(axis.dim_value > 0 for axis in axes)
    return math.prod(float(axis.dim_value) for axis in axes) if fixed else math.inf
