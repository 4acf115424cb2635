"""JSON Schemas, generated from the types. `make schemas` writes them to schemas/."""

import sys
from pathlib import Path

import msgspec

from songbox.config import Config
from songbox.events import EVENT_TYPES
from songbox.model import Manifest


def write_schemas(folder: Path) -> None:
    types = {event.type_name(): event for event in EVENT_TYPES} | {"config": Config, "manifest": Manifest}
    for name, struct in types.items():
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(struct)}
        (folder / f"{name}.json").write_bytes(msgspec.json.format(msgspec.json.encode(schema)) + b"\n")


if __name__ == "__main__":
    write_schemas(Path(sys.argv[1]))
