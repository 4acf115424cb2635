"""What `songbox check` tries, and `songbox run` before it starts."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from songbox.capture.devices import Device, NoSuchDeviceError, find_device, list_devices
from songbox.config import Box, Config
from songbox.errors import SongboxError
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
    absent_cards: dict[str, str]  # a message, by `device`
    advice: list[str]
    baselines: dict[str, Baseline]  # by box, where the config names one


def prepare(config: Config) -> Prepared:
    """Load everything that the config names, or say which key is at fault.

    A bad model or an absent card is only noted, as it must not cost any box its recording.
    """
    load_keys(config)
    with ThreadPoolExecutor(1) as background:
        # Listing cards and importing the recogniser are both slow, so they overlap.
        devices = background.submit(list_devices if any(box.device for box in config.box) else list)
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
        try:
            absent_cards = _find_cards(config.box, devices.result())
        except NoSuchDeviceError as error:
            absent_cards = {box.device: str(error) for box in config.box if box.device}

    advice = [f"other computers can read {config.http} with no password"] if config.public_http else []
    if models and recogniser.provider == "cpu" and (unused_gpu := unused_gpu_advice()):
        advice.append(unused_gpu)
    identifier = Identifier({box.bird: models[box.name] for box in config.box if box.name in models})
    baselines = _load_baselines(config.box, models)
    return Prepared(models, recogniser, identifier, bad_models, absent_cards, advice, baselines)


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


def _find_cards(boxes: list[Box], devices: list[Device]) -> dict[str, str]:
    absent: dict[str, str] = {}
    names: dict[Device, str] = {}
    cards = list({box.device for box in boxes if box.device})
    for box in boxes:
        if box.device and box.channel:
            with _blame(box):
                try:
                    device = find_device(box.device, box.channel, devices, cards)
                except NoSuchDeviceError as error:
                    absent.setdefault(box.device, f"box {box.name}: {error}")
                    continue
                if (name := names.setdefault(device, box.device)) != box.device:
                    raise SongboxError(f"`device` {box.device!r} is the same card as {name!r}; use one name")
    return absent


@contextmanager
def _blame(box: Box, key: str = "") -> Iterator[None]:
    try:
        yield
    except (SongboxError, OSError) as error:
        raise SongboxError(f"box {box.name}: {key}{error}") from error
