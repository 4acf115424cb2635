"""Takes recordings through the daemon's recogniser and trials, and holds each trial against the labels."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from songbox.errors import SongboxError
from songbox.events import Outcome
from songbox.feedback.masking import is_same
from songbox.feedback.pattern import MAX_LENGTH, bout_so_far
from songbox.feedback.pending import FinalSyllable
from songbox.feedback.targets import LoadedTarget
from songbox.feedback.trials import TargetMatcher, Trial
from songbox.model import Model
from songbox.offline.label import process_blocks
from songbox.offline.masked import SavedMasks
from songbox.offline.rehearsal.options import Rehearsal
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import read_blocks
from songbox.recordings.folders import survey
from songbox.recordings.segments import Labelled, read_reference
from songbox.song import SAMPLE_RATE, UNKNOWN, Audio, EarlyLabel, Syllable
from songbox.store.song.names import OUR_FILE

TRIAL_WINDOW_MS = (12.0, 28.0)
"""Where the pitch is measured for a target that has no window yet."""

Reference = Literal["label files", "model-labelled files", "the model's final labels"]
Verdict = Literal["hit", "miss", "false", "unlabelled"]


class Case(NamedTuple):
    """A syllable that fits a target by the reference, or a trial, or both."""

    verdict: Verdict
    syllable: Syllable | None
    trial: Trial | None
    pitch_hz: float | None = None


class RehearsedRecording(NamedTuple):
    """One recording. `cases` has a list for each target."""

    path: Path
    reference: Reference
    syllables: int
    cases: list[list[Case]]


def rehearse(
    cast: Rehearsal, channel: int | None, report: Callable[[SongboxError], None]
) -> Iterator[RehearsedRecording]:
    """A recording that cannot be read is given to `report`, and left out."""
    labelled, unlabelled = survey(cast.paths, channel, report)
    labels = dict.fromkeys(unlabelled) | {each.audio: each for each in labelled}
    recogniser = Recogniser([cast.model], "cpu", OFFLINE_STEP_MS)
    for path in sorted(labels):
        try:
            trials, pitches, heard = _hear(recogniser, cast.aims, path, channel)
            reference, sung = _reference(labels[path], cast.model, heard)
        except SongboxError as error:
            report(error)
            continue
        cases = [
            list(_cases(aim, [trial for trial in trials if trial.target == aim.target], pitches, sung))
            for aim in cast.aims
        ]
        yield RehearsedRecording(path, reference, sum(each.label != UNKNOWN for each in sung), cases)


class _RehearsalMatcher(TargetMatcher):
    """Honours the masks of saved song, and also measures the targets that have no pitch window yet."""

    def __init__(self, targets: Sequence[LoadedTarget], masks: SavedMasks) -> None:
        super().__init__(targets, draw=lambda: 1.0)  # so that no trial is a catch trial
        measuring = {"pitch_window_ms": TRIAL_WINDOW_MS, "play": None, "refractory_ms": 0}
        self._measuring = TargetMatcher(
            [
                each._replace(target=replace(each.target, **measuring))
                for each in targets
                if not each.target.pitch_window_ms
            ]
        )
        self._masks = masks
        self.measured: list[Trial] = []

    def process(
        self, audio: Audio, early_labels: Iterable[EarlyLabel], on_trial: Callable[[Trial], None]
    ) -> None:
        unmasked = self._masks.over_early(list(early_labels))
        super().process(audio, unmasked, on_trial)
        self._measuring.process(audio, unmasked, self.measured.append)

    def set_outcome(self, trial: Trial, outcome: Outcome | None, played_sample: int | None = None) -> None:
        super().set_outcome(trial, outcome, played_sample)
        trial.mask = None  # the sound is not in the recording, so it hides nothing from the final labels


def _hear(
    recogniser: Recogniser, aims: Sequence[LoadedTarget], path: Path, channel: int | None
) -> tuple[list[Trial], dict[int, float | None], list[Syllable]]:
    """The trials, the pitch in TRIAL_WINDOW_MS by onset, and the final labels."""
    matcher = _RehearsalMatcher(aims, masks := SavedMasks(path))
    results = list(process_blocks(recogniser, read_blocks(path, channel=channel), matcher))
    pitches = {trial.early.onset_sample: trial.pitch_hz for trial in matcher.measured}
    syllables = (each.syllable for each in results if isinstance(each, FinalSyllable))
    return (
        [each for each in results if isinstance(each, Trial)],
        pitches,
        list(masks.over_syllables(syllables)),
    )


def _reference(
    labels: Labelled | None, model: Model, heard: list[Syllable]
) -> tuple[Reference, list[Syllable]]:
    is_saved_song = (
        labels and OUR_FILE.fullmatch(labels.labels.name) and "_model-labelled-" in labels.labels.name
    )
    # Another model's labels may be other classes altogether.
    if not labels or (is_saved_song and not labels.labels.stem.endswith(model.hash[:8])):
        return "the model's final labels", heard
    return "model-labelled files" if is_saved_song else "label files", [
        Syllable(round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE), label, 1.0)
        for onset_s, offset_s, label in read_reference(labels)
    ]


def _cases(
    aim: LoadedTarget, trials: Sequence[Trial], pitches: dict[int, float | None], sung: Sequence[Syllable]
) -> Iterator[Case]:
    wanted = {
        place
        for place, syllable in enumerate(sung)
        if syllable.label in aim.pattern.labels and aim.pattern.matches(_past(sung, place), syllable.label)
    }
    for trial in trials:
        place = bisect.bisect_left(sung, trial.early.decided_sample, key=lambda each: each.onset_sample) - 1
        syllable = sung[place] if place >= 0 and is_same(trial.early, sung[place]) else None
        verdict: Verdict = "unlabelled" if syllable and syllable.label == UNKNOWN else "false"
        if syllable and place in wanted:
            verdict = "hit"
            wanted.remove(place)
        pitch_hz = trial.pitch_hz if aim.target.pitch_window_ms else pitches.get(trial.early.onset_sample)
        yield Case(verdict, syllable, trial, pitch_hz)
    yield from (Case("miss", sung[place], None) for place in sorted(wanted))


def _past(sung: Sequence[Syllable], place: int) -> list[str]:
    first = max(place - MAX_LENGTH, 0)
    return bout_so_far(sung[first:place], sung[place].onset_sample, sung[first].onset_sample if first else 0)
