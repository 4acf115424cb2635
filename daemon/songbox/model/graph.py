"""Checks the rules for a model's ONNX graph, which let many birds' networks run as one.

Every tensor's first axis is the box. Every float initializer is a weight whose first axis has length 1,
so stacking the weights of several models gives each box its own network.
"""

import hashlib
import io
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from songbox.model.onnx_parts import proto

FEATURES = "features"
VALID_FRAMES = "valid_frames"
LOGITS = "logits"
EARLY_LOGITS = "early_logits"
SHIFTS = "shifts"
EMBEDDINGS = "embeddings"
CACHE = "cache_"
NEXT = "next_"
BOXES = "boxes"
FRAMES = "frames"

# Only plain arithmetic is allowed. None of these holds a subgraph, loops or names a file.
OPERATORS = {"Add", "Max", "Min", "Mul", "Relu", "Sub", "MatMul", "ReduceMax"}
OPERATORS |= {"Concat", "GatherND", "Reshape", "Slice"}
MAX_PARTS = 5000
MAX_EMBEDDING_SIZE = 128
MAX_STRUCTURE_BYTES = 2**20
# The fields that lead to weights: a model's graph, its initializers, and their floats or bytes.
_WEIGHT_FIELDS = ((7,), (5,), (4, 9))


class Graph(NamedTuple):
    """A network, split into its structure and its weights."""

    structure: bytes
    """The ONNX model with its weights turned into inputs."""
    weights: dict[str, NDArray[np.float32]]
    cache_shapes: dict[str, tuple[int, ...]]
    embedding_size: int
    """This is 0 for a network without that output."""
    architecture: str
    """This is equal for graphs that differ only in their weights and their number of classes."""


def parse_network(network: bytes) -> Graph:
    """Separate an ONNX model's weights from its structure. Raise ValueError if it breaks a rule."""
    # Two bytes of structure can parse to a hundred, so it is measured first.
    if len(network) - _weight_bytes(network) > MAX_STRUCTURE_BYTES:
        raise ValueError(f"the network is over the limit of {MAX_STRUCTURE_BYTES >> 20} MiB besides weights")
    model = proto.ModelProto.FromString(network)
    graph = model.graph
    if len(graph.node) + len(graph.initializer) + len(graph.input) > MAX_PARTS:
        raise ValueError(f"the network has over {MAX_PARTS} nodes, weights and inputs")
    unsupported = {node.op_type for node in graph.node if node.domain or node.op_type not in OPERATORS}
    if unsupported or model.functions or graph.sparse_initializer:
        raise ValueError(f"the network uses operators that songbox does not run: {sorted(unsupported)}")
    if any(tensor.data_location or tensor.external_data for tensor in graph.initializer):
        raise ValueError("the network refers to another file")

    cache_shapes = {
        value.name: tuple(axis.dim_value for axis in value.type.tensor_type.shape.dim[1:])
        for value in graph.input
        if value.name.startswith(CACHE)
    }
    embeddings = (value.type.tensor_type.shape for value in graph.output if value.name == EMBEDDINGS)
    embedding_size = sum(axis.dim_value for shape in embeddings for axis in shape.dim[2:])
    if not 0 <= embedding_size <= MAX_EMBEDDING_SIZE:
        raise ValueError(f"the embedding is over the limit of {MAX_EMBEDDING_SIZE} channels")
    weights, place = {}, 0
    for tensor in [tensor for tensor in graph.initializer if tensor.data_type == proto.TensorProto.FLOAT]:
        weight = to_array(tensor)
        if weight.ndim < 2 or weight.shape[0] != 1 or not np.isfinite(weight).all():
            raise ValueError(f"the weight {tensor.name} is not finite, or has no box axis")
        # The weight becomes a view of the network's bytes, so that a model holds it only once.
        if (found := network.find(weight.tobytes(), place)) >= 0:
            weight = np.frombuffer(network, np.float32, weight.size, found).reshape(weight.shape)
            place = found + weight.nbytes
        weights[tensor.name] = weight
        # The last axis is left open: in the heads it is the number of classes.
        declare(graph.input.add(name=tensor.name), tensor.data_type, [BOXES, *weight.shape[1:-1], None])
        graph.initializer.remove(tensor)
    structure = model.SerializeToString()
    return Graph(structure, weights, cache_shapes, embedding_size, hashlib.sha256(structure).hexdigest())


def to_array(tensor: proto.TensorProto) -> NDArray[Any]:
    """Return the values of a weight, or of a constant of whole numbers."""
    is_weight = tensor.data_type == proto.TensorProto.FLOAT
    dtype, listed = (np.float32, tensor.float_data) if is_weight else (np.int64, tensor.int64_data)
    values = np.frombuffer(raw, dtype) if (raw := tensor.raw_data) else np.array(listed, dtype)
    return values.reshape(tuple(tensor.dims))


def declare(value: proto.ValueInfoProto, data_type: int, shape: Iterable[int | str | None]) -> None:
    """Give an input or output its type. An axis has a length, a name, or neither."""
    value.type.Clear()
    value.type.tensor_type.elem_type = data_type
    for axis in shape:
        length, name = (axis, None) if isinstance(axis, int) else (None, axis)
        value.type.tensor_type.shape.dim.add(dim_value=length, dim_param=name)


def _weight_bytes(network: bytes) -> int:
    """Count the bytes that are weights, reading a limited number of fields of protobuf's wire format."""
    stream, ends, total = io.BytesIO(network), [len(network)], 0
    for _ in range(20 * MAX_PARTS):
        while ends and stream.tell() >= ends[-1]:
            ends.pop()
        if not ends:
            break
        field, wire_type = divmod(_varint(stream), 8)
        if wire_type == 0:
            _varint(stream)
            continue
        size = _varint(stream) if wire_type == 2 else 8 if wire_type == 1 else 4
        end = min(stream.tell() + size, ends[-1])
        if wire_type == 2 and field in _WEIGHT_FIELDS[len(ends) - 1]:
            if len(ends) < len(_WEIGHT_FIELDS):
                ends.append(end)
                continue
            total += end - stream.tell()
        stream.seek(end)
    return total


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(stream.read(1))
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return value
