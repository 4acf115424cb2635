"""What the daemon publishes. The JSON Schemas in schemas/ are generated from these types."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

VERSION = 1
DEFAULT_ENDPOINT = "tcp://127.0.0.1:5556"

Sample = Annotated[int, Meta(ge=0, description="Samples at 32 kHz from the start of the box's stream.")]
Time = Annotated[float, Meta(description="Unix seconds.")]
ModelHash = Annotated[str, Meta(description="The content hash of the model, or empty for a box without one.")]
BaselineId = Annotated[str, Meta(description="The content hash of the baseline.")]
Count = Annotated[int, Meta(ge=0)]
Bits = Annotated[float, Meta(ge=0)]
State = Literal["starting", "listening", "gap", "lost", "ended", "stopped"]
Alert = Literal[
    "bad_model",
    "bad_baseline",
    "dead_microphone",
    "clipping",
    "not_singing",
    "labels_drifted",
    "wrong_bird",
    "unfamiliar_song",
    "no_feedback",
    "no_playback",
    "no_sync",
    "song_not_saved",
    "data_lost",
]
Outcome = Literal["played", "interrupted", "catch", "silent", "late", "gap", "capped", "failed", "withheld"]
"""What came of a trigger. A `silent` target has nothing to play, and a `withheld` one is not training."""
Phase = Literal["baseline", "training", "washout"]
Shift = Literal["up", "down"]
ThresholdReason = Literal["config", "first", "follow", "wrong_bird"]
TestedMeasure = Literal["pitch_hz", "duration_ms", "wiener_entropy"]
Direction = Literal["sent", "received"]
PresentationOutcome = Literal["played", "interrupted"]
TrialKind = Literal["catch", "feedback"]
Confidence = Annotated[float, Meta(ge=0, le=1)]
WrongBird = Annotated[bool, Meta(description="Whether the song is known to be another bird's.")]
EarlySeq = Annotated[int, Meta(ge=1, description="The `seq` of the `early` event of the same syllable.")]


class Event(Struct, tag_field="type", frozen=True):
    """The fields that every event has."""

    version: int
    box: str
    bird: str
    run: Annotated[str, Meta(description="New at each start of the daemon.")]
    seq: Annotated[int, Meta(ge=1, description="Counts from 1 for each topic and run.")]
    serial: Annotated[int, Meta(ge=1, description="Counts from 1 over all the events of a run.")]

    @classmethod
    def type_name(cls) -> str:
        return str(cls.__struct_config__.tag)


class SyllableEvent(Event, tag="syllable", frozen=True):
    """One syllable. The label `?` is a sound that fits no class."""

    label: str
    confidence: Confidence
    onset_sample: Sample
    offset_sample: Sample
    onset_time: Time
    offset_time: Time
    model: ModelHash
    early_seq: EarlySeq | None = None
    trial: Annotated[TrialKind, Meta(description="Set if the syllable triggered a target.")] | None = None
    masked: Annotated[bool, Meta(description="Whether a playback covered some of it.")] = False
    heard_as: Annotated[str, Meta(description="The model's label for it in spite of that.")] | None = None
    wrong_bird: WrongBird = False


class EarlyEvent(Event, tag="early", frozen=True):
    """A syllable's likely label, while it is still being sung."""

    label: str
    confidence: Confidence
    onset_sample: Sample
    decided_sample: Annotated[Sample, Meta(description="How far the stream had been heard.")]
    onset_time: Time
    decided_time: Time
    masked: Annotated[bool, Meta(description="Whether it was heard under a playback.")]
    model: ModelHash


class Rendition(Event, frozen=True, kw_only=True):
    """A syllable that fits a target's pattern, with the rule at the time."""

    target: str
    label: str
    confidence: Confidence
    onset_sample: Sample
    decided_sample: Annotated[Sample, Meta(description="How far the stream had been heard.")]
    onset_time: Time
    decided_time: Time
    pitch_hz: float | None
    early_seq: EarlySeq | None
    pattern: str
    pitch_above_hz: float | None
    pitch_below_hz: float | None
    model: ModelHash
    wrong_bird: WrongBird = False
    pitch_window_ms: list[float] | None = None
    pitch_range_hz: list[float] | None = None
    settings: Annotated[dict[str, Any], Meta(description="The target's other keys in the config.")] | None = (
        None
    )
    phase: Annotated[Phase, Meta(description="Set if the target has dated phases.")] | None = None


