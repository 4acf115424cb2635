"""What `songbox check` tries, and `songbox run` before it starts."""

import functools
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from songbox.capture.devices import Device, NoSuchDeviceError, Side, find_device, key_prefix, list_devices
from songbox.config import Box, Config
from songbox.errors import SongboxError
from songbox.feedback.aims import Aim, make_aim
from songbox.grammar.baseline import Baseline, read_baseline
from songbox.outputs.sockets import load_keys

if TYPE_CHECKING:
    from songbox.identity import Identifier
    from songbox.model import Model
    from songbox.recogniser import Recogniser


class Prepared(NamedTuple):
    models: dict[str, "Model"]  # by box, in the recogniser's order
    recogniser: "Recogniser"
    identifier: "Identifier"
    bad_models: dict[str, str]  # a message, by box
    absent_cards: dict[tuple[Side, str], str]  # a message, by the config's name for the card
    advice: list[str]
    baselines: dict[str, Baseline]  # by box, where the config names one
    aims: dict[str, list[Aim]]  # by box, where it has targets


def prepare(config: Config) -> Prepared:
    """Load everything that the config names, or say which key is at fault.

    A bad model or an absent card is only noted, as it must not cost any box its recording.
    """
    load_keys(config)
    with ThreadPoolExecutor(1) as background:
        # Listing cards and importing the recogniser are both slow, so they overlap.
        listings: dict[Side, Future[list[Device]]] = {}
        if any(sockets_of(box, "input") for box in config.box):
            listings["input"] = background.submit(list_devices)
        if any(sockets_of(box, "output") for box in config.box):
            listings["output"] = background.submit(list_devices, "output")
        from songbox.identity import Identifier
        from songbox.providers import unused_gpu_advice
        from songbox.recogniser import Recogniser

        models, bad_models = _load_models(config.box, try_each=False)
        for box in config.box:
            if box.file:
                with _blame(box, "`file`: "):
                    _try_file(Path(box.file), box.channel)
        try:
            recogniser = Recogniser(list(models.values()), config.provider, config.step_ms)
        except SongboxError:  # perhaps one network reads well but does not run
            models, bad_models = _load_models(config.box, try_each=True)
            recogniser = Recogniser(list(models.values()), config.provider, config.step_ms)
        absent_cards: dict[tuple[Side, str], str] = {}
        for side, listing in listings.items():
            try:
                absent_cards |= _find_cards(config.box, listing.result(), side)
            except NoSuchDeviceError as error:
                absent_cards |= {
                    (side, name): str(error) for box in config.box for name, _ in sockets_of(box, side)
                }

    advice = [f"other computers can read {config.http} with no password"] if config.public_http else []
    if models and recogniser.provider == "cpu" and (unused_gpu := unused_gpu_advice()):
        advice.append(unused_gpu)
    identifier = Identifier({box.bird: models[box.name] for box in config.box if box.name in models})
    baselines = _load_baselines(config.box, models)
    aims = {
        box.name: _load_aims(box, models[box.name]) for box in config.box if box.target and box.name in models
    }
    return Prepared(models, recogniser, identifier, bad_models, absent_cards, advice, baselines, aims)


def sockets_of(box: Box, side: Side) -> list[tuple[str, int]]:
    """The cards and channels that a box records from, or plays on."""
    outputs = [(target.output_device, target.output_channel) for target in box.target]
    pairs = [(box.device, box.channel)] if side == "input" else outputs
    return [(name, channel) for name, channel in pairs if name and channel]


def _load_aims(box: Box, model: "Model") -> list[Aim]:
    aims = []
    for target in box.target:
        with _blame(box, f"target {target.name}: "):
            aims.append(make_aim(target, model))
    return aims


def _load_models(boxes: list[Box], try_each: bool) -> tuple[dict[str, "Model"], dict[str, str]]:
    from songbox.model import load_model
    from songbox.recogniser import Recogniser

    load_once = functools.cache(load_model)
    models, faults = {}, {}
    for box in boxes:
        if box.model:
            try:
                model = load_once(Path(box.model))
                if try_each:
                    Recogniser([model], "cpu")
                models[box.name] = model
            except SongboxError as error:
                faults[box.name] = str(error)
    return models, faults


def _load_baselines(boxes: list[Box], models: dict[str, "Model"]) -> dict[str, Baseline]:
    baselines: dict[str, Baseline] = {}
    birds: dict[str, str] = {}
    for box in boxes:
        if box.baseline and box.name in models:
            with _blame(box, "`baseline`: "):
                baselines[box.name] = baseline = read_baseline(Path(box.baseline))
                if foreign := sorted(set(baseline.tree.labels) - set(models[box.name].manifest.classes)):
                    raise SongboxError(
                        f"{box.baseline}: has labels that the box's model lacks, such as {foreign[0]!r}; "
                        "make it from song that this model labelled"
                    )
                if (bird := birds.setdefault(baseline.id, box.bird)) != box.bird:
                    raise SongboxError(f"{box.baseline}: is the baseline of {bird}; give each bird its own")
    return baselines


def _try_file(path: Path, channel: int | None) -> None:
    from songbox.recordings.audio import read_blocks

    if not any(len(block) for block in read_blocks(path, block_samples=1024, channel=channel)):
        raise SongboxError(f"{path} holds no audio; choose another recording")


def _find_cards(boxes: list[Box], devices: list[Device], side: Side) -> dict[tuple[Side, str], str]:
    uses = [(box, name, channel) for box in boxes for name, channel in sockets_of(box, side)]
    absent: dict[tuple[Side, str], str] = {}
    names: dict[Device, str] = {}
    cards = list({name for _, name, _ in uses})
    for box, name, channel in uses:
        with _blame(box):
            try:
                device = find_device(name, channel, devices, cards, side)
            except NoSuchDeviceError as error:
                absent.setdefault((side, name), f"box {box.name}: {error}")
                continue
            if (first := names.setdefault(device, name)) != name:
                raise SongboxError(
                    f"`{key_prefix(side)}device` {name!r} is the same card as {first!r}; use one name"
                )
    return absent


@contextmanager
def _blame(box: Box, key: str = "") -> Iterator[None]:
    try:
        yield
    except (SongboxError, OSError) as error:
        raise SongboxError(f"box {box.name}: {key}{error}") from error
