"""Take recordings through the daemon's pipeline, and compare each trial with the labels."""

import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from songbox.errors import SongboxError
from songbox.events import Outcome
from songbox.feedback.masking import is_same_syllable
from songbox.feedback.pattern import MAX_LENGTH, bout_so_far
from songbox.feedback.pending import FinalSyllable
from songbox.feedback.targets import LoadedTarget
from songbox.feedback.trials import TargetMatcher, Trial
from songbox.model import Model
from songbox.model.series import HarmonicSeries
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.label import label_blocks, process_blocks
from songbox.offline.masked import SavedMasks, to_syllable
from songbox.offline.measure import LabelledAudio, SeriesSource
from songbox.offline.rehearsal.following import RehearsedThreshold
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import read_blocks
from songbox.recordings.clock import dates_in, start_time
from songbox.recordings.folders import find_recordings
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_reference
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio, EarlyLabel, Syllable
from songbox.store.song.names import FINISHED_NAME

TRIAL_WINDOW_MS = (12.0, 28.0)
"""Where the pitch is measured for a target that has no window yet."""

Reference = Literal["label files", "model-labelled files", "the model's final labels"]
Verdict = Literal["hit", "miss", "false", "unlabelled"]


class RehearsalCase(NamedTuple):
    """A syllable that fits a target by the reference, or a trial, or both."""

    recording: Path
    target: str
    verdict: Verdict
    syllable: Syllable | None
    trial: Trial | None = None
    pitch_hz: float | None = None


@dataclass
class Rehearsal:
    """One box's targets on some recordings. `run` fills in the results."""

    box: str | None
    model: Model
    targets: list[LoadedTarget]
    paths: Sequence[Path]
    series: dict[str, HarmonicSeries] = field(default_factory=dict)
    """The harmonic series that the daemon has learnt for the model. `run` adds any others."""
    channel: int | None = None
    recordings: Counter[Reference] = field(default_factory=Counter)
    syllables: int = 0
    cases: list[RehearsalCase] = field(default_factory=list)
    thresholds: dict[str, RehearsedThreshold] = field(default_factory=dict)
    """Of the targets with `shift`. They carry on from one recording to the next."""

    def run(self, channel: int | None, bad_inputs: BadInputHandler) -> None:
        labelled, unlabelled = find_recordings(self.paths, channel, bad_inputs.report)
        labels = dict.fromkeys(unlabelled) | {each.audio: each for each in labelled}
        recogniser = Recogniser([self.model], "cpu", OFFLINE_STEP_MS)
        self.channel = channel
        self.series = self.model.manifest.harmonic_series or self._learn_series(recogniser, sorted(labels))
        self.thresholds = {each.name: RehearsedThreshold(each) for each, *_ in self.targets if each.shift}
        dates = dates_in(labels)
        for time, path in sorted((start_time(path, dates) or 0.0, path) for path in labels):
            with bad_inputs.catch():
                matcher = _RehearsalMatcher(self, masks := SavedMasks(path), time)
                results = list(process_blocks(recogniser, read_blocks(path, channel=channel), matcher))
                final = masks.over_syllables(r.syllable for r in results if isinstance(r, FinalSyllable))
                kind, reference = _reference(labels[path], self.model, list(final))
                self.recordings[kind] += 1
                self.syllables += sum(each.label != UNKNOWN for each in reference)
                pitches = {trial.early.onset_sample: trial.pitch_hz for trial in matcher.measured}
                for loaded in self.targets:
                    trials = [r for r in results if isinstance(r, Trial) and r.target == loaded.target]
                    self.cases += _cases(path, loaded, trials, pitches, reference)

    def _learn_series(self, recogniser: Recogniser, paths: list[Path]) -> dict[str, HarmonicSeries]:
        """From the model's own labels, as in the daemon, and from no more recordings than it takes."""
        wanted = {label for each in self.targets for label in each.pattern.labels} - self.series.keys()
        source = SeriesSource(self.model, paths, with_contours=True)
        for path in paths:
            if not any(map(source.wants, wanted)):
                break
            with suppress(SongboxError):  # The fault is reported when the file is rehearsed.
                read = partial(read_blocks, path, channel=self.channel)
                syllables = SavedMasks(path).over_syllables(label_blocks(recogniser, read()))
                source.learn_from(LabelledAudio(read, [each for each in syllables if each.label in wanted]))
        return source.series() | self.series