class TriggerEvent(Rendition, tag="trigger", frozen=True, kw_only=True):
    """A target has been met. It is published as its sound begins, and stored when that has ended."""

    catch: bool
    outcome: Outcome
    played_sample: Annotated[Sample, Meta(description="When the sound reached the output.")] | None


class InterruptionEvent(Event, tag="interruption", frozen=True):
    """A trigger's sound did not play to its end, so that trigger is stored as `interrupted`."""

    target: str
    trigger_seq: Annotated[int, Meta(ge=1, description="The `seq` of the `trigger` event.")]
    decided_time: Time
    model: ModelHash


class EscapeEvent(Rendition, tag="escape", frozen=True):
    """A syllable fits a target's pattern, but not its pitch rule."""


class ThresholdEvent(Event, tag="threshold", frozen=True):
    """The threshold of a target with `shift` has been set, or has moved."""

    target: str
    time: Time
    reason: ThresholdReason
    shift: Shift
    trigger_share: Annotated[float, Meta(ge=0, le=1)]
    threshold_hz: Annotated[float, Meta(description="In force from now on.")] | None
    previous_hz: float | None
    renditions: Annotated[Count, Meta(description="How many pitches it was worked out from.")]
    start_hz: Annotated[float, Meta(description="The starting threshold in the config.")] | None
    pattern: str
    pitch_window_ms: list[float]
    pitch_range_hz: list[float]
    model: ModelHash


class PulseEvent(Event, tag="pulse", frozen=True):
    """A sync pulse has been sent from the box's output, or has been found on its input."""

    direction: Direction
    onset_sample: Annotated[float, Meta(description="Where its first edge is halfway, with a fraction.")]
    onset_time: Time
    exact: Annotated[bool, Meta(description="Whether the sample was counted in the box's own stream.")]


class PresentationEvent(Event, tag="presentation", frozen=True):
    """A playlist has played one stimulus. It is published when the sound has ended."""

    playlist: str
    stimulus: Annotated[str, Meta(description="The file's name without its extension.")]
    onset_sample: Annotated[Sample, Meta(description="When the file's first sample reached the output.")]
    offset_sample: Annotated[Sample, Meta(description="When the sound ended, at the latest.")]
    onset_time: Time
    offset_time: Time
    outcome: Annotated[PresentationOutcome, Meta(description="`played` if the whole file was played.")]
    exact: Annotated[bool, Meta(description="Whether the onset was counted in the stream that records.")]
    day: Annotated[str, Meta(description="The local date on which the playlist's hours began.")]
    number: Annotated[int, Meta(ge=1, description="Counts from 1 in the playlist, or in its day if daily.")]
    repeat: Annotated[int, Meta(ge=1, description="Which of the playlist's `repeats` it belongs to.")]
    seed: int
    gain_db: Annotated[float, Meta(description="What was applied to the file.")]


class BoutEvent(Event, tag="bout", frozen=True):
    """A song that has ended."""

    labels: list[str]
    onset_sample: Sample
    offset_sample: Sample
    onset_time: Time
    offset_time: Time
    model: ModelHash
    masked_places: Annotated[list[Count], Meta(description="Of masked syllables in `labels`, from 0.")] = []
    wrong_bird: WrongBird = False
    trial: Annotated[TrialKind, Meta(description="Set while the box is under training.")] | None = None


class Branch(Struct, frozen=True):
    """One way on from a branch point, with the 95% interval of its probability."""

    label: str
    count: int
    probability: float
    low: float
    high: float


class BranchPoint(Struct, frozen=True):
    context: str
    visits: int
    entropy_bits: float
    branches: list[Branch]


class Repeats(Struct, frozen=True):
    """How many runs of a label had each length."""

    label: str
    mean_length: float
    lengths: dict[int, int]


class Figures(Struct, frozen=True):
    """Bits are per syllable, given its context. Surprise is under the baseline.

    The divergence is surprise less entropy: 0 where the window's proportions are the baseline's.
    """

    bouts: int
    syllables: int
    bouts_per_hour: float | None
    syllables_per_hour: float | None
    entropy_bits: float | None
    surprise_bits: float | None
    divergence_bits: float | None
    branch_points: list[BranchPoint]
    repeats: list[Repeats]


