"""The compiled network computes what onnxruntime does, for any graph that it accepts."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from songbox.demo import MODEL_PATH
from songbox.model import load_model
from songbox.recogniser import Recogniser
from songbox.recogniser.compiled import CompiledNetwork, UnsupportedGraph
from songbox.recogniser.onnx_network import OnnxNetwork

MODEL = load_model(MODEL_PATH)
FRAMES = 37
KINDS = [
    "Add",
    "Sub",
    "Mul",
    "Max",
    "Min",
    "Relu",
    "ReduceMax",
    "MatMul",
    "Concat",
    "Slice",
    "delay",
    "weight",
]


class RandomGraph:
    """Each step takes tensors that exist already, and adds another."""

    def __init__(self, seed):
        self.rng, self.nodes, self.constants, self.caches = np.random.default_rng(seed), [], [], []
        self.widths = {"features": MODEL.manifest.features.bands}

    def node(self, operator, *inputs, width=None, name=None, **attributes):
        name = name or f"node_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        self.widths |= {name: width} if width else {}
        return name

    def constant(self, values):
        self.constants.append(numpy_helper.from_array(np.array(values), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, rows, columns):
        return self.constant(self.rng.normal(0, rows**-0.5, (1, rows, columns)).astype(np.float32))

    def slice(self, x, start, end, axis, width):
        return self.node("Slice", x, *(self.constant([n]) for n in (start, end, axis, 1)), width=width)

    def add(self, kind, choice, size):
        x, width = list(self.widths.items())[-1]
        fitting = [name for name in self.widths if kind == "Concat" or self.widths[name] in (1, width)]
        other = fitting[choice % len(fitting)]
        if kind == "MatMul":
            self.node(kind, x, self.weight(width, size), width=size)
        elif kind == "weight":
            self.node("Add", x, self.weight(1, width), width=width)
        elif kind == "Relu":
            self.node(kind, x, width=width)
        elif kind == "ReduceMax":
            self.node(kind, x, width=1, axes=[2])
        elif kind == "Concat":
            self.node(kind, other, x, width=width + self.widths[other], axis=2)
        elif kind == "Slice":
            self.slice(x, size % width, width, 2, width - size % width)
        elif kind == "delay":
            self.caches.append((cache := f"cache_{len(self.caches)}", size, width))
            history = self.node("Concat", cache, x, axis=1)
            rows = self.node("Add", "valid_frames", self.constant(np.arange(size).reshape(1, -1, 1)))
            self.node("GatherND", history, rows, name=f"next_{cache}", batch_dims=1)
            self.slice(history, choice % size, choice % size - size, 1, width)
        else:
            self.node(kind, *[other, x][:: 1 if size % 2 else -1], width=width)

    def model(self):
        def floats(name, *shape):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["boxes", *shape])

        x, width = list(self.widths.items())[-1]
        heads = {"logits": 1 + 3 * len(MODEL.manifest.classes), "shifts": 2}
        for name, outputs in heads.items():
            self.node("MatMul", x, self.weight(width, outputs), name=name)
        inputs = [floats("features", "frames", self.widths["features"])]
        inputs += [helper.make_tensor_value_info("valid_frames", onnx.TensorProto.INT64, ["boxes", 1, 1])]
        inputs += [floats(*cache) for cache in self.caches]
        outputs = [floats(name, "frames", None) for name in heads]
        outputs += [floats(f"next_{name}", *shape) for name, *shape in self.caches]
        body = helper.make_graph(self.nodes, "random", inputs, outputs, self.constants)
        network = helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return replace(MODEL, network=network.SerializeToString()).with_manifest(early_delay_frames=None)


def random_model(steps, seed):
    graph = RandomGraph(seed)
    for step in steps:
        graph.add(*step)
    return graph.model()


@pytest.mark.slow
@given(
    steps=st.lists(
        st.tuples(st.sampled_from([*KINDS, "MatMul", "delay"]), st.integers(0, 9), st.integers(1, 70)),
        min_size=4,
        max_size=9,
    ),
    counts=st.lists(st.tuples(st.integers(0, FRAMES), st.integers(0, FRAMES)), min_size=3, max_size=6),
)
def test_it_gives_onnxruntimes_outputs_and_caches(steps, counts):
    models, rng = [random_model(steps, seed) for seed in (0, 1)], np.random.default_rng(0)
    compiled, reference = CompiledNetwork(models, FRAMES), OnnxNetwork(models, FRAMES, "cpu")
    for number, valid_frames in enumerate(np.array(counts)):
        if number == 2:  # A box can move from one to the other.
            caches = compiled.get_caches()
            compiled = CompiledNetwork(models, FRAMES)
            compiled.set_caches(dict(enumerate(reference.get_caches())))
            reference.set_caches(dict(enumerate(caches)))
        compiled.features[:] = reference.features[:] = rng.uniform(-1, 1, compiled.features.shape)
        is_valid = np.arange(FRAMES) < valid_frames[:, None]
        for network in (compiled, reference):
            network.run(valid_frames)
        for head in ("logits", "shifts"):
            found, wanted = (getattr(each.heads, head)[is_valid] for each in (compiled, reference))
            np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max(initial=1))


@pytest.mark.slow
def test_no_code_is_loaded_once_audio_comes_and_no_slow_library_ever():
    script = """
import sys
from numba.core.event import install_recorder
from songbox.demo import MODEL_PATH
from songbox.model import load_model
from songbox.recogniser import Recogniser
recogniser = Recogniser([load_model(MODEL_PATH)], "cpu")
with install_recorder("numba:compiler_lock") as loads:
    recogniser.hear({0: [0.0] * 5000})
    recogniser.finish(0)
print(len(loads.buffer), {"onnx", "onnxruntime", "scipy.linalg", "scipy.fft"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0 set()\n"


def test_the_default_network_is_compiled_and_another_kind_still_runs():
    graph = RandomGraph(0)
    graph.node("Reshape", "features", graph.constant([0, 0, 108]), width=108)
    with pytest.raises(UnsupportedGraph):
        CompiledNetwork([other := graph.model()], FRAMES)
    batches = Recogniser([MODEL, other], "cpu")._batches
    assert [type(batch.network) for batch, _ in batches] == [CompiledNetwork, OnnxNetwork]