class _RehearsalMatcher(TargetMatcher):
    """Honours the masks of saved song, and also measures the targets that have no pitch window yet."""

    def __init__(self, rehearsal: Rehearsal, masks: SavedMasks, origin_time: float) -> None:
        targets, series = rehearsal.targets, rehearsal.series
        super().__init__(targets, draw=lambda: 1.0)  # No trial is a catch trial.
        measuring = {"pitch_window_ms": TRIAL_WINDOW_MS, "play": None, "refractory_ms": 0}
        self._measuring = TargetMatcher(
            [
                each._replace(target=replace(each.target, **measuring))
                for each in targets
                if not each.target.pitch_window_ms
            ]
        )
        for matcher in (self, self._measuring):
            matcher.rules = {name: rule._replace(series=series) for name, rule in matcher.rules.items()}
        self._masks, self._thresholds, self._origin_time = masks, rehearsal.thresholds, origin_time
        self._follow_thresholds()
        self.measured: list[Trial] = []

    def process(
        self, audio: Audio, early_labels: Iterable[EarlyLabel], on_trial: Callable[[Trial], None]
    ) -> None:
        def follow(trial: Trial) -> None:
            on_trial(trial)
            if threshold := self._thresholds.get(trial.target.name):
                threshold.add(trial, self._origin_time + trial.early.onset_sample / SAMPLE_RATE)
                self._follow_thresholds()

        unmasked = self._masks.over_early(list(early_labels))
        super().process(audio, unmasked, follow)
        self._measuring.process(audio, unmasked, self.measured.append)

    def set_outcome(self, trial: Trial, outcome: Outcome | None, played_sample: int | None = None) -> None:
        super().set_outcome(trial, outcome, played_sample)
        trial.mask = None  # The sound is not in the recording, so it hides nothing from the final labels.

    def _follow_thresholds(self) -> None:
        for name, threshold in self._thresholds.items():
            self.rules[name] = threshold.rule._replace(series=self.rules[name].series)


def _reference(
    labelled: LabelledRecording | None, model: Model, final: list[Syllable]
) -> tuple[Reference, list[Syllable]]:
    name = labelled.labels.name if labelled else ""
    is_saved_song = FINISHED_NAME.fullmatch(name) and "_model-labelled-" in name
    # Another model's labels may be other classes altogether.
    if not labelled or (is_saved_song and not labelled.labels.stem.endswith(model.hash[:8])):
        return "the model's final labels", final
    kind: Reference = "model-labelled files" if is_saved_song else "label files"
    return kind, list(map(to_syllable, read_reference(labelled)))


def _cases(
    path: Path,
    loaded: LoadedTarget,
    trials: list[Trial],
    pitches: dict[int, float | None],
    song: list[Syllable],
) -> Iterator[RehearsalCase]:
    target, pattern = loaded.target, loaded.pattern
    missed = {
        index
        for index, syllable in enumerate(song)
        if syllable.label in pattern.labels and pattern.matches(_labels_before(song, index), syllable.label)
    }
    for trial in trials:
        index = bisect.bisect_left(song, trial.early.decided_sample, key=lambda each: each.onset_sample) - 1
        syllable = song[index] if index >= 0 and is_same_syllable(trial.early, song[index]) else None
        verdict: Verdict = "unlabelled" if syllable and syllable.label == UNKNOWN else "false"
        if syllable and index in missed:
            verdict = "hit"
            missed.remove(index)
        pitch_hz = trial.pitch_hz if target.pitch_window_ms else pitches.get(trial.early.onset_sample)
        yield RehearsalCase(path, target.name, verdict, syllable, trial, pitch_hz)
    yield from (RehearsalCase(path, target.name, "miss", song[index]) for index in sorted(missed))


def _labels_before(song: list[Syllable], index: int) -> list[str]:
    first = max(index - MAX_LENGTH, 0)
    return bout_so_far(song[first:index], song[index].onset_sample, song[first].onset_sample if first else 0)
