"""Extends a model's graph for a GPU: it takes audio in place of features, and can clear a box's caches.

onnxruntime's CUDA provider has no Fourier transform, so the spectrogram is a product of matrices. Every
operator that is added here has a CUDA kernel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model, graph
from songbox.model.manifest import Features
from songbox.model.onnx_parts import proto
from songbox.recogniser.features import MAX_LEVEL, POWER_FLOOR, Floats, network_taper

PREFIX = "songbox/"  # This keeps the new names apart from the model's own.
AUDIO, CLEARED = PREFIX + "audio", PREFIX + "cleared"
TYPES = {"float32": proto.TensorProto.FLOAT, "int64": proto.TensorProto.INT64}


def extend_graph(model: Model, frames: int, samples: int) -> bytes:
    """Return the model's structure with the inputs AUDIO [box, sample] and CLEARED [box]."""
    extended = proto.ModelProto.FromString(model.graph.structure)
    body, settings = extended.graph, model.manifest.features
    own_nodes = list(body.node)
    del body.node[:]

    def node(operator: str, *inputs: str | NDArray[Any], name: str = "") -> str:
        names = [each if isinstance(each, str) else _add_constant(body, each) for each in inputs]
        name = name or f"{PREFIX}node_{len(body.node)}"
        body.node.add(op_type=operator, input=names, output=[name])
        return name

    body.input.remove(next(value for value in body.input if value.name == graph.FEATURES))
    graph.declare(body.input.add(name=AUDIO), proto.TensorProto.FLOAT, [graph.BOXES, samples])
    graph.declare(body.input.add(name=CLEARED), proto.TensorProto.BOOL, [graph.BOXES])

    zero, limit, floor = (np.array([value], np.float32) for value in (0, MAX_LEVEL, POWER_FLOOR))
    audio = node("Where", node("LessOrEqual", node("Abs", AUDIO), limit), AUDIO, zero)  # NaN is silence too.
    starts = settings.hop_samples * np.arange(frames, dtype=np.int64)
    windows = node("Gather", audio, starts[:, None] + np.arange(settings.window_samples))
    body.node[-1].attribute.add(name="axis", type=proto.AttributeProto.INT, i=1)
    waves, sums = _fourier_matrices(settings)
    spectra = node("MatMul", windows, waves)
    node("Log", node("Add", node("MatMul", node("Mul", spectra, spectra), sums), floor), name=graph.FEATURES)

    caches = {}
    for name, shape in model.graph.cache_shapes.items():
        cleared = node("Reshape", CLEARED, np.array([-1, *[1] * len(shape)], np.int64))
        caches[name] = node("Where", cleared, zero, name)
    for own in own_nodes:
        own.input[:] = [caches.get(name, name) for name in own.input]
    body.node.extend(own_nodes)
    return bytes(extended.SerializeToString())


def _fourier_matrices(settings: Features) -> tuple[Floats, Floats]:
    """The first gives each bin's real and imaginary part. The second sums their squares into bands."""
    taper, width = network_taper(settings), settings.bins_per_band
    bins = settings.first_bin + np.arange(settings.bands * width)
    phases = 2 * np.pi * np.outer(np.arange(len(taper)), bins) / len(taper)
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=2).reshape(len(taper), -1)
    waves *= taper[:, None] / np.linalg.norm(taper)
    return waves.astype(np.float32), np.eye(settings.bands, dtype=np.float32).repeat(2 * width, axis=0)


def _add_constant(body: proto.GraphProto, values: NDArray[Any]) -> str:
    name = f"{PREFIX}constant_{len(body.initializer)}"
    data_type = TYPES[values.dtype.name]
    body.initializer.add(name=name, data_type=data_type, dims=values.shape, raw_data=values.tobytes())
    return name
