"""Runs a model file's ONNX graph in torch, so that a network of any shape can learn again."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from songbox.model import Model, graph
from songbox.model.manifest import PARTS

HEADS = (graph.LOGITS, graph.EARLY_LOGITS, graph.SHIFTS)
NEW_CLASS_HANDICAP = 2.0  # In nats. A new class starts as a less likely copy of `?`.


def _slice(x: Tensor, starts: list[int], ends: list[int], axes: list[int], steps: list[int]) -> Tensor:
    index = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        index[axis] = slice(start, end, step)
    return x[tuple(index)]


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "MatMul": lambda x, weight: x @ weight.squeeze(0),
    "Max": lambda *inputs: reduce(torch.maximum, inputs),
    "Min": lambda *inputs: reduce(torch.minimum, inputs),
    "Relu": torch.relu,
    "ReduceMax": lambda x, axes, keepdims=1: x.amax(axes, bool(keepdims)),
    "Concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "Reshape": lambda x, shape: x.reshape([size or x.shape[axis] for axis, size in enumerate(shape)]),
    "Slice": _slice,
}


class LayerChange(nn.Module):
    """What a linear layer learns. Weight decay pulls it toward the present model, and not toward zero.

    The change acts on standardised inputs, so one learning rate suits every layer.
    """

    def __init__(self, inputs: Tensor, outputs: int) -> None:
        super().__init__()
        frames = inputs.flatten(0, -2)
        self.mean = nn.Buffer(frames.mean(0))
        self.scale = nn.Buffer(1 / (frames - self.mean).std().clamp(min=1e-3))
        self.is_free = nn.Buffer(torch.ones(outputs))
        self.weight = nn.Parameter(torch.zeros(outputs, frames.shape[1]))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        change = self.weight.T * (self.scale * self.is_free)
        return weight + change, bias + self.bias * self.is_free - self.mean @ change


class GraphNetwork(nn.Module):
    """Maps features to logits, early logits and shifts. Until it learns, it gives those of `model`.

    `labels` begin with the model's own. `examples` are features, which show the range of each layer's inputs.
    """

    def __init__(self, model: Model, labels: list[str], examples: Tensor) -> None:
        super().__init__()
        self._onnx, self._caches = onnx.load_from_string(model.network), model.graph.cache_shapes
        self._constants: dict[str, Any] = {}
        for tensor in self._onnx.graph.initializer:
            array = numpy_helper.to_array(tensor)
            is_weight = array.dtype == np.float32
            self._constants[tensor.name] = torch.tensor(array).to(examples) if is_weight else array.tolist()
        # A scene is one step of a stream, so the next step's caches are not needed.
        needed, self._nodes = set(HEADS), list[tuple[str, str, list[str], dict[str, Any]]]()
        for node in reversed(self._onnx.graph.node):
            if node.output[0] in needed:
                needed.update(node.input)
                attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
                self._nodes.insert(0, (node.output[0], node.op_type, list(node.input), attributes))
        # A linear layer is a product with a weight, to which a bias is added.
        products = {name: inputs for name, kind, inputs, _ in self._nodes if kind == "MatMul"}
        self._layers = {
            name: (*products[inputs[0]], inputs[1])
            for name, kind, inputs, _ in self._nodes
            if kind == "Add" and inputs[0] in products
            if {products[inputs[0]][1], inputs[1]} <= self._constants.keys()
        }
        for head in HEADS[:2]:
            _, weight, bias = self._layers[head]
            self._add_classes(weight, bias, len(labels) - len(model.manifest.labels))
        values = self._run(examples, {})
        self.changes = nn.ModuleDict(
            {name: LayerChange(values[x], values[name].shape[-1]) for name, (x, *_) in self._layers.items()}
        )

    def freeze_class(self, number: int) -> None:
        """Without examples, a class would only ever be made less likely."""
        for head in HEADS[:2]:
            self.changes[head].get_buffer("is_free")[1 + PARTS * number : 1 + PARTS * (number + 1)] = 0

    def forward(self, features: Tensor) -> list[Tensor]:
        values = self._run(features, self._weights())
        return [values[head] for head in HEADS]

    def embed(self, features: Tensor) -> Tensor:
        """Only a model with prototypes has embeddings."""
        embeddings: Tensor = self._run(features, self._weights())[graph.EMBEDDINGS]
        return embeddings

    def to_onnx(self) -> bytes:
        weights, model = self._weights(), onnx.load_from_string(self._onnx.SerializeToString())
        for tensor in model.graph.initializer:
            if tensor.name in weights:
                tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name].numpy(force=True), tensor.name))
        return bytes(model.SerializeToString())

    def _weights(self) -> dict[str, Tensor]:
        weights = {}
        for name, (_, weight, bias) in self._layers.items():
            weights[weight], weights[bias] = self.changes[name](
                self._constants[weight], self._constants[bias]
            )
        return weights

    def _run(self, features: Tensor, weights: dict[str, Tensor]) -> dict[str, Any]:
        values = self._constants | weights | {graph.FEATURES: features}
        values |= {name: features.new_zeros(len(features), *shape) for name, shape in self._caches.items()}
        for name, kind, inputs, attributes in self._nodes:
            values[name] = OPERATORS[kind](*(values[each] for each in inputs), **attributes)
        return values

    def _add_classes(self, weight: str, bias: str, count: int) -> None:
        for name, handicap in ((weight, 0.0), (bias, NEW_CLASS_HANDICAP)):
            known, unknown = self._constants[name][..., :-PARTS], self._constants[name][..., -PARTS:]
            self._constants[name] = torch.cat([known, *[unknown - handicap] * count, unknown], -1)
