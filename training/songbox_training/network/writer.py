"""Writes streaming ONNX graphs that follow the rules in `songbox.model.graph`."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from songbox.model import graph

OPSET = 17
IR_VERSION = 8


class GraphWriter:
    """Each method adds nodes, and returns the name of their result. Tensors are [box, frame, ...]."""

    def __init__(self, feature_size: int) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._initializers: list[TensorProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._inputs = [
            _floats(graph.FEATURES, graph.FRAMES, feature_size),
            helper.make_tensor_value_info(graph.VALID_FRAMES, TensorProto.INT64, [graph.BOXES, 1, 1]),
        ]

    def node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def weight(self, values: Tensor) -> str:
        array = values.detach().cpu().numpy()
        return self._constant(array.reshape(1, -1, array.shape[-1]).astype(np.float32))

    def linear(self, x: str, weight: Tensor, bias: Tensor, name: str = "") -> str:
        return self.node("Add", self.node("MatMul", x, self.weight(weight.T)), self.weight(bias), name=name)

    def linear_relu(self, x: str, weight: Tensor, bias: Tensor) -> str:
        return self.node("Relu", self.linear(x, weight, bias))

    def head(self, name: str, x: str, weight: Tensor, bias: Tensor) -> None:
        self._outputs.append(_floats(self.linear(x, weight, bias, name), graph.FRAMES, None))

    def output(self, x: str, channels: int) -> None:
        self._outputs.append(_floats(x, graph.FRAMES, channels))

    def slice(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.node("Slice", x, *(self._constant(np.array([n])) for n in (start, end, axis, step)))

    def reshape(self, x: str, *shape: int) -> str:
        """Reshape to [box, -1, *shape]."""
        return self.node("Reshape", x, self._constant(np.array([0, -1, *shape])))

    def taps(self, x: str, shape: tuple[int, ...], taps: int, dilation: int) -> list[str]:
        """Return delayed copies of `x`, whose frames have this shape. The oldest is first, and `x` last."""
        kept = (taps - 1) * dilation
        cache = f"{graph.CACHE}{len(self._inputs) - 2}"
        self._inputs.append(_floats(cache, kept, *shape))
        history = self.node("Concat", cache, x, axis=1)
        # Boxes bring different numbers of frames, so each keeps the rows up to its own last valid one.
        rows = self.node("Add", graph.VALID_FRAMES, self._constant(np.arange(kept).reshape(1, -1, 1)))
        next_cache = self.node("GatherND", history, rows, name=graph.NEXT + cache, batch_dims=1)
        self._outputs.append(_floats(next_cache, kept, *shape))
        return [*(self.slice(history, 1, start, start - kept) for start in range(0, kept, dilation)), x]

    def finish(self) -> bytes:
        body = helper.make_graph(self._nodes, "cdnn", self._inputs, self._outputs, self._initializers)
        model = helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"constant_{len(self._initializers)}"
        self._initializers.append(numpy_helper.from_array(values, name))
        return name


def _floats(name: str, *shape: int | str | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [graph.BOXES, *shape])
