"""What `songbox check` tries, and `songbox run` before it starts."""

import functools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar, get_args

from songbox.acoustics.series import TRUSTED_RENDITIONS
from songbox.capture.devices import (
    Device,
    NoSuchDeviceError,
    Side,
    enable_asio_for,
    find_device,
    key_prefix,
    list_devices,
)
from songbox.capture.inputs import check_channels, file_of
from songbox.capture.priority import has_real_time_priority
from songbox.config import Box, Config
from songbox.errors import SongboxError
from songbox.feedback.playlists import LoadedPlaylist, load_playlist, scan_stimulus
from songbox.feedback.targets import LoadedTarget, load_target, starting_threshold
from songbox.grammar.baseline import Baseline, read_baseline
from songbox.live.sockets import load_keys
from songbox.store.models import read_series

if TYPE_CHECKING:
    from songbox.live.alerts.identifier import BirdIdentifier
    from songbox.model import Model
    from songbox.recogniser import Recogniser

Loaded = TypeVar("Loaded")


class Prepared(NamedTuple):
    models: dict[str, "Model"]  # by box
    recogniser: "Recogniser"  # of the boxes without targets, in the order of `models`
    identifier: "BirdIdentifier"
    bad_models: dict[str, str]  # a message, by box
    absent_cards: dict[tuple[Side, str], str]  # a message, by the config's name for the card
    same_cards: dict[str, str]  # the `device` for each `output_device` that is the same card
    advice: list[str]
    baselines: dict[str, Baseline]  # by box, where the config names one
    bad_baselines: dict[str, str]  # a message, by box
    targets: dict[str, list[LoadedTarget]]  # by box, where it has targets
    playlists: dict[str, list[LoadedPlaylist]]  # by box, where it has playlists
    bad_playlists: dict[str, str]  # a message, by box


def prepare(config: Config) -> Prepared:
    """Load everything that the config names, or say which key is at fault.

    A bad model, baseline or stimulus, or an absent card, is only noted, as it must cost no box its recording.
    """
    load_keys(config)
    enable_asio_for(
        name for box in config.box for side in get_args(Side) for name, _ in channels_of(box, side)
    )
    with ThreadPoolExecutor(1) as background:
        # Listing cards and importing the recogniser are both slow, so they overlap.
        listings: dict[Side, Future[list[Device]]] = {}
        if any(channels_of(box, "input") for box in config.box):
            listings["input"] = background.submit(list_devices)
        if any(channels_of(box, "output") for box in config.box):
            listings["output"] = background.submit(list_devices, "output")
        from songbox.live.alerts.identifier import BirdIdentifier
        from songbox.model import load_model
        from songbox.support.providers import unused_gpu_advice

        models, bad_models = _load_models(config.box)
        held_hz: dict[str, int] = {}  # the top of the band that each box's sample rate can hold
        for box in config.box:
            if box.file:
                with _errors_of(box, "`file`: "):
                    held_hz[box.name] = _try_file(Path(box.file), box.channel)
                file_of(box)
        recogniser, failing = _open_recogniser(config, models)
        absent_cards: dict[tuple[Side, str], str] = {}
        found: dict[Side, dict[str, Device]] = {"input": {}, "output": {}}
        for side, listing in listings.items():
            try:
                found[side], absent = _find_cards(config.box, listing.result(), side)
                absent_cards |= absent
            except NoSuchDeviceError as error:
                absent_cards |= {
                    (side, name): str(error) for box in config.box for name, _ in channels_of(box, side)
                }

    for box in config.box:
        # A card that can do a usual rate has one as its default.
        if card := found["input"].get(box.device or ""):
            held_hz[box.name] = card.default_rate // 2
            check_channels(box, card.channels, repr(card.name))
    recording = {card.name: name for name, card in found["input"].items()}
    same_cards = {
        name: recording[card.name] for name, card in found["output"].items() if card.name in recording
    }
    advice = [f"other computers can read {config.http} with no password"] if config.public_http else []
    if models and recogniser.provider == "cpu" and (unused_gpu := unused_gpu_advice()):
        advice.append(unused_gpu)
    has_targets = any(box.target for box in config.box)
    if sys.platform == "linux" and listings and has_targets and not has_real_time_priority():
        advice.append(
            "this user has no real-time priority, so on a busy computer sounds will come later, and some "
            "may be late or interrupted; run the systemd service, or "
            "grant `rtprio` in /etc/security/limits.conf"
        )
    identifier = BirdIdentifier(
        {
            box.bird: functools.partial(load_model, box.model)
            for box in config.box
            if box.model and box.name in models
        }
    )
    baselines, bad_baselines = load_baselines(config.box, models)
    targets = {
        box.name: _load_targets(box, models[box.name])
        for box in config.box
        if box.target and box.name in models
    }
    advice += [*_rate_advice(models, held_hz), *_pitch_advice(config, models, targets)]
    playlists, bad_playlists = _load_playlists(config.box)
    advice += [*_playlist_advice(playlists), *_sync_advice(config.box, found)]
    return Prepared(
        models,
        recogniser,
        identifier,
        bad_models | failing,
        absent_cards,
        same_cards,
        advice,
        baselines,
        bad_baselines,
        targets,
        playlists,
        bad_playlists,
    )


