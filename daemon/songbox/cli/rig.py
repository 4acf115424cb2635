"""`songbox devices`, `init`, `keys` and `check`: setting up a rig."""

import os
import sys
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Annotated

from typer import Abort, Argument, Option, confirm

from songbox.cli.options import DEFAULT_CONFIG, ChannelOption, ConfigArgument
from songbox.cli.terminal import echo
from songbox.errors import SongboxError


def devices(
    asio: Annotated[bool, Option("--asio", help="On Windows, also start and list the ASIO drivers.")] = False,
) -> None:
    """List the sound cards that can record, and those that can play."""
    from songbox.capture.devices import enable_asio, list_devices
    from songbox.config.host_apis import DEFAULT_HOST_API, HOST_APIS

    if asio:
        enable_asio()
    listed: set[str] = set()
    for side in ("input", "output"):
        found = list_devices(side)
        listed.update(device.host_api for device in found)
        for device in found:
            echo(f"{device.name!r}: {device.channels} {side}s, {device.default_rate} Hz by default")
        if not found:
            verb = "record" if side == "input" else "play"
            echo(f"No free sound card can {verb}. A card that another program is using is not listed.")
    if len(choices := [f'"{name}"' for name in HOST_APIS if name in listed]) > 1:
        default = f' The default is "{DEFAULT_HOST_API}".' if DEFAULT_HOST_API in listed else ""
        echo("", f"Each name ends with a host API. `host_api` can be {' or '.join(choices)}.{default}")
    if asio and "ASIO" not in listed:
        echo("No ASIO card was found. ASIO needs Windows, the card's driver, and sounddevice from pip.")
    elif sys.platform == "win32" and not asio:
        echo("`songbox devices --asio` also lists the ASIO drivers.")


def init(config: ConfigArgument = DEFAULT_CONFIG) -> None:
    """Write a commented config to start from."""
    from importlib import resources

    try:
        with config.open("xb") as file:
            file.write(resources.files("songbox.config").joinpath("example.toml").read_bytes())
    except FileExistsError:
        raise SongboxError(f"{config} already exists and was left alone; give another file name") from None
    echo(f"Wrote {config}. Fill in your boxes, then try it with `songbox check`.")


def keys(name: Annotated[Path, Argument(metavar="NAME", help="The files' name, such as rig1.")]) -> None:
    """Make a pair of keys. A daemon that serves other computers needs one, as does each subscriber."""
    from songbox.support.keys import write_keys

    public, secret = write_keys(name)
    echo(f"Wrote {public}, to hand out, and {secret}, to keep to yourself.")


def check(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="[CONFIG | DIR...]", help=f"The config ({DEFAULT_CONFIG}), or labelled recordings."),
    ] = None,
    channel: ChannelOption = None,
    loopback: Annotated[
        bool, Option("--loopback", help="Play noise into a cable, and measure delay, dropouts and leakage.")
    ] = False,
    output_channel: Annotated[
        int | None,
        Option(
            min=1, max=256, metavar="N", help="The output with the cable, unless the targets use only one."
        ),
    ] = None,
    output_device: Annotated[
        str | None, Option(metavar="NAME", help="That output's card, if the config has several.")
    ] = None,
    yes: Annotated[bool, Option("--yes", help="With --loopback, play without asking first.")] = False,
) -> None:
    """Try a config, or summarise labelled recordings. Problems are listed, and nothing is recorded."""
    from songbox.recordings.audio import AUDIO_SUFFIXES

    paths = paths or [DEFAULT_CONFIG]
    are_recordings = len(paths) > 1 or paths[0].is_dir() or paths[0].suffix.lower() in AUDIO_SUFFIXES
    if not loopback and (output_channel or output_device or yes):
        raise SongboxError("--output-channel, --output-device and --yes are only for --loopback")
    if loopback and (are_recordings or channel):
        raise SongboxError("--loopback takes one config, and finds the input with the cable by itself")
    if loopback:
        _check_loopback(paths[0], output_device, output_channel, yes)
    elif are_recordings:
        from songbox.cli.dataset import check_folders

        check_folders(paths, channel)
    elif not paths[0].exists() and paths[0].suffix != ".toml":
        raise SongboxError(f"{paths[0]}: no such file or folder")
    elif channel:
        raise SongboxError("--channel is for recordings; a config gives each box its `channel`")
    else:
        _check_config(paths[0])


def _check_config(config: Path) -> None:
    from songbox.config import load_config
    from songbox.config.schedule import Schedule
    from songbox.live.preflight import prepare
    from songbox.store.disk import describe_disk_use

    loaded = load_config(config)
    state_dir = Path(loaded.state_dir)
    nearest = next(folder for folder in (state_dir, *state_dir.parents) if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise SongboxError(f"{config}: `state_dir`: {nearest} is not a folder that you can write to")
    prepared = prepare(loaded)
    errors = [f"box {name}: `model`: {error}" for name, error in prepared.bad_models.items()]
    errors += [f"box {name}: `baseline`: {error}" for name, error in prepared.bad_baselines.items()]
    errors += [f"box {name}: {error}" for name, error in prepared.bad_playlists.items()]
    if errors:
        raise SongboxError("\n".join(errors))
    for box in loaded.box:
        model = prepared.models.get(box.name)
        labels = f"{len(model.manifest.labels)} classes" if model else "no model, so only recorded"
        echo(f"{box.name}: {box.bird}, {labels}, from {box.file or f'{box.device}, channel {box.channel}'}")
        for each in prepared.targets.get(box.name, []):
            echo(f"  target {each.target.name}: {each.describe()}")
            if schedule := Schedule.of(each.target).describe(time.time()):
                echo(f"    {schedule}")
        for listed in prepared.playlists.get(box.name, []):
            echo(f"  playlist {listed.playlist.name}: {listed.describe()}")
        if box.sync_output:
            echo("  sync pulses: sent on {}, channel {}".format(*box.sync_output))
        if box.sync_input_channel:
            echo(f"  sync pulses: recorded from channel {box.sync_input_channel}")
    echo(*describe_disk_use(loaded, date.today()))
    echo(f"provider: {prepared.recogniser.provider}", *prepared.advice)
    if prepared.absent_cards:
        raise SongboxError("\n".join(dict.fromkeys(prepared.absent_cards.values())))
    echo(f"{config} is ready to run.")


def _check_loopback(config: Path, card: str | None, channel: int | None, is_agreed: bool) -> None:
    from songbox.config import load_config
    from songbox.live.loopback.measuring import measure
    from songbox.live.loopback.plan import plan_test
    from songbox.live.loopback.recording import record
    from songbox.live.loopback.report import make_report

    plan = plan_test(load_config(config), card, channel)
    echo(*plan.describe())
    if not is_agreed:
        with suppress(Abort):
            is_agreed = confirm("Play the sounds now?")
    if not is_agreed:
        raise SongboxError("nothing was played; answer y, or give --yes")
    recordings = record(plan)
    report = make_report(plan, recordings, measure(recordings))
    echo("", *report.lines)
    if report.problems:
        raise SongboxError("\n".join(report.problems))
    echo("The rig has passed.")
