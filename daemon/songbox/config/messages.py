"""Turns msgspec's error about a config into a message with the key, the cause and the fix."""

import difflib
import re
from typing import get_type_hints

import msgspec
from msgspec import Struct

from songbox.config.tables import Box, Config, Playlist, Target

_NESTED_TABLES: dict[str, tuple[str, type[Struct]]] = {
    "box": ("[[box]]", Box),
    "target": ("[[box.target]]", Target),
    "playlist": ("[[box.playlist]]", Playlist),
}


def explain(message: str, table: type[Struct]) -> str:
    cause, _, location = message.partition(" - at `$")
    steps = re.findall(r"\.(\w+)(?:\[(\d+)\])?", location)
    is_about_keys = cause.startswith("Object ")
    place, key = "", "box"
    for depth, (key, index) in enumerate(steps, 1):
        if key in _NESTED_TABLES and index and (is_about_keys or depth < len(steps)):
            heading, table = _NESTED_TABLES[key]
            place += f"{heading} {int(index) + 1}: "

    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        return place + _explain_unknown_key(unknown[1], table)
    if missing := re.fullmatch(r"Object missing required field `(\w+)`", cause):
        return f"{place}`{missing[1]}` is missing; give {_description(table, missing[1])}"
    quotes = ", without quotes" if re.match(r"Expected `(int|float|bool).*got `str`", cause) else ""
    return f"{place}`{key}` is not valid; give {_description(table, key)}{quotes}"


def _explain_unknown_key(key: str, table: type[Struct]) -> str:
    if table in (Target, Playlist) and key in Box.__struct_fields__ and (table, key) != (Playlist, "file"):
        kind = table.__name__.lower()
        return f"`{key}` is not a key of a {kind}; move it above its box's first [[box.{kind}]]"
    if table is not Config and key in Config.__struct_fields__:
        return f"`{key}` is not a key of a box; move it above the first [[box]]"
    if table is not Target and key in ("target", "targets", "pattern"):
        return f"unknown key {key!r}; give each target a [[box.target]] table below its box"
    if key in ("playlist", "playlists"):
        return f"unknown key {key!r}; give each playlist a [[box.playlist]] table below its box"
    close = difflib.get_close_matches(key.lower(), table.__struct_fields__, n=1)
    fix = (
        f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(table.__struct_fields__)}"
    )
    return f"unknown key {key!r}; {fix}"


def _description(table: type[Struct], key: str) -> str:
    schema = msgspec.json.schema(get_type_hints(table, include_extras=True)[key])
    return str(next(part["description"] for part in schema.get("anyOf", [schema]) if "description" in part))
