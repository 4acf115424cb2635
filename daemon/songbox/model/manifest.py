"""Defines the two JSON documents in a model file: the manifest and the HMM tables."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from songbox.model.prototypes import Prototypes
from songbox.model.series import HarmonicSeries
from songbox.song import SAMPLE_RATE, UNKNOWN, Arrangement

FORMAT_VERSION = 2
MAX_CLASSES = 200
MAX_CONTEXTS = 10_000
PARTS = 3
"""Each syllable is cut into three parts, which tells two repeats from one long syllable."""

Hertz = Annotated[int, Meta(ge=0, le=SAMPLE_RATE // 2)]
Frames = Annotated[int, Meta(ge=0, le=1000)]
Index = Annotated[int, Meta(ge=0, le=100_000)]
Share = Annotated[float, Meta(gt=0, le=1)]
Bounded = Annotated[float, Meta(ge=-1000, le=1000)]


class Features(Struct, frozen=True):
    """How audio becomes the network's input. Frame t ends at sample (t + 1) * hop_samples."""

    window_samples: Annotated[int, Meta(ge=128, le=4096)] = 512
    hop_samples: Annotated[int, Meta(ge=16, le=512)] = 128
    low_hz: Hertz = 500
    high_hz: Hertz = 14_000
    bins_per_band: Annotated[int, Meta(ge=1, le=16)] = 2

    def __post_init__(self) -> None:
        if self.window_samples.bit_count() != 1:
            raise ValueError("the window's length is not a power of two")
        if self.bands < 1 or 2 * self.hop_samples > self.window_samples:
            raise ValueError("the feature settings leave no band, or the hop is over half the window")

    @property
    def first_bin(self) -> int:
        return self.low_hz * self.window_samples // SAMPLE_RATE

    @property
    def bands(self) -> int:
        return (self.high_hz * self.window_samples // SAMPLE_RATE - self.first_bin) // self.bins_per_band


class Decoding(Struct, frozen=True):
    """Settings of the online Viterbi. Costs and the beam are in nats."""

    grammar_weight: Annotated[float, Meta(ge=0, le=100)] = 0.5
    syllable_cost: Bounded = 6.0
    unknown_bias: Bounded = 0.7
    """Each frame of `?` gains this, as real unknown sounds are nearer the classes than made-up ones."""
    beam: Annotated[float, Meta(gt=0, le=1e9)] = 22.0
    max_wait_frames: Annotated[int, Meta(ge=1, le=1000)] = 6
    confidence_slope: Bounded = 1.0
    confidence_bias: Bounded = 0.0


class EarlyThresholds(Struct, frozen=True):
    """When a syllable gets its early label. Format 1 always uses the defaults, so they must not change."""

    sound_probability: Share = 0.97
    """Sound must be this likely, because a knock on the cage starts much as a syllable does."""
    label_share: Share = 0.96
    """One class must have this share of the probability of sound."""


class Validation(Struct, frozen=True):
    """Scores on song that the network had not yet learnt from."""

    syllables: int
    syllable_error: float | None
    matching_error: float
    mean_confidence: float | None
    unknown_share: float | None


class Manifest(Struct, frozen=True, kw_only=True):
    """What a model recognises, and how it is to be run."""

    format_version: int = FORMAT_VERSION
    labels: Annotated[list[Annotated[str, Meta(min_length=1)]], Meta(min_length=1, max_length=MAX_CLASSES)]
    features: Features
    delay_frames: Frames
    early_delay_frames: Frames | None = None
    early_thresholds: EarlyThresholds = EarlyThresholds()
    decoding: Decoding
    validation: Validation | None = None
    arrangement: Arrangement = "default"
    seed: int = 0
    prototypes: Prototypes | None = None
    harmonic_series: dict[str, HarmonicSeries] = {}
    """A rare or mixed class has none. If no class has one, they are learnt from the song that is measured."""

    def __post_init__(self) -> None:
        if len({*self.labels, UNKNOWN}) <= len(self.labels):
            raise ValueError(f"labels must differ from each other and from {UNKNOWN}")
        if self.format_version == 1 and (self.early_thresholds != EarlyThresholds() or self.prototypes):
            raise ValueError("a model of format 1 cannot have its own `early_thresholds`, or `prototypes`")
        if self.harmonic_series.keys() - self.labels or (self.format_version == 1 and self.harmonic_series):
            raise ValueError("the harmonic series do not fit the labels, or the model has format 1")
        if self.prototypes and len(self.prototypes.scales) != len(self.labels):
            raise ValueError("the prototypes do not fit the labels")

    def to_json(self) -> bytes:
        """A manifest of format 1 gets no newer field, so that its model keeps its hash."""
        fields = msgspec.to_builtins(self)
        for name in ("prototypes", "harmonic_series"):
            if not fields[name]:
                del fields[name]
        if self.format_version == 1 and self.early_thresholds == EarlyThresholds():
            del fields["early_thresholds"]
        return msgspec.json.format(msgspec.json.encode(fields))

    @property
    def classes(self) -> list[str]:
        """The network tells these apart: the labels, and then the unknown syllable."""
        return [*self.labels, UNKNOWN]


class Hmm(Struct, frozen=True):
    """The grammar as an automaton. A context is the latest syllables; a stream starts in context 0.

    The decoder gives each context four states: the parts of its newest syllable, then silence.
    """

    newest_class: Annotated[list[Index], Meta(min_length=1, max_length=MAX_CONTEXTS)]
    next_context: list[list[Index]]
    probability: list[list[Share]]

    def __post_init__(self) -> None:
        contexts, rows = len(self.newest_class), self.next_context + self.probability
        square = len(self.next_context) == len(self.probability) == contexts
        if not square or any(len(row) != self.classes for row in rows):
            raise ValueError("the tables differ in size")
        if max(self.newest_class) >= self.classes or any(
            context >= contexts or self.newest_class[context] != label
            for row in self.next_context
            for label, context in enumerate(row)
        ):
            raise ValueError("a transition leads to the wrong context")

    @property
    def classes(self) -> int:
        return len(self.next_context[0])