class GrammarEvent(Event, tag="grammar", frozen=True):
    """What was sung in bouts during the last 60 minutes (`recent`) or during one clock hour (`hour`)."""

    window: Literal["recent", "hour"]
    start_time: Time
    end_time: Time
    complete: Annotated[bool, Meta(description="True once, when a clock hour is over.")]
    heard_s: Annotated[float, Meta(ge=0, description="How many seconds of the window were heard.")]
    bouts: Count
    syllables: Annotated[dict[str, Count], Meta(description="Counts by label.")]
    transitions: Annotated[dict[str, dict[str, Count]], Meta(description="Counts by label, then next label.")]
    syllable_entropy_bits: Bits | None
    transition_entropy_bits: Bits | None
    baseline: BaselineId | None
    contexts: Annotated[dict[str, dict[str, Count]], Meta(description="Counts by context, then next label.")]
    figures: Figures
    model: ModelHash


class ChangeEvent(Event, tag="change", frozen=True):
    """After `context`, the probability of `label` has gone from `old` to `new`. Or else its `measure` has."""

    time: Annotated[
        Time, Meta(description="The start of the song, or the end of the hour, that confirmed it.")
    ]
    since_time: Annotated[Time, Meta(description="About when it began.")]
    context: str
    label: str
    old: float
    new: float
    visits: Annotated[Count, Meta(description="How many visits or renditions `new` was measured on.")]
    baseline: BaselineId
    model: ModelHash
    measure: Annotated[TestedMeasure, Meta(description="Null for a change of grammar.")] | None = None

    @property
    def message(self) -> str:
        if self.measure:
            return (
                f"the sound of {self.label!r} has changed: "
                f"its `{self.measure}` went from {self.old:.4g} to {self.new:.4g}"
            )
        return (
            f"the grammar has changed: after {self.context!r}, "
            f"the probability of {self.label!r} went from {self.old:.2f} to {self.new:.2f}"
        )


class StatusEvent(Event, tag="status", frozen=True):
    """Whether a box is being heard, and what is wrong with it."""

    state: State
    detail: Annotated[str, Meta(description="What went wrong, or empty.")]
    time: Time
    sample: Sample
    lost_samples: Annotated[Count, Meta(description="How many samples just before `sample` were not heard.")]
    alerts: Annotated[dict[Alert, str], Meta(description="What needs a person, with a message for each.")]
    sounds_like: Annotated[str, Meta(description="With `wrong_bird`, the bird that is heard.")] | None
    lights: Literal["on", "off"] | None
    replay_port: Annotated[int, Meta(description="Where stored events are served over TCP.")] | None
    armed: Annotated[bool, Meta(description="Whether the box's targets can trigger and play.")] | None = None
    wrong_bird_since_time: Annotated[Time, Meta(description="When that bird was first heard.")] | None = None


EVENT_TYPES: tuple[type[Event], ...] = (
    EarlyEvent,
    TriggerEvent,
    InterruptionEvent,
    EscapeEvent,
    ThresholdEvent,
    PulseEvent,
    PresentationEvent,
    SyllableEvent,
    BoutEvent,
    GrammarEvent,
    ChangeEvent,
    StatusEvent,
)


Place = tuple[str, int]
"""An event's `run` and `serial`."""


class ReplayRequest(Struct, forbid_unknown_fields=True):
    """Asks for the next stored events between two places, leaving out those earlier than `since`."""

    before: tuple[str, Annotated[int, Meta(ge=0, le=2**62)]]
    after: tuple[str, Annotated[int, Meta(ge=0, le=2**62)]] | None = None
    since: Time = 0.0


def topic(type_name: str, box: str) -> str:
    # Without the closing slash, a subscription to box1 would also match box10.
    return f"{type_name}/{box}/"


def replay_endpoint(publish: str, port: int | None) -> str:
    """The second channel, beside the first. A daemon without a port takes any that is free."""
    return (
        f"{publish}.replay" if publish.startswith("ipc://") else f"{publish.rpartition(':')[0]}:{port or '*'}"
    )
