"""The daemon's config file. Each key's description doubles as the fix in its error message."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, get_type_hints

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from songbox.errors import SongboxError
from songbox.events import DEFAULT_ENDPOINT
from songbox.providers import Provider

MAX_BYTES = 1_000_000
MAX_BOXES = 1024
MAX_CHANNELS = 1024

_PRINTABLE = r"^(?![\s\S]*[\x00-\x1f\x7f-\x9f])"
_PORT = r"(6553[0-5]|655[0-2]\d|65[0-4]\d\d|6[0-4]\d{3}|[1-5]\d{4}|[1-9]\d{0,3})"


def _text(description: str, pattern: str = "", max_length: int = 4096) -> Meta:
    return Meta(min_length=1, max_length=max_length, pattern=_PRINTABLE + pattern, description=description)


class Box(Struct, forbid_unknown_fields=True, frozen=True):
    """One sound box."""

    name: Annotated[str, _text('a name in quotes, of up to 64 characters and no "/"', r"[^/]*$", 64)]
    bird: Annotated[str, _text("the bird's name in quotes, of up to 64 characters", max_length=64)]
    model: Annotated[str, _text("the path of a model from `songbox train`, in single quotes")]
    device: (
        Annotated[str, _text("a card's name from `songbox devices` in quotes, never its number")] | None
    ) = None
    channel: Annotated[int, Meta(ge=1, le=MAX_CHANNELS, description="the input's number, from 1")] | None = (
        None
    )
    file: Annotated[str, _text("the path of a recording to play in real time, in single quotes")] | None = (
        None
    )
    loop: Annotated[bool, Meta(description="true to repeat the file, or false")] = False


class Config(Struct, forbid_unknown_fields=True, frozen=True):
    """The config of `songbox run`."""

    box: Annotated[
        list[Box],
        Meta(
            min_length=1,
            max_length=MAX_BOXES,
            description=f"a [[box]] table for each of 1 to {MAX_BOXES} boxes",
        ),
    ]
    state_dir: Annotated[str, _text("the path of a folder for the database, in single quotes")] = "state"
    publish: Annotated[
        str, _text(f'a ZeroMQ endpoint such as "{DEFAULT_ENDPOINT}"', rf"(tcp://[\w.*-]+:{_PORT}|ipc://.+)$")
    ] = DEFAULT_ENDPOINT
    http: Annotated[str, _text('an address and port such as "127.0.0.1:9556"', rf"[\w.-]+:{_PORT}$")] = (
        "127.0.0.1:9556"
    )
    provider: Annotated[Provider, Meta(description='"auto", "cuda" or "cpu"')] = "auto"
    step_ms: Annotated[
        int, Meta(ge=2, le=128, multiple_of=2, description="an even number of milliseconds from 2 to 128")
    ] = 16


def load_config(path: Path) -> Config:
    """Read and check a config. Relative paths in it count from its folder."""
    if not path.is_file():
        raise SongboxError(f"{path}: no such config file; `songbox init` writes one")
    if path.stat().st_size > MAX_BYTES:
        raise SongboxError(
            f"{path}: is over {MAX_BYTES} bytes, too large for a config; is it the right file?"
        )
    try:
        config = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), Config)
    except UnicodeDecodeError as error:
        raise SongboxError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SongboxError(
            f"{path}: is not valid TOML: {error}; "
            "put text in straight quotes, and Windows paths in single ones"
        ) from error
    except msgspec.ValidationError as error:
        raise SongboxError(f"{path}: {_explain(str(error))}") from error

    def resolve(name: str) -> str:
        return str(path.absolute().parent / os.path.expanduser(name))  # noqa: PTH111 (Path's can raise)

    for index, box in enumerate(config.box):
        if problem := _conflict(box, config.box[:index]):
            raise SongboxError(f"{path}: [[box]] {index + 1} ({box.name}): {problem}")
    boxes = [
        replace(box, model=resolve(box.model), file=box.file and resolve(box.file)) for box in config.box
    ]
    return replace(config, state_dir=resolve(config.state_dir), box=boxes)


def _conflict(box: Box, earlier: list[Box]) -> str | None:
    if (box.device is None) == (box.file is None):
        return "give either `device` with `channel`, or `file`"
    if box.device and box.channel is None:
        return "`channel` is missing; give the input's number, from 1"
    if box.device and box.device.strip().isdecimal():
        return "`device` is a number, and card numbers change at reboot; give a name from `songbox devices`"
    if box.device and box.loop:
        return "`loop` is only for a `file`; remove it"
    for other in earlier:
        if other.name == box.name:
            return "an earlier box has the same `name`; give each its own"
        if box.device and (other.device, other.channel) == (box.device, box.channel):
            return f"{other.name} already has this `device` and `channel`; give each box its own input"
    return None


def _explain(message: str) -> str:
    """Turn msgspec's message into the key, the cause and the fix."""
    cause, _, location = message.partition(" - at `$")
    index = re.match(r"\.box\[(\d+)\]", location)
    place, table = (f"[[box]] {int(index[1]) + 1}: ", Box) if index else ("", Config)
    keys = table.__struct_fields__

    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        if table is Box and unknown[1] in Config.__struct_fields__:
            return f"{place}`{unknown[1]}` is not a key of a box; move it above the first [[box]]"
        close = difflib.get_close_matches(unknown[1].lower(), keys, n=1)
        fix = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(keys)}"
        return f"{place}unknown key {unknown[1]!r}; {fix}"
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", cause):
        return f"{place}`{missing[1]}` is missing; give {_description(table, missing[1])}"
    key = location.rstrip("`").rpartition(".")[2]
    if key not in keys:
        place, table, key = "", Config, "box"
    quotes = ", without quotes" if re.match(r"Expected `(int|bool).*got `str`", cause) else ""
    return f"{place}`{key}` is not valid; give {_description(table, key)}{quotes}"


def _description(table: type[Struct], key: str) -> str:
    schema = msgspec.json.schema(get_type_hints(table, include_extras=True)[key])
    return str(next(part["description"] for part in schema.get("anyOf", [schema]) if "description" in part))
