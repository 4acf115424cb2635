"""Work out from the command line which targets to rehearse, with which model, on which recordings."""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path

import msgspec

from songbox.config import Box, Target, load_config, parse_target
from songbox.errors import SongboxError
from songbox.feedback.targets import load_target
from songbox.model import Model, load_model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.rehearsal.run import Rehearsal
from songbox.store.models import read_series
from songbox.store.song.names import safe_name
from songbox.support.times import parse_time

TRIED_PATTERN = "--pattern"
"""The name of the target that `--pattern` makes."""


def plan_rehearsals(
    source: Path,
    paths: Sequence[Path],
    box_name: str | None,
    target_name: str | None,
    day: str | None,
    keys: Mapping[str, object],
    bad_inputs: BadInputHandler,
) -> list[Rehearsal]:
    """`source` is a config or a model. `keys` are keys of a target, and replace those in the config."""
    is_new_target = "pattern" in keys and not target_name
    # A threshold that is tried replaces the configured one, on whichever side that is.
    thresholds = dict.fromkeys(("pitch_above_hz", "pitch_below_hz"))
    changes = {**thresholds, **keys} if thresholds.keys() & keys.keys() else keys

    def chosen(box: Box) -> list[Target]:
        return [target for target in box.target if target_name in (None, target.name)]

    def plan(box: Box | None, model: Model) -> Rehearsal:
        tables = msgspec.to_builtins(chosen(box)) if box and not is_new_target else [{"name": TRIED_PATTERN}]
        targets = []
        for target in [parse_target({**table, **changes}) for table in tables]:
            try:
                targets.append(load_target(target, model))
            except SongboxError as error:
                where = f"{source}: box {box.name}" if box else source
                raise SongboxError(f"{where}: target {target.name}: {error}") from error
        return Rehearsal(box.name if box else None, model, targets, paths)

    if paths and day:
        raise SongboxError("--day chooses among the saved song; leave out either it or the recordings")
    if source.suffix.lower() != ".toml":
        model = load_model(source)
        if not (paths and is_new_target) or box_name:
            raise SongboxError(
                f"{source}: with a model, give recordings and --pattern, but no --box or --target"
            )
        return [plan(None, model)]

    config = load_config(source)
    boxes = [b for b in config.box if box_name in (None, b.name) and b.model and (is_new_target or chosen(b))]
    if not boxes:
        known = "; ".join(f"{b.name}: {', '.join(t.name for t in b.target) or 'none'}" for b in config.box)
        raise SongboxError(
            f"{source}: no box with a model has such a target ({known}); add a [[box.target]] or --pattern"
        )
    if len(boxes) > 1 and (paths or keys):
        raise SongboxError(f"{source}: choose with --box from {', '.join(box.name for box in boxes)}")
    rehearsals, saved_on = [], date.fromtimestamp(parse_time(day or "yesterday"))
    for box in boxes:
        with bad_inputs.catch():
            rehearsal = plan(box, load_model(box.model or ""))
            rehearsal.paths = paths or [_saved_song(config.state_dir, box, saved_on)]
            rehearsal.series = read_series(Path(config.state_dir), rehearsal.model.hash)
            rehearsals.append(rehearsal)
    return rehearsals


def _saved_song(state_dir: str, box: Box, day: date) -> Path:
    folder = Path(state_dir, "song", safe_name(box.bird))
    if not (folder / str(day)).is_dir():
        days = sorted(each.name for each in folder.glob("????-??-??"))
        fix = f"choose another with --day, such as {days[-1]}" if days else "give a folder of recordings"
        raise SongboxError(f"{folder}: box {box.name} has no saved song of {day}; {fix}")
    return folder / str(day)
