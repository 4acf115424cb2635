"""Read a few arrays from a MATLAB file, and replace a few, leaving its other variables byte for byte.

scipy.io is imported on use, since it would slow the start of every command.
"""

import io
import itertools
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import check_size

MAX_VALUES = 1_000_000
MAX_ARRAY_BYTES = 8 * MAX_VALUES
OUR_TITLE = b"MATLAB 5.0 MAT-file, written by songbox".ljust(116)
_HEADER_BYTES = 128
_NAME_BYTES = 512
_MAX_VARIABLES = 1001
_MAX_DIMENSIONS = 32  # scipy refuses more
_COMPRESSED = 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}  # the codes of numbers and text
_NAME_TYPES = {1, 16}
_PLAIN_CLASSES = {4, *range(6, 16)}
_CLASS_AND_COMPLEX = 0x8FF

Variables = dict[str, bytes]
"""Each variable as a MATLAB file of its own."""


def read_variables(path: Path) -> Variables:
    """Split the file into its variables, unpacking nothing but their names."""
    from scipy.io.matlab import matfile_version

    check_size(path)
    data, variables = path.read_bytes(), Variables()
    with _matlab_errors(path):
        if (major := matfile_version(io.BytesIO(data))[0]) != 1:
            raise ValueError("it has MATLAB's format 7.3" if major else "it has no MATLAB header")
        tag, at = _tag(data), _HEADER_BYTES
        for _ in range(_MAX_VARIABLES):
            if at == len(data):
                return variables
            if (end := at + tag.size + tag.unpack_from(data, at)[1]) > len(data):
                raise ValueError("it is cut short")
            part, at = data[:_HEADER_BYTES] + data[at:end], end
            # Flags and dimensions come first. MATLAB's own bookkeeping has no name.
            names = (
                text for code, text in _elements(tag, _unpacked(part, _NAME_BYTES)) if code in _NAME_TYPES
            )
            variables[next(names, b"").decode("latin-1") or f" {at}"] = part
        raise ValueError(f"it has over {_MAX_VARIABLES - 1} variables")


def load_array(path: Path, variables: Variables, name: str) -> NDArray[Any]:
    """The variable's numbers or characters."""
    from scipy.io.matlab import loadmat

    if name not in variables:
        raise SongboxError(f"{path}: has no variable `{name}`")
    with _matlab_errors(path):
        _check_plain(path, name, variables[name])
        codec = "utf-16-le" if _byte_order(variables[name]) == "<" else "utf-16-be"
        loaded = loadmat(io.BytesIO(variables[name]), chars_as_strings=False, uint16_codec=codec)
        array: NDArray[Any] = loaded[name]
    return array


def write_variables(path: Path, kept: Variables, changed: Mapping[str, object]) -> bytes:
    from scipy.io.matlab import savemat

    savemat(saved := io.BytesIO(), changed)
    new = OUR_TITLE + saved.getvalue()[len(OUR_TITLE) :]
    rest = [part for name, part in kept.items() if name not in changed]
    if any(_byte_order(part) != _byte_order(new) for part in rest):
        raise SongboxError(f"{path}: has an old computer's byte order; load it in MATLAB and `save -v7` it")
    # Objects, such as tables, rely on a place in the file that the header gives.
    if any(name.startswith(" ") for name in kept):
        raise SongboxError(f"{path}: holds MATLAB objects, which songbox cannot keep; save it without them")
    return new + b"".join(part[_HEADER_BYTES:] for part in rest)


def _byte_order(data: bytes) -> str:
    return "<" if data[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else ">"


def _tag(data: bytes) -> struct.Struct:
    """Each element starts with its type code and its size."""
    return struct.Struct(f"{_byte_order(data)}II")


def _unpacked(data: bytes, most_bytes: int) -> bytes:
    tag, body = _tag(data), data[_HEADER_BYTES:]
    if tag.unpack_from(body)[0] == _COMPRESSED:
        return zlib.decompressobj().decompress(body[tag.size :], most_bytes)
    return body[:most_bytes]


def _elements(tag: struct.Struct, body: bytes) -> Iterator[tuple[int, bytes]]:
    at = tag.size
    while at < len(body):
        code, size = tag.unpack_from(body, at)
        at += tag.size
        if short := code >> 16:  # up to four bytes lie in the tag itself
            yield code & 0xFFFF, body[at - 4 : at][:short]
        else:
            if at + size > len(body):
                raise ValueError("a variable is damaged")
            yield code, body[at : at + size]
            at += size + -size % tag.size


def _check_plain(path: Path, name: str, data: bytes) -> None:
    """scipy unpacks a variable to any size or depth, and a damaged type code crashes the whole process."""
    tag, body = _tag(data), _unpacked(data, MAX_ARRAY_BYTES + 1)
    if len(body) > MAX_ARRAY_BYTES:
        raise SongboxError(f"{path}: `{name}` takes over {MAX_ARRAY_BYTES // 10**6} MB; split the recording")
    if tag.unpack_from(body, 2 * tag.size)[0] & _CLASS_AND_COMPLEX not in _PLAIN_CLASSES:
        raise SongboxError(
            f"{path}: `{name}` must be a plain array of numbers or characters, not a cell array"
        )
    if any(code not in _PLAIN_TYPES for code, _ in _elements(tag, body)):
        raise ValueError(f"`{name}` is damaged")
    # Text without any bytes is filled with as many spaces as its dimensions say.
    [_, (_, dimensions)] = itertools.islice(_elements(tag, body), 2)
    sizes = struct.unpack_from(
        f"{_byte_order(data)}{min(len(dimensions) // 4, _MAX_DIMENSIONS)}I", dimensions
    )
    if math.prod(sizes) > MAX_VALUES:
        raise SongboxError(f"{path}: `{name}` has over {MAX_VALUES:,} values; split the recording")


@contextmanager
def _matlab_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except SongboxError:
        raise
    except Exception as error:  # scipy raises a dozen kinds of error for a damaged file
        raise SongboxError(
            f"{path}: cannot be read as a MATLAB file ({error}); load it in MATLAB and `save -v7` it"
        ) from error
