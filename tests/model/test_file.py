"""Model files open whole, or are refused by name."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_files import altered

from songbox.demo import MODEL_PATH
from songbox.errors import SongboxError
from songbox.model import load_model, save_model
from songbox.model.file import MAX_BYTES
from songbox.model.manifest import EarlyThresholds
from songbox.recogniser import Recogniser


def with_fields(**fields):
    return lambda text: json.dumps(json.loads(text) | fields)


def with_graph(change):
    def apply(network):
        model = onnx.load_from_string(network)
        change(model.graph)
        return model.SerializeToString()

    return apply


def test_a_released_model_of_format_1_keeps_its_hash_its_thresholds_and_its_file(tmp_path):
    model = load_model(released := Path(__file__).with_name("format_1.songbox"))
    assert (model.manifest.format_version, model.hash) == (1, "1d34cca62ecf21f4")
    assert model.manifest.early_thresholds == EarlyThresholds(sound_probability=0.97, label_share=0.96)
    save_model(model, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == released.read_bytes()


def test_format_2_stores_the_early_thresholds_and_they_change_the_hash(tmp_path):
    hashes = set()
    for share in (0.96, 0.9):
        thresholds = EarlyThresholds(label_share=share)
        model = load_model(MODEL_PATH).with_manifest(format_version=2, early_thresholds=thresholds)
        save_model(model, path := tmp_path / "model")
        stored = json.loads(zipfile.Path(path, "manifest.json").read_text())
        assert stored["early_thresholds"] == {"sound_probability": 0.97, "label_share": share}
        assert (load_model(path).manifest, load_model(path).hash) == (model.manifest, model.hash)
        hashes.add(model.hash)
    assert len(hashes) == 2


def test_the_hash_follows_the_content_and_not_the_packing(tmp_path):
    assert load_model(altered(tmp_path / "packed", None, None)).hash == load_model(MODEL_PATH).hash
    other = altered(tmp_path / "other", "manifest.json", with_fields(seed=5))
    assert load_model(other).hash != load_model(MODEL_PATH).hash


SERIES = {"frames_hz": [1000] * 16, "contour_hz": []}


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("manifest.json", with_fields(format_version=3), "format 3.*Upgrade"),
        ("manifest.json", with_fields(early_thresholds={"label_share": 0.5}), "format 1 cannot have"),
        ("manifest.json", with_fields(format_version=2, early_thresholds={"label_share": 2}), "label_share"),
        ("manifest.json", with_fields(harmonic_series={"z": SERIES}), "series do not fit the labels"),
        ("manifest.json", with_fields(harmonic_series={"a": SERIES | {"frames_hz": [1]}}), "frames_hz"),
        ("manifest.json", with_fields(labels=["a", "a"]), "labels must differ"),
        ("manifest.json", with_fields(labels=["a"]), "do not fit the labels"),
        ("manifest.json", lambda _: "[" * 100_000, "damaged"),
        ("hmm.json", with_fields(newest_class=[0]), "differ in size"),
        ("network.onnx", lambda _: b"not onnx", "damaged"),
        ("network.onnx", lambda _: b"", "no weights"),
        ("network.onnx", lambda _: bytes(MAX_BYTES + 1), "over the limit"),
        ("network.onnx", with_graph(lambda g: setattr(g.node[0], "op_type", "Loop")), "Loop"),
        ("network.onnx", with_graph(lambda g: g.node.extend([g.node[0]] * 5000)), "over 5000"),
        (
            "network.onnx",
            with_graph(lambda g: g.initializer[0].external_data.add(key="location")),
            "another file",
        ),
    ],
)
def test_a_faulty_model_is_refused_with_its_cause(tmp_path, member, change, cause):
    with pytest.raises(SongboxError, match=f"bad.songbox.*{cause}"):
        load_model(altered(tmp_path / "bad.songbox", member, change))


@pytest.mark.parametrize("packing", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_packing_that_unpacks_without_a_bound_is_refused(tmp_path, packing):
    with pytest.raises(SongboxError, match="other than deflate"):
        load_model(altered(tmp_path / "bad.songbox", None, None, packing))


def swell(graph):
    """Some hundred MB of tensors, from a few hundred bytes."""
    x = "features"
    for number in range(16):
        graph.node.append(onnx.helper.make_node("Concat", [x, x], [x := f"doubled_{number}"], axis=1))
        graph.value_info.append(onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 1, 1]))


def lengthen_cache(graph):
    graph.input[2].type.tensor_type.shape.dim[1].dim_value = 10**6


def overflow(graph):
    for tensor in graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.raw_data = np.full(tensor.dims, 1e30, np.float32).tobytes()


@pytest.mark.parametrize(
    ("change", "cause"), [(swell, "too large"), (lengthen_cache, "ShapeInference"), (overflow, "not finite")]
)
def test_a_network_that_would_swell_or_overflow_is_refused(tmp_path, change, cause):
    model = load_model(altered(tmp_path / "bad.songbox", "network.onnx", with_graph(change)))
    with pytest.raises(SongboxError, match=f"bad.songbox.*{cause}"):
        Recogniser([model], "cpu")


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_flipped_file_never_loads_as_another_model(tmp_path_factory, where, cut):
    content, path = bytearray(MODEL_PATH.read_bytes()), tmp_path_factory.mktemp("model") / "bad.songbox"
    at = int(where * len(content))
    content[at] ^= 0x41
    path.write_bytes(content[:at] if cut else content)
    try:
        assert load_model(path).hash == load_model(MODEL_PATH).hash
    except SongboxError as error:
        assert "bad.songbox" in str(error)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(SongboxError, match=r"gone\.songbox: cannot read"):
        load_model(tmp_path / "gone.songbox")
