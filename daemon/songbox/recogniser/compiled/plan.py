"""Turns a model's graph into a short list of steps that copy nothing.

Each result is kept in a ring of frames. So a cache's Concat, Slice and GatherND become a view of the ring
with a delay, and a product reads such views where they lie. A product also takes in the bias, the Relu and
the sum that follow it.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from songbox.model import graph
from songbox.model.graph import Graph
from songbox.model.onnx_parts import proto

MAX_VIEWS = 256  # in one tensor
ELEMENTWISE = ("Add", "Sub", "Mul", "Max", "Min")


class UnsupportedGraph(Exception):
    """The graph has a tensor that is not [box, frame, channel], or a node for which there is no step."""


@dataclass(eq=False)
class Tensor:
    """Frames of `width` channels, of which `history` must be kept. A `weight` is the same in every frame."""

    width: int
    history: int = 0
    weight: str | None = None


class View(NamedTuple):
    """Some channels of a tensor, `delay` frames ago."""

    tensor: Tensor
    width: int
    column: int = 0
    delay: int = 0

    def channels(self, columns: range) -> "View":
        return self._replace(width=len(columns), column=self.column + columns.start)


@dataclass
class Step:
    """`operator` is ONNX's name. A MatMul's sources lie side by side, and an elementwise step has two."""

    operator: str
    sources: list[View]
    target: View
    matrix: str = ""
    bias: str | None = None
    relu: bool = False
    residual: View | None = None


class Cache(NamedTuple):
    """A cache is the last `frames` frames of a view."""

    view: View
    frames: int


@dataclass
class KernelPlan:
    features: View
    steps: list[Step] = field(default_factory=list)
    heads: dict[str, View] = field(default_factory=dict)
    caches: dict[str, Cache] = field(default_factory=dict)


ZERO = View(Tensor(1, weight=""), 1)


def make_plan(
    network: Graph, weight_shapes: Mapping[str, tuple[int, ...]], bands: int, heads: Collection[str]
) -> KernelPlan:
    """Plan what these heads need. The graph must have passed `check_workload`, which checks its shapes."""
    try:
        return _Planner(network, weight_shapes, bands, heads).plan
    except (KeyError, ValueError) as error:  # A node has other inputs than its step takes.
        raise UnsupportedGraph from error


def _require(is_supported: object) -> None:
    if not is_supported:
        raise UnsupportedGraph


def _new_tensor(width: int, weight: str | None = None) -> View:
    return View(Tensor(width, weight=weight), width)


class _Planner:
    def __init__(
        self, network: Graph, weight_shapes: Mapping[str, tuple[int, ...]], bands: int, heads: Collection[str]
    ) -> None:
        self.plan = KernelPlan(_new_tensor(bands))
        body = proto.ModelProto.FromString(network.structure).graph
        self._weight_shapes, self._cache_shapes = weight_shapes, network.cache_shapes
        self._integers = {
            tensor.name: graph.to_array(tensor)
            for tensor in body.initializer
            if tensor.data_type == proto.TensorProto.INT64
        }
        # What a name in the graph stands for: views side by side, a cache followed by its view's new frames,
        # or the numbers of the rows that the next cache keeps.
        self._views = {graph.FEATURES: [self.plan.features]} | {
            name: [_new_tensor(shape[2], name)]
            for name, shape in weight_shapes.items()
            if shape[1:-1] == (1,)
        }
        self._histories: dict[str, str] = {}
        self._kept_rows: dict[str, list[Any]] = {}
        self._products: dict[str, Step] = {}

        self._uses = Counter([*heads, *(graph.NEXT + name for name in network.cache_shapes)])
        needed = []
        for node in reversed(body.node):
            if any(self._uses[name] for name in node.output):
                self._uses.update(list(node.input))
                needed.append(node)
        for node in reversed(needed):
            self._add_node(node)
        self.plan.heads = {name: self._single(name) for name in heads}
        _require(self.plan.caches.keys() == network.cache_shapes.keys())

    def _add_node(self, node: proto.NodeProto) -> None:
        [name], inputs = node.output, list(node.input)
        attributes = {each.name: list(each.ints) or each.i for each in node.attribute}
        _require(node.op_type == "GatherND" or not name.startswith(graph.NEXT + graph.CACHE))
        match node.op_type, inputs:
            case "Concat", [cache, new] if attributes == {"axis": 1}:
                frames, _ = self._cache_shapes[cache]
                view = self._single(new)
                _require(view.tensor.weight is None and cache not in self.plan.caches)
                view.tensor.history = max(view.tensor.history, view.delay + frames)
                self.plan.caches[cache], self._histories[name] = Cache(view, frames), cache
            case "Add", [graph.VALID_FRAMES, rows]:
                self._kept_rows[name] = self._integers[rows].tolist()
            case "GatherND", [history, rows] if attributes == {"batch_dims": 1}:
                cache = self._histories[history]
                last_rows = [[[row] for row in range(self.plan.caches[cache].frames)]]
                _require(name == graph.NEXT + cache and self._kept_rows[rows] == last_rows)
            case "Slice", [source, *bounds]:
                self._views[name] = [self._slice(source, *(self._integers[each].item() for each in bounds))]
            case "Concat", _ if attributes == {"axis": 2}:
                _require(sum(len(self._views[each]) for each in inputs) <= MAX_VIEWS)
                self._views[name] = [view for each in inputs for view in self._views[each]]
            case "MatMul", [source, matrix]:
                _, rows_count, width = self._weight_shapes[matrix]
                _require(rows_count == sum(view.width for view in self._views[source]))
                self._views[name] = [self._add_step("MatMul", self._views[source], _new_tensor(width))]
                self._products[name] = self.plan.steps[-1]
                self._products[name].matrix = matrix
            case "ReduceMax", [source] if {"keepdims": 1} | attributes == {"keepdims": 1, "axes": [2]}:
                self._views[name] = [self._add_step("ReduceMax", [self._single(source)], _new_tensor(1))]
            case (("Add" | "Relu"), _) if self._fold_into_product(name, inputs):
                pass
            case "Relu", [source]:
                self._views[name] = [self._elementwise("Max", self._single(source), ZERO)]
            case operator, [first, *others] if operator in ELEMENTWISE:
                result = self._single(first)
                for other in others:
                    result = self._elementwise(operator, result, self._single(other))
                self._views[name] = [result]
            case _:
                raise UnsupportedGraph

    def _slice(self, source: str, *bounds: int) -> View:
        start, end, axis, step = bounds
        if source in self._histories:
            view, frames = self.plan.caches[self._histories[source]]
            _require((axis, step, end) == (1, 1, start - frames) and 0 <= start < frames)
            return view._replace(delay=view.delay + frames - start)
        view = self._single(source)
        columns = range(view.width)[start:end]
        _require((axis, step) == (2, 1) and columns)
        return view.channels(columns)

    def _fold_into_product(self, name: str, inputs: list[str]) -> bool:
        """Let the latest step do this Add or Relu too, if it is a product that nothing else reads."""
        product = next((each for each in inputs if each in self._products and self._uses[each] == 1), "")
        step = self._products.get(product)
        if not step or step is not self.plan.steps[-1] or step.residual:
            return False
        match [self._views[each] for each in inputs if each != product]:
            case []:
                step.relu = True
            case [[other]] if other.width == step.target.width:
                is_bias = other.tensor.weight and other.width == other.tensor.width
                if is_bias and not (step.bias or step.relu):
                    step.bias = other.tensor.weight
                else:
                    step.residual = other
            case _:
                return False
        self._views[name], self._products[name] = [step.target], step
        return True

    def _single(self, name: str) -> View:
        """Return a tensor as one view. Views that lie side by side are copied into a new tensor."""
        if len(views := self._views[name]) > 1:
            whole, column = _new_tensor(sum(view.width for view in views)), 0
            for view in views:
                self._add_step("Add", [view, ZERO], View(whole.tensor, view.width, column))
                column += view.width
            self._views[name] = [whole]
        return self._views[name][0]

    def _elementwise(self, operator: str, first: View, second: View) -> View:
        width = max(first.width, second.width)
        _require({first.width, second.width} <= {1, width})
        return self._add_step(operator, [first, second], _new_tensor(width))

    def _add_step(self, operator: str, sources: list[View], target: View) -> View:
        _require(len(self.plan.steps) < graph.MAX_PARTS)
        self.plan.steps.append(Step(operator, sources, target))
        return target
