"""Defines the config's keys. A key's description is also the fix that its error message gives."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from songbox.config.host_apis import HOST_APIS
from songbox.events import DEFAULT_ENDPOINT, Shift
from songbox.support.providers import Provider

MAX_BOXES = 1024
MAX_CHANNELS = 256
MAX_EXTRA_CHANNELS = 63
MAX_TARGETS = 8
MAX_BOXES_WITH_TARGETS = 64
MAX_SOUND_MS = 2000
MAX_PLAYLISTS = 8
MAX_STIMULI = 1000
MAX_MINUTES_PER_DAY = 240  # of all of a bird's playlists together
LOWEST_HZ, HIGHEST_HZ = 200, 12_000
MIN_PERIODS = 3  # A pitch's window must hold this many of its periods.
MAX_WINDOW_END_MS = 500
TRIGGER_SHARE = 0.7
NOISE, PULSE = "noise", "pulse"
HOST_API_CHOICES = "one of " + ", ".join(f'"{name}"' for name in HOST_APIS)

_PRINTABLE = r"^(?![\s\S]*[\x00-\x1f\x7f-\x9f])"
_PORT = r"(6553[0-5]|655[0-2]\d|65[0-4]\d\d|6[0-4]\d{3}|[1-5]\d{4}|[1-9]\d{0,3})"


def _text(description: str, pattern: str = "", max_length: int = 4096) -> Meta:
    return Meta(min_length=1, max_length=max_length, pattern=_PRINTABLE + pattern, description=description)


def _path(of: str) -> Meta:
    return _text(f"the path of {of}, in single quotes")


def _number(low: float, high: float, unit: str) -> Meta:
    return Meta(ge=low, le=high, description=f"{unit}, from {low} to {high}")


SaveMode = Literal["song", "sounds", "continuous"]
Card = Annotated[str, _text("a card's name from `songbox devices` in quotes, never its number")]
Hertz = Annotated[float, _number(LOWEST_HZ, HIGHEST_HZ, "a pitch in Hz")]
Lights = Annotated[str, _text('the hours of light in quotes, such as "07:00-21:00"')]
Hours = Annotated[float, Meta(gt=0, le=10_000, description="a number of hours above 0")]
Input = Annotated[int, Meta(ge=1, le=MAX_CHANNELS, description="the input's number, from 1")]
Output = Annotated[int, Meta(ge=1, le=MAX_CHANNELS, description="the output's number, from 1")]
Days = Annotated[int, Meta(ge=1, le=36_500, description="a number of days, from 1")]
PitchWindow = Annotated[
    tuple[float, float],
    Meta(description="a start and an end in ms after the onset, 4 to 64 apart and up to 500"),
]
Date = Annotated[str, _text('a date, or a date and a time, such as "2026-03-28 14:30"', max_length=100)]
Gap = Annotated[float, Meta(ge=0.5, le=86_400)]
KeyFile = Annotated[str, _path("a key file from `songbox keys`")]


class Target(Struct, forbid_unknown_fields=True, frozen=True):
    """A syllable to trigger on, and what to play then."""

    name: Annotated[str, _text("a name in quotes, of up to 64 characters", max_length=64)]
    pattern: Annotated[str, _text('labels in quotes with spaces between, such as "d e" for e after d')]
    pitch_window_ms: PitchWindow | None = None
    pitch_range_hz: Annotated[
        tuple[Hertz, Hertz], Meta(description="the lowest and the highest pitch in Hz, within [200, 12000]")
    ] = (400, 10_000)
    pitch_above_hz: Hertz | None = None
    pitch_below_hz: Hertz | None = None
    shift: Annotated[Shift, Meta(description='"up" or "down", the way that the bird should move')] | None = (
        None
    )
    trigger_share: Annotated[float, _number(0.05, 0.95, "the share to trigger on, such as 0.7")] = (
        TRIGGER_SHARE
    )
    move_back: Annotated[bool, Meta(description="true to let the threshold move back, or false")] = False
    baseline_from: Date | None = None
    training_from: Date | None = None
    washout_from: Date | None = None
    hours: Annotated[str, _text('the hours of feedback in quotes, such as "08:00-18:00"')] | None = None
    catch_bout_share: Annotated[float, _number(0, 1, "the share of catch bouts, such as 0.1 for 10%")] = 0.0
    catch_share: Annotated[float, _number(0, 1, "the share of catch trials, such as 0.1 for 10%")] = 0.0
    refractory_ms: Annotated[float, _number(0, 3_600_000, "a time in ms")] = 50.0
    play: Annotated[str, _text(f'"{NOISE}", "{PULSE}" or the path of a WAV file')] | None = None
    external_feedback: Annotated[
        bool, Meta(description="true if a subscriber gives feedback on this target's triggers, or false")
    ] = False
    output_device: Card | None = None
    output_channel: Output | None = None
    duration_ms: Annotated[float, _number(1, MAX_SOUND_MS, "a time in ms")] | None = None
    level_dbfs: Annotated[float, _number(-100, -3, "the peak level in dB of full scale")] = -20.0
    max_per_minute: Annotated[int, _number(1, 600, "a whole number of sounds")] = 120
    max_delay_ms: Annotated[float, _number(1, 500, "a time in ms")] = 15.0
    masks: Annotated[bool, Meta(description="true if the microphone hears the sound, or false")] | None = None
    echo_ms: Annotated[float, _number(0, 1000, "a time in ms")] = 30.0


class Playlist(Struct, forbid_unknown_fields=True, frozen=True):
    """Sound files to play in random order."""

    name: Annotated[str, _text("a name in quotes, of up to 64 characters", max_length=64)]
    files: (
        Annotated[str, _text("the path of a folder or a sound file in single quotes, or a list of them")]
        | Annotated[
            tuple[Annotated[str, _path("a folder or a sound file")], ...],
            Meta(min_length=1, max_length=MAX_STIMULI),
        ]
    )
    output_channel: Output
    output_device: Card | None = None
    repeats: Annotated[int, _number(1, 100_000, "how often each file is played, as a whole number")] = 1
    gap_s: Annotated[
        tuple[Gap, Gap],
        Meta(description="the shortest and the longest gap, such as [3, 5], in 0.5 to 86400 s"),
    ] = (3, 5)
    seed: Annotated[int, _number(0, 2**32 - 1, "a whole number")] | None = None
    level_dbfs: Annotated[float, _number(-100, -6, "the peak level in dB of full scale")] = -20.0
    daily: Annotated[bool, Meta(description="true to play it again each day, or false")] = False
    hours: Annotated[str, _text('the hours of playback in quotes, such as "09:00-10:00"')] | None = None
    play_from: Date | None = None
    play_until: Date | None = None
    wait_after_song_s: Annotated[float, _number(0.5, 3600, "a time in seconds")] | None = None
    max_minutes_per_day: Annotated[float, _number(0.01, MAX_MINUTES_PER_DAY, "minutes of sound")] = 90.0
    echo_ms: Annotated[float, _number(0, 2000, "a time in ms")] = 250.0


class Box(Struct, forbid_unknown_fields=True, frozen=True):
    """One sound box."""

    name: Annotated[str, _text('a name in quotes, of up to 64 characters and no "/"', r"[^/]*$", 64)]
    bird: Annotated[str, _text("the bird's name in quotes, of up to 64 characters", max_length=64)]
    model: Annotated[str, _path("a model from `songbox train`")] | None = None
    device: Card | None = None
    channel: Input | None = None
    file: Annotated[str, _path("a recording to play in real time")] | None = None
    loop: Annotated[bool, Meta(description="true to repeat the file, or false")] = False
    save: Annotated[SaveMode, Meta(description='"song", "sounds" or "continuous"')] = "song"
    extra_channels: Annotated[
        tuple[Input, ...],
        Meta(
            max_length=MAX_EXTRA_CHANNELS,
            description=f"a list of up to {MAX_EXTRA_CHANNELS} inputs' numbers, such as [2, 3]",
        ),
    ] = ()
    sync_input_channel: Input | None = None
    sync_output_channel: Output | None = None
    sync_output_device: Card | None = None
    sync_level_dbfs: Annotated[float, _number(-60, 0, "the pulses' height in dB of full scale")] = -20.0
    baseline: Annotated[str, _path("the output of `songbox grammar --json`")] | None = None
    lights: Lights | None = None
    quiet_hours: Hours | None = None
    target: Annotated[
        tuple[Target, ...],
        Meta(max_length=MAX_TARGETS, description=f"a [[box.target]] table for each of up to {MAX_TARGETS}"),
    ] = ()
    playlist: Annotated[
        tuple[Playlist, ...],
        Meta(
            max_length=MAX_PLAYLISTS,
            description=f"a [[box.playlist]] table for each of up to {MAX_PLAYLISTS}",
        ),
    ] = ()

    @property
    def outputs(self) -> list[tuple[str, int]]:
        """Every card and channel on which the box plays, once the config has been loaded."""
        users: list[Target | Playlist] = [*self.target, *self.playlist]
        pairs = [(each.output_device, each.output_channel) for each in users]
        pairs += [self.sync_output] if self.sync_output else []
        return [(card, channel) for card, channel in pairs if card and channel]

    @property
    def sync_output(self) -> tuple[str, int] | None:
        card = self.sync_output_device or self.device
        return (card, self.sync_output_channel) if card and self.sync_output_channel else None

    @property
    def synced_cards(self) -> list[str]:
        """The cards that play the box's sync pulses and its playlists, if it sends or records pulses."""
        cards = [each.output_device for each in self.playlist] + [self.sync_output and self.sync_output[0]]
        return list(filter(None, cards)) if self.sync_output or self.sync_input_channel else []

    @property
    def extra_inputs(self) -> dict[int, str]:
        """The inputs that the box reads beside its microphone, each with the key that asks for it."""
        sync = {self.sync_input_channel: "`sync_input_channel`"} if self.sync_input_channel else {}
        return dict.fromkeys(self.extra_channels, "`extra_channels`") | sync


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
    state_dir: Annotated[str, _path("a folder for the database and the song")] = "state"
    publish: Annotated[
        str, _text(f'a ZeroMQ endpoint such as "{DEFAULT_ENDPOINT}"', rf"(tcp://[\w.*-]+:{_PORT}|ipc://.+)$")
    ] = DEFAULT_ENDPOINT
    http: Annotated[str, _text('an address and port such as "127.0.0.1:9556"', rf"[\w.-]+:{_PORT}$")] = (
        "127.0.0.1:9556"
    )
    provider: Annotated[Provider, Meta(description='"auto", "cuda" or "cpu"')] = "auto"
    host_api: Annotated[str, _text(HOST_API_CHOICES)] | None = None
    step_ms: Annotated[
        int, Meta(ge=2, le=128, multiple_of=2, description="an even number of milliseconds from 2 to 128")
    ] = 16
    lights: Lights | None = None
    quiet_hours: Hours | None = None
    keep_song_days: Days | None = None
    secret_key: KeyFile | None = None
    allowed_keys: Annotated[
        tuple[str, ...], Meta(description="a list of the paths of subscribers' .key files")
    ] = ()
    replay_port: Annotated[int, Meta(ge=1, le=65535, description="a port's number")] | None = None
    public_http: Annotated[bool, Meta(description="true to let other computers read `http`, or false")] = (
        False
    )
