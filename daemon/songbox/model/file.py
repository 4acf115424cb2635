"""Reads and writes a model file: a zip archive of the manifest, the HMM tables and the ONNX network."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
from google.protobuf.message import DecodeError

from songbox.errors import SongboxError
from songbox.model.graph import Graph, parse_network
from songbox.model.manifest import FORMAT_VERSION, MAX_CLASSES, MAX_CONTEXTS, PARTS, Hmm, Manifest
from songbox.support.atomic import atomic_write

MAX_BYTES = 64 * 2**20
MEMBERS = ("manifest.json", "hmm.json", "network.onnx")
MAX_MANIFEST_BYTES = 2**20
MAX_FILE_BYTES = 2 * (MAX_BYTES + MAX_MANIFEST_BYTES)
MAX_ENTRIES = 100


@dataclass(frozen=True)
class Model:
    """What the recogniser needs for one bird. Error messages call the model by its `name`."""

    manifest: Manifest
    hmm: Hmm
    network: bytes
    name: str = "the model"

    @cached_property
    def graph(self) -> Graph:
        return parse_network(self.network)

    @cached_property
    def hash(self) -> str:
        """This identifies the model by its content, wherever the file is and however it was compressed."""
        return hashlib.sha256(b"".join(self.members())).hexdigest()[:16]

    @property
    def memory_samples(self) -> int:
        """How far back the network can hear, at most."""
        features, frames = self.manifest.features, sum(shape[0] for shape in self.graph.cache_shapes.values())
        return (frames + 1) * features.hop_samples + features.window_samples

    def members(self) -> tuple[bytes, bytes, bytes]:
        return self.manifest.to_json(), msgspec.json.encode(self.hmm), self.network

    def with_manifest(self, **changes: object) -> "Model":
        return replace(self, manifest=msgspec.structs.replace(self.manifest, **changes))


class _Versioned(msgspec.Struct):
    format_version: int


def save_model(model: Model, path: Path) -> None:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in zip(MEMBERS, model.members(), strict=True):
            # With a bare ZipInfo's fixed date, and always Unix's number, equal models give equal files.
            member = zipfile.ZipInfo(name)
            member.create_system = 3
            archive.writestr(member, content)
    with atomic_write(path) as partial:
        partial.write_bytes(packed.getvalue())


def load_model(path: Path | str) -> Model:
    try:
        return _read(Path(path))
    except OSError as error:
        raise SongboxError(f"{path}: cannot read the model: {error.strerror or error}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        DecodeError,
        EOFError,
        KeyError,
        RuntimeError,
        ValueError,
    ) as error:
        raise SongboxError(
            f"{path}: not a songbox model, or a damaged one ({error}). `songbox train` writes models."
        ) from error


def _read(path: Path) -> Model:
    with _open(path) as archive:
        manifest = _member(archive, MEMBERS[0], MAX_MANIFEST_BYTES)
        version = msgspec.json.decode(manifest, type=_Versioned).format_version
        if not 1 <= version <= FORMAT_VERSION:
            raise SongboxError(
                f"{path}: the model has format {version} and this songbox reads formats 1 to "
                f"{FORMAT_VERSION}. Upgrade songbox."
            )
        hmm, network = (_member(archive, name, MAX_BYTES) for name in MEMBERS[1:])
    # The size is checked on the text, because the decoded tables take twenty times its memory.
    if hmm.count(b"[") > 2 * MAX_CONTEXTS + 3 or hmm.count(b",") > MAX_CONTEXTS * (2 * MAX_CLASSES + 3):
        raise ValueError(
            f"the HMM tables are over the limit of {MAX_CONTEXTS} contexts of {MAX_CLASSES} classes"
        )
    model = Model(
        msgspec.json.decode(manifest, type=Manifest), msgspec.json.decode(hmm, type=Hmm), network, str(path)
    )
    if model.hmm.classes != len(model.manifest.classes):
        raise ValueError("the HMM tables do not fit the labels")
    if (prototypes := model.manifest.prototypes) and prototypes.size != PARTS * model.graph.embedding_size:
        raise ValueError("the prototypes do not fit the network")
    if not model.graph.weights:
        raise ValueError("the network has no weights")
    return model


def _open(path: Path) -> zipfile.ZipFile:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    with path.open("rb") as file:
        # zipfile lists every entry before it can be asked how many there are.
        if file.read(size).count(b"PK\x01\x02") > MAX_ENTRIES:
            raise ValueError(f"the archive holds over {MAX_ENTRIES} files")
    return zipfile.ZipFile(path)


def _member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> bytes:
    info = archive.getinfo(name)
    # zipfile unpacks the other methods without a bound, whatever size the archive declares.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is packed by a method other than deflate")
    if info.file_size > max_bytes:
        raise ValueError(f"{name} is over the limit of {max_bytes >> 20} MiB")
    with archive.open(name) as member:
        return member.read(max_bytes)
