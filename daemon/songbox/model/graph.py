"""The contract that a model's ONNX graph keeps, so that many birds' networks can run as one.

Every tensor's first axis is the box. Every float initializer is a weight whose first axis has length 1,
so stacking the weights of several models gives each box its own network.
"""

import hashlib
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

FEATURES = "features"
VALID_FRAMES = "valid_frames"
LOGITS = "logits"
EARLY_LOGITS = "early_logits"
SHIFTS = "shifts"
CACHE = "cache_"
NEXT = "next_"
BOXES = "boxes"
FRAMES = "frames"

# Plain arithmetic only: none of these holds a subgraph, loops or names a file.
OPERATORS = {"Add", "Concat", "GatherND", "MatMul", "Max", "Min", "Relu", "Reshape", "Slice"}
MAX_PARTS = 5000


class Graph(NamedTuple):
    """A network, taken apart."""

    skeleton: bytes
    """The ONNX model with its weights turned into inputs."""
    weights: dict[str, NDArray[np.float32]]
    cache_shapes: dict[str, tuple[int, ...]]
    architecture: str
    """Equal for graphs that differ only in their weights and their number of classes."""


def take_apart(network: bytes) -> Graph:
    """Check an ONNX model against the contract, raising ValueError, and separate its weights."""
    model = onnx.load_from_string(network)
    graph = model.graph
    if len(graph.node) + len(graph.initializer) + len(graph.input) > MAX_PARTS:
        raise ValueError(f"the network has over {MAX_PARTS} nodes, weights and inputs")
    strange = {node.op_type for node in graph.node if node.domain or node.op_type not in OPERATORS}
    if strange or model.functions or graph.sparse_initializer:
        raise ValueError(f"the network uses operators that songbox does not run: {sorted(strange)}")
    if any(tensor.data_location or tensor.external_data for tensor in graph.initializer):
        raise ValueError("the network refers to another file")

    cache_shapes = {
        value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim[1:])
        for value in graph.input
        if value.name.startswith(CACHE)
    }
    weights, place = {}, 0
    for tensor in [tensor for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT]:
        weight = onnx.numpy_helper.to_array(tensor)
        if weight.ndim < 2 or weight.shape[0] != 1 or not np.isfinite(weight).all():
            raise ValueError(f"the weight {tensor.name} is not finite, or has no box axis")
        # A view of the same bytes in the network, so that a model holds its weights once.
        if (found := network.find(weight.tobytes(), place)) >= 0:
            weight = np.frombuffer(network, np.float32, weight.size, found).reshape(weight.shape)
            place = found + weight.nbytes
        weights[tensor.name] = weight
        # The last axis is left open: in the heads it is the number of classes.
        shape = [BOXES, *weight.shape[1:-1], None]
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, onnx.TensorProto.FLOAT, shape))
        graph.initializer.remove(tensor)
    skeleton = model.SerializeToString()
    return Graph(skeleton, weights, cache_shapes, hashlib.sha256(skeleton).hexdigest())