def channels_of(box: Box, side: Side) -> list[tuple[str, int]]:
    """The cards and channels that a box records from, or plays on."""
    if side == "output":
        return box.outputs
    return [(box.device, box.channel)] if box.device and box.channel else []


def _load_targets(box: Box, model: "Model") -> list[LoadedTarget]:
    targets = []
    for target in box.target:
        with _errors_of(box, f"target {target.name}: "):
            targets.append(load_target(target, model))
    return targets


def _load_playlists(boxes: list[Box]) -> tuple[dict[str, list[LoadedPlaylist]], dict[str, str]]:
    scan_once = functools.cache(scan_stimulus)

    def load(box: Box) -> list[LoadedPlaylist]:
        return [load_playlist(playlist, box.bird, scan_once) for playlist in box.playlist]

    return _try_each({box.name: functools.partial(load, box) for box in boxes if box.playlist})


def _playlist_advice(playlists: dict[str, list[LoadedPlaylist]]) -> Iterator[str]:
    for name, loaded in ((name, each) for name, own in playlists.items() for each in own):
        for advice in loaded.advice(time.time()):
            yield f"box {name}: playlist {loaded.playlist.name}: {advice}"


def _sync_advice(boxes: list[Box], found: dict[Side, dict[str, Device]]) -> Iterator[str]:
    for box in boxes:
        recording = found["input"].get(box.device or "")
        for name in dict.fromkeys(box.synced_cards):
            if recording and (playing := found["output"].get(name)) and playing.name != recording.name:
                yield (
                    f"box {box.name}: {name!r} is not the card that records it, so the times of its sounds "
                    "may be off by milliseconds, and `songbox align` will leave them out; use one card"
                )


def _load_models(boxes: list[Box]) -> tuple[dict[str, "Model"], dict[str, str]]:
    from songbox.model import load_model

    load_once = functools.cache(load_model)
    return _try_each({box.name: functools.partial(load_once, Path(box.model)) for box in boxes if box.model})


def _open_recogniser(config: Config, models: dict[str, "Model"]) -> tuple["Recogniser", dict[str, str]]:
    """A network can read well and yet not run. Such models are taken out, and returned as faults."""
    from songbox.recogniser import Recogniser

    def try_alone(model: "Model") -> None:
        Recogniser([model], "cpu")

    def open_plain() -> Recogniser:
        return Recogniser(
            [models[name] for name in models if name not in with_targets], config.provider, config.step_ms
        )

    def remove_failing(names: Iterable[str]) -> dict[str, str]:
        _, faults = _try_each({name: functools.partial(try_alone, models[name]) for name in names})
        for name in faults:
            del models[name]
        return faults

    with_targets = {box.name for box in config.box if box.target and box.name in models}
    faults = remove_failing(with_targets)
    try:
        return open_plain(), faults
    except SongboxError:
        if not (more := remove_failing(models.keys() - with_targets)):
            raise
    return open_plain(), faults | more


