"""Reads a config, and checks its keys against each other.

Each `_check` function returns a description of the problem that it finds, or None.
"""

import ipaddress
import os
import re
import sys
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from songbox.config.host_apis import parse_host_api, split_host_api
from songbox.config.messages import explain
from songbox.config.schedule import PlaylistSchedule, Schedule
from songbox.config.tables import (
    HOST_API_CHOICES,
    MAX_BOXES_WITH_TARGETS,
    MAX_WINDOW_END_MS,
    MIN_PERIODS,
    NOISE,
    PULSE,
    TRIGGER_SHARE,
    Box,
    Config,
    Playlist,
    Target,
)
from songbox.errors import SongboxError
from songbox.events import DEFAULT_ENDPOINT
from songbox.support.times import DailySpan

MAX_BYTES = 1_000_000
# The parser's memory grows with the square of a key's parts, and no real key has over two.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_CARD_NUMBER = re.compile(r"^\s*\d+\s*$|hw:\d", re.IGNORECASE)
_USE_A_NAME = "has a number, and card numbers change at reboot; give a name from `songbox devices`"


def load_config(path: Path) -> Config:
    """Read and check a config. Relative paths in it count from its folder."""
    if not path.is_file():
        raise SongboxError(f"{path}: no such config file; `songbox init` writes one")
    if path.stat().st_size > MAX_BYTES:
        raise SongboxError(
            f"{path}: is over {MAX_BYTES} bytes, too large for a config; is it the right file?"
        )
    try:
        if _DEEP_KEY.search(text := path.read_text(encoding="utf-8-sig")):
            raise SongboxError(f"{path}: has a key of over 32 parts; is it the right file?")
        # A date without quotes becomes text, like one with them.
        config = msgspec.convert(msgspec.to_builtins(tomllib.loads(text)), Config)
    except UnicodeDecodeError as error:
        raise SongboxError(f"{path}: is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SongboxError(
            f"{path}: is not valid TOML: {error}; "
            "put text in straight quotes, and Windows paths in single ones"
        ) from error
    except msgspec.ValidationError as error:
        raise SongboxError(f"{path}: {explain(str(error), Config)}") from error
    except (RecursionError, ValueError) as error:
        raise SongboxError(
            f"{path}: has brackets nested too deeply, or a number of thousands of digits"
        ) from error

    def resolve(name: str) -> str:
        return str(path.absolute().parent / os.path.expanduser(name))  # noqa: PTH111 (Path's can raise)

    if problem := _check_access(config) or _check_lights(config.lights):
        raise SongboxError(f"{path}: {problem}")
    if sum(bool(box.target) for box in config.box) > MAX_BOXES_WITH_TARGETS:
        raise SongboxError(
            f"{path}: over {MAX_BOXES_WITH_TARGETS} boxes have a [[box.target]]; share them among computers"
        )
    if config.host_api:
        if not (host_api := parse_host_api(config.host_api)):
            raise SongboxError(f"{path}: `host_api` is not valid; give {HOST_API_CHOICES}")
        config = replace(config, box=[_add_host_api(box, host_api) for box in config.box])
    outputs: dict[tuple[str | None, int | None], str] = {}
    for index, box in enumerate(config.box):
        if (
            problem := _check_box(box, config.box[:index])
            or _check_lights(box.lights)
            or _check_targets(box, outputs)
            or _check_playlists(box, config.box[:index], outputs)
            or _check_sync(box, outputs)
        ):
            raise SongboxError(f"{path}: [[box]] {index + 1} ({box.name}): {problem}")
    boxes = [
        replace(
            box,
            model=box.model and resolve(box.model),
            baseline=box.baseline and resolve(box.baseline),
            file=box.file and resolve(box.file),
            lights=box.lights or config.lights,
            quiet_hours=box.quiet_hours or config.quiet_hours,
            target=tuple(_resolve_playback(target, box, resolve) for target in box.target),
            playlist=tuple(_resolve_playlist(each, box, config, resolve) for each in box.playlist),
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


def parse_target(keys: Mapping[str, object]) -> Target:
    """Make a target from keys that are in no file, and check it as a config's target is checked."""
    try:
        target = msgspec.convert(keys, Target)
    except msgspec.ValidationError as error:
        raise SongboxError(explain(str(error), Target)) from error
    if problem := _check_pitch(target) or _check_experiment(target):
        raise SongboxError(problem)
    return target


def _check_access(config: Config) -> str | None:
    if bool(config.secret_key) != bool(config.allowed_keys):
        return "`secret_key` and `allowed_keys` go together; give both, from `songbox keys`"
    if sys.platform == "win32" and config.publish.startswith("ipc://"):
        return f'`publish` cannot be ipc:// on Windows; give "{DEFAULT_ENDPOINT}"'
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


def _check_lights(text: str | None) -> str | None:
    try:
        if text:
            DailySpan.parse(text)
    except SongboxError as error:
        return f"`lights`: {error}"
    return None


def _check_box(box: Box, earlier: list[Box]) -> str | None:
    if (box.device is None) == (box.file is None):
        return "give either `device` with `channel`, or `file`"
    if box.device and box.channel is None:
        return "`channel` is missing; give the input's number, from 1"
    if box.device and _CARD_NUMBER.search(box.device):
        return f"`device` {_USE_A_NAME}"
    if box.device and box.loop:
        return "`loop` is only for a `file`; remove it"
    if (microphone := box.channel or 1) in box.extra_channels:
        return f"`extra_channels` has {microphone}, the microphone's `channel`; remove it"
    if len(set(box.extra_channels)) < len(box.extra_channels):
        return "`extra_channels` has an input twice; give each once"
    if (box.baseline or box.target) and not box.model:
        key = "`baseline`" if box.baseline else "[[box.target]]"
        return f"{key} needs a `model` to label the song; add one, or remove it"
    for other in earlier:
        if other.name == box.name:
            return "an earlier box has the same `name`; give each its own"
        if sys.platform != "linux" and other.bird != box.bird and other.bird.lower() == box.bird.lower():
            return f"on this system, its `bird` would share a folder with {other.bird}; rename one of them"
        if box.device and (other.device, other.channel) == (box.device, box.channel):
            return f"{other.name} already has this `device` and `channel`; give each box its own input"
    return None


def _check_targets(box: Box, outputs: dict[tuple[str | None, int | None], str]) -> str | None:
    """`outputs` maps each output that is in use so far to its box's name."""
    for index, target in enumerate(box.target):
        card = target.output_device or box.device
        problem = _check_pitch(target) or _check_experiment(target) or _check_playback(target, card)
        if any(other.name == target.name for other in box.target[:index]):
            problem = "an earlier target has the same `name`; give each its own"
        if target.play and (owner := outputs.setdefault((card, target.output_channel), box.name)) != box.name:
            problem = problem or f"{owner} already plays on this `output_channel`; give each box its own"
        if problem:
            return f"[[box.target]] {index + 1} ({target.name}): {problem}"
    return None


def _check_playlists(
    box: Box, earlier: list[Box], outputs: dict[tuple[str | None, int | None], str]
) -> str | None:
    for index, playlist in enumerate(box.playlist):
        card = playlist.output_device or box.device
        problem = _check_output_card(card) or _check_playlist_times(playlist)
        if any(other.name == playlist.name for other in box.playlist[:index]):
            problem = "an earlier playlist has the same `name`; give each its own"
        if (owner := outputs.setdefault((card, playlist.output_channel), box.name)) != box.name:
            problem = problem or f"{owner} already plays on this `output_channel`; give each box its own"
        if twin := next((other for other in earlier if other.playlist and other.bird == box.bird), None):
            problem = problem or f"{twin.name} has playlists for the same `bird`; put them all in one box"
        if problem:
            return f"[[box.playlist]] {index + 1} ({playlist.name}): {problem}"
    return None


def _check_sync(box: Box, outputs: dict[tuple[str | None, int | None], str]) -> str | None:
    if box.sync_input_channel == (box.channel or 1):
        return "`sync_input_channel` is the microphone's `channel`; give the pulses an input of their own"
    if not box.sync_output_channel:
        return box.sync_output_device and "`sync_output_channel` is missing; give the output's number, from 1"
    if not (box.device and box.sync_output):
        return "`sync_output_channel` needs a box with a `device`, as a `file` has no card's clock; remove it"
    if _CARD_NUMBER.search(box.sync_output[0]):
        return f"`sync_output_device` {_USE_A_NAME}"
    if owner := outputs.get(box.sync_output):
        return f"{owner} already plays on the `sync_output_channel`; give the pulses an output of their own"
    outputs[box.sync_output] = box.name
    return None


def _check_playlist_times(playlist: Playlist) -> str | None:
    if playlist.gap_s[0] > playlist.gap_s[1]:
        return "`gap_s` is the wrong way round; give the shortest gap first"
    try:
        PlaylistSchedule.of(playlist)
    except SongboxError as error:
        return str(error)
    return None


def _check_pitch(target: Target) -> str | None:
    low, high = target.pitch_range_hz
    thresholds = [hz for hz in (target.pitch_above_hz, target.pitch_below_hz) if hz is not None]
    if low >= high:
        return "`pitch_range_hz` is the wrong way round; give the lowest pitch first"
    if (thresholds or target.shift) and not target.pitch_window_ms:
        return "`pitch_window_ms` is missing; say when after the onset to measure, such as [12, 28]"
    start, end = target.pitch_window_ms or (0, 4)
    if not (0 <= start < end <= MAX_WINDOW_END_MS and 4 <= end - start <= 64):
        return "`pitch_window_ms` is not valid; give a start and an end, 4 to 64 ms apart and up to 500"
    if not all(low < hz < high for hz in thresholds):
        return f"the pitch threshold is outside `pitch_range_hz`, {low:g} to {high:g}; change one of them"
    if thresholds and end - start < (needed_ms := 1000 * MIN_PERIODS / thresholds[0]):
        return (
            f"`pitch_window_ms` is too short for {thresholds[0]:g} Hz; make it over {needed_ms:.1f} ms long"
        )
    if len(thresholds) == 2 and thresholds[0] >= thresholds[1]:
        return "no pitch is both over `pitch_above_hz` and under `pitch_below_hz`; give each its own target"
    return None


def _check_experiment(target: Target) -> str | None:
    if not target.shift and (target.trigger_share != TRIGGER_SHARE or target.move_back):
        return '`shift` is missing; give "up" or "down", or remove `trigger_share` and `move_back`'
    right, wrong = ("below", "above") if target.shift == "up" else ("above", "below")
    if target.shift and getattr(target, f"pitch_{wrong}_hz"):
        return (
            f"to shift the pitch {target.shift}, the renditions {right} the threshold must trigger; "
            f"replace `pitch_{wrong}_hz` with `pitch_{right}_hz`, or change `shift`"
        )
    try:
        Schedule.of(target)
    except SongboxError as error:
        return str(error)
    return None


def _check_playback(target: Target, card: str | None) -> str | None:
    if not target.play:
        has_output = target.output_channel or target.output_device or target.duration_ms
        fix = f'give "{NOISE}", "{PULSE}" or a WAV file, or remove the `output_` keys and `duration_ms`'
        return f"`play` is missing; {fix}" if has_output else None
    if target.output_channel is None:
        return "`output_channel` is missing; give the output's number, from 1"
    if problem := _check_output_card(card):
        practise = ", or replace `play` and `output_channel` with `external_feedback = true` to practise"
        return problem if card else problem + practise
    if target.duration_ms and target.play not in (NOISE, PULSE):
        return "`duration_ms` is not for a file, which is played whole; remove it"
    return None


def _check_output_card(card: str | None) -> str | None:
    if card is None:
        return "`output_device` is missing, and the box has no `device`; give the card to play on"
    return f"`output_device` {_USE_A_NAME}" if _CARD_NUMBER.search(card) else None


def _add_host_api(box: Box, host_api: str) -> Box:
    """Ends each card's name with the host API, unless it has its own, or is a number that will be refused."""

    def in_full(card: str | None) -> str | None:
        is_final = not card or split_host_api(card)[1] or _CARD_NUMBER.search(card)
        return card if is_final else f"{card}, {host_api}"

    targets = tuple(replace(target, output_device=in_full(target.output_device)) for target in box.target)
    playlists = tuple(replace(each, output_device=in_full(each.output_device)) for each in box.playlist)
    box = replace(box, sync_output_device=in_full(box.sync_output_device))
    return replace(box, device=in_full(box.device), target=targets, playlist=playlists)


def _resolve_playlist(
    playlist: Playlist, box: Box, config: Config, resolve: Callable[[str], str]
) -> Playlist:
    """Without `hours` of its own, a playlist does not wake the bird in the dark."""
    files = (playlist.files,) if isinstance(playlist.files, str) else playlist.files
    return replace(
        playlist,
        files=tuple(map(resolve, files)),
        output_device=playlist.output_device or box.device,
        hours=playlist.hours or box.lights or config.lights,
    )


def _resolve_playback(target: Target, box: Box, resolve: Callable[[str], str]) -> Target:
    if not target.play:
        return target
    play = target.play if target.play in (NOISE, PULSE) else resolve(target.play)
    return replace(target, play=play, output_device=target.output_device or box.device)
