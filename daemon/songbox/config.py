"""The daemon's config file. Each key's description doubles as the fix in its error message."""

import difflib
import ipaddress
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
from songbox.times import DailySpan

MAX_BYTES = 1_000_000
MAX_BOXES = 1024
MAX_CHANNELS = 256

_PRINTABLE = r"^(?![\s\S]*[\x00-\x1f\x7f-\x9f])"
_PORT = r"(6553[0-5]|655[0-2]\d|65[0-4]\d\d|6[0-4]\d{3}|[1-5]\d{4}|[1-9]\d{0,3})"


def _text(description: str, pattern: str = "", max_length: int = 4096) -> Meta:
    return Meta(min_length=1, max_length=max_length, pattern=_PRINTABLE + pattern, description=description)


Lights = Annotated[str, _text('the hours of light in quotes, such as "07:00-21:00"')]
Hours = Annotated[float, Meta(gt=0, le=10_000, description="a number of hours above 0")]
KeyFile = Annotated[str, _text("the path of a key file from `songbox keys`, in single quotes")]


class Box(Struct, forbid_unknown_fields=True, frozen=True):
    """One sound box."""

    name: Annotated[str, _text('a name in quotes, of up to 64 characters and no "/"', r"[^/]*$", 64)]
    bird: Annotated[str, _text("the bird's name in quotes, of up to 64 characters", max_length=64)]
    model: Annotated[str, _text("the path of a model from `songbox train`, in single quotes")] | None = None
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
    baseline: (
        Annotated[str, _text("the path of the output of `songbox grammar --json`, in single quotes")] | None
    ) = None
    lights: Lights | None = None
    quiet_hours: Hours | None = None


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
    state_dir: Annotated[
        str, _text("the path of a folder for the database and the song, in single quotes")
    ] = "state"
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
    lights: Lights | None = None
    quiet_hours: Hours | None = None
    keep_song_days: Annotated[int, Meta(ge=1, le=36_500, description="a number of days, from 1")] | None = (
        None
    )
    secret_key: KeyFile | None = None
    allowed_keys: Annotated[
        tuple[str, ...], Meta(description="a list of the paths of subscribers' .key files")
    ] = ()
    replay_port: Annotated[int, Meta(ge=1, le=65535, description="a port's number")] | None = None
    public_http: Annotated[bool, Meta(description="true to let other computers read `http`, or false")] = (
        False
    )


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

    if problem := _exposure(config) or _bad_lights(config.lights):
        raise SongboxError(f"{path}: {problem}")
    for index, box in enumerate(config.box):
        if problem := _conflict(box, config.box[:index]) or _bad_lights(box.lights):
            raise SongboxError(f"{path}: [[box]] {index + 1} ({box.name}): {problem}")
    boxes = [
        replace(
            box,
            model=box.model and resolve(box.model),
            baseline=box.baseline and resolve(box.baseline),
            file=box.file and resolve(box.file),
            lights=box.lights or config.lights,
            quiet_hours=box.quiet_hours or config.quiet_hours,
        )
        for box in config.box
    ]
    return replace(
        config,
        box=boxes,
        state_dir=resolve(config.state_dir),
        secret_key=config.secret_key and resolve(config.secret_key),
        allowed_keys=tuple(map(resolve, config.allowed_keys)),
    )


def _exposure(config: Config) -> str | None:
    if bool(config.secret_key) != bool(config.allowed_keys):
        return "`secret_key` and `allowed_keys` go together; give both, from `songbox keys`"
    if not (config.secret_key or _is_local(config.publish)):
        return (
            f"`publish` is {config.publish}, which other computers can reach; "
            "give `secret_key` and `allowed_keys` from `songbox keys`, or use 127.0.0.1"
        )
    if not (config.public_http or _is_local(config.http)):
        return (
            f"`http` is {config.http}, which other computers can read with no password; "
            "set `public_http = true` if you mean that, or use 127.0.0.1"
        )
    return None


def _is_local(address: str) -> bool:
    host = address.removeprefix("tcp://").rpartition(":")[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "lo") or address.startswith("ipc://")


def _bad_lights(text: str | None) -> str | None:
    try:
        if text:
            DailySpan.parse(text)
    except SongboxError as error:
        return f"`lights`: {error}"
    return None


def _conflict(box: Box, earlier: list[Box]) -> str | None:
    if (box.device is None) == (box.file is None):
        return "give either `device` with `channel`, or `file`"
    if box.device and box.channel is None:
        return "`channel` is missing; give the input's number, from 1"
    if box.device and re.search(r"^\s*\d+\s*$|hw:\d", box.device, re.IGNORECASE):
        return "`device` has a number, and card numbers change at reboot; give a name from `songbox devices`"
    if box.device and box.loop:
        return "`loop` is only for a `file`; remove it"
    if box.baseline and not box.model:
        return "`baseline` needs a `model` to label the song; add one, or remove it"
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
    key = re.sub(r"\[\d+\]|`", "", location).rpartition(".")[2]
    if key not in keys:
        place, table, key = "", Config, "box"
    quotes = ", without quotes" if re.match(r"Expected `(int|float|bool).*got `str`", cause) else ""
    return f"{place}`{key}` is not valid; give {_description(table, key)}{quotes}"


def _description(table: type[Struct], key: str) -> str:
    schema = msgspec.json.schema(get_type_hints(table, include_extras=True)[key])
    return str(next(part["description"] for part in schema.get("anyOf", [schema]) if "description" in part))