def load_baselines(
    boxes: list[Box], models: dict[str, "Model"]
) -> tuple[dict[str, Baseline], dict[str, str]]:
    birds: dict[str, str] = {}

    def load(box: Box) -> Baseline:
        baseline = read_baseline(Path(box.baseline or ""), box.bird)
        if foreign := sorted(set(baseline.tree.labels) - set(models[box.name].manifest.classes)):
            raise SongboxError(
                f"{box.baseline}: has labels that the box's model lacks, such as {foreign[0]!r}; "
                "make it from song that this model labelled"
            )
        if (bird := birds.setdefault(baseline.id, box.bird)) != box.bird:
            raise SongboxError(f"{box.baseline}: is the baseline of {bird}; give each bird its own")
        return baseline

    return _try_each(
        {box.name: functools.partial(load, box) for box in boxes if box.baseline and box.name in models}
    )


def _try_each(tries: dict[str, Callable[[], Loaded]]) -> tuple[dict[str, Loaded], dict[str, str]]:
    """By box: what has loaded, and why the rest has not."""
    loaded, faults = {}, {}
    for name, load in tries.items():
        try:
            loaded[name] = load()
        except (SongboxError, OSError) as error:
            faults[name] = str(error)
    return loaded, faults


def _rate_advice(models: dict[str, "Model"], held_hz: dict[str, int]) -> Iterator[str]:
    for name, model in models.items():
        if held_hz.get(name, math.inf) < (needed_hz := model.manifest.features.high_hz):
            yield (
                f"box {name}: its input holds sound up to {held_hz[name]} Hz but the model listens up to "
                f"{needed_hz} Hz, so more labels may be wrong; raise the sample rate, or train at this one"
            )


def _pitch_advice(
    config: Config, models: dict[str, "Model"], targets: dict[str, list[LoadedTarget]]
) -> Iterator[str]:
    for name, own in targets.items():
        in_model = models[name].manifest.harmonic_series
        known = in_model or read_series(Path(config.state_dir), models[name].hash)
        for target, pattern, _ in own:
            low_hz, high_hz = target.pitch_range_hz
            lacking = sorted(set(pattern.labels) - known.keys())
            if (target.shift or starting_threshold(target)) and high_hz >= 2 * low_hz and lacking:
                until = "" if in_model else f" until {TRUSTED_RENDITIONS} renditions have been heard"
                yield (
                    f"box {name}: target {target.name}: the model has no harmonic series for "
                    f"{', '.join(lacking)}, so{until} a few may be measured an octave off; "
                    "train the model again, or narrow `pitch_range_hz` to less than an octave"
                )


def _try_file(path: Path, channel: int | None) -> int:
    """Returns the highest frequency that it can hold."""
    from songbox.recordings.audio import highest_hz, read_blocks

    if not any(len(block) for block in read_blocks(path, block_samples=1024, channel=channel)):
        raise SongboxError(f"{path} holds no audio; choose another recording")
    return highest_hz(path)


def _find_cards(
    boxes: list[Box], devices: list[Device], side: Side
) -> tuple[dict[str, Device], dict[tuple[Side, str], str]]:
    """The cards that are here, by the config's names for them, and a message for each card that is absent."""
    found: dict[str, Device] = {}
    uses = [(box, name, channel) for box in boxes for name, channel in channels_of(box, side)]
    absent: dict[tuple[Side, str], str] = {}
    names: dict[Device, str] = {}
    cards = list({name for _, name, _ in uses})
    for box, name, channel in uses:
        with _errors_of(box):
            try:
                found[name] = device = find_device(name, channel, devices, cards, side)
            except NoSuchDeviceError as error:
                absent.setdefault((side, name), f"box {box.name}: {error}")
                continue
            if (first := names.setdefault(device, name)) != name:
                raise SongboxError(
                    f"`{key_prefix(side)}device` {name!r} is the same card as {first!r}; use one name"
                )
    return found, absent


@contextmanager
def _errors_of(box: Box, key: str = "") -> Iterator[None]:
    try:
        yield
    except (SongboxError, OSError) as error:
        raise SongboxError(f"box {box.name}: {key}{error}") from error
