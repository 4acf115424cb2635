"""Works out from the command line which targets to rehearse, with which model, on which recordings."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

import msgspec

from songbox.config import Box, Config, Target, load_config, target_of
from songbox.errors import SongboxError
from songbox.feedback.targets import LoadedTarget, load_target
from songbox.model import Model, load_model
from songbox.store.song.names import safe_name
from songbox.support.times import parse_time


class Rehearsal(NamedTuple):
    box: str | None
    model: Model
    aims: list[LoadedTarget]
    paths: Sequence[Path]


class RehearsalOptions(NamedTuple):
    """`keys` are a target's, and replace those in the config."""

    paths: Sequence[Path]
    box: str | None
    target: str | None
    day: str | None
    keys: Mapping[str, object]


def choose(source: Path, choice: RehearsalOptions, report: Callable[[SongboxError], None]) -> list[Rehearsal]:
    """`source` is a config or a model. A box that cannot be rehearsed is given to `report`, and left out."""
    if choice.paths and choice.day:
        raise SongboxError(
            "--day chooses among the daemon's saved song; leave out either it or the recordings"
        )
    if source.suffix.lower() != ".toml":
        model = load_model(source)
        if not (choice.paths and "pattern" in choice.keys) or choice.box or choice.target:
            raise SongboxError(
                f"{source}: with a model, give recordings and --pattern, and no --box or --target"
            )
        return [_cast(source, None, model, _targets((), choice), choice.paths)]

    config = load_config(source)
    boxes = [box for box in config.box if choice.box in (None, box.name) and _takes_part(box, choice)]
    if not boxes:
        known = "; ".join(
            f"{box.name}: {', '.join(t.name for t in box.target) or 'none'}" for box in config.box
        )
        raise SongboxError(
            f"{source}: no box with a model has such a target ({known}); "
            "add a [[box.target]], or give --pattern"
        )
    if len(boxes) > 1 and (choice.paths or choice.keys):
        raise SongboxError(f"{source}: choose with --box from {', '.join(box.name for box in boxes)}")
    day = date.fromtimestamp(parse_time(choice.day or "yesterday"))
    casts = []
    for box in boxes:
        try:
            model, targets = load_model(box.model or ""), _targets(box.target, choice)
            casts.append(_cast(source, box.name, model, targets, choice.paths or [_saved(config, box, day)]))
        except SongboxError as error:
            report(error)
    return casts


def _takes_part(box: Box, choice: RehearsalOptions) -> bool:
    has_target = any(choice.target in (None, target.name) for target in box.target)
    return bool(box.model) and (has_target or ("pattern" in choice.keys and not choice.target))


def _targets(configured: Sequence[Target], choice: RehearsalOptions) -> list[Target]:
    if "pattern" in choice.keys and not choice.target:
        return [target_of({"name": "--pattern", **choice.keys})]
    # A threshold that is tried takes the place of the configured one, on whichever side that is.
    sides = dict.fromkeys(("pitch_above_hz", "pitch_below_hz"))
    cleared = sides if sides.keys() & choice.keys.keys() else {}
    chosen = [target for target in configured if choice.target in (None, target.name)]
    return [target_of({**msgspec.to_builtins(target), **cleared, **choice.keys}) for target in chosen]


def _cast(
    source: Path, box: str | None, model: Model, targets: Sequence[Target], paths: Sequence[Path]
) -> Rehearsal:
    aims = []
    for target in targets:
        try:
            aims.append(load_target(target, model))
        except SongboxError as error:
            raise SongboxError(
                f"{source}: {f'box {box}: ' if box else ''}target {target.name}: {error}"
            ) from error
    return Rehearsal(box, model, aims, paths)


def _saved(config: Config, box: Box, day: date) -> Path:
    folder = Path(config.state_dir, "song", safe_name(box.bird))
    if not (folder / str(day)).is_dir():
        days = sorted(each.name for each in folder.glob("????-??-??"))
        fix = f"choose another with --day, such as {days[-1]}" if days else "give a folder of recordings"
        raise SongboxError(f"{folder}: box {box.name} has no saved song of {day}; {fix}")
    return folder / str(day)
